#include "report/read/names.h"

#include <stdarg.h>
#include <stdio.h>

#include "protos/wire.h"

#define ENTRY_OVERHEAD 80

void name_pool_init(struct name_pool *pool, struct diagnostics *diagnostics)
{
	*pool = (struct name_pool){ .diagnostics = diagnostics, .names = MAP_OF(char) };
}

void name_pool_clear(struct name_pool *pool)
{
	map_clear(&pool->names, NULL);
}

const struct name *name_of(struct name_pool *pool, struct span text)
{
	if (!text.size)
		return NULL;
	text.size = MIN(text.size, LIMIT_NAME_LENGTH);

	const struct name *name = map_find(&pool->names, text.data, text.size);
	if (name || !diagnostics_has_room(pool->diagnostics, pool->bytes, LIMIT_NAME_BYTES,
					  "bytes of names"))
		return name;
	pool->bytes += text.size + ENTRY_OVERHEAD;
	name = map_put(&pool->names, text.data, text.size, NULL);
	diagnostics_check_memory(pool->diagnostics, name);
	return name;
}

const struct name *name_format(struct name_pool *pool, const char *format, ...)
{
	char text[LIMIT_NAME_LENGTH];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return name_of(pool, span_of_text(text));
}

const struct name *name_join(struct name_pool *pool, struct span message, uint32_t number,
			     char separator)
{
	char text[LIMIT_NAME_LENGTH];
	size_t size = 0;
	struct wire_field field;

	WIRE_FOR_EACH(field, message) {
		if (field.number != number || !field.bytes.size || size == sizeof(text))
			continue;
		if (size)
			text[size++] = separator;

		size_t part = MIN(field.bytes.size, sizeof(text) - size);
		memcpy(text + size, field.bytes.data, part);
		size += part;
	}
	return name_of(pool, span_of(text, size));
}

struct span name_without_folder(struct span path)
{
	if (!span_starts_with(path, "/") && !span_starts_with(path, "."))
		return path;

	const uint8_t *slash = memrchr(path.data, '/', path.size - 1);
	return slash ? span_of(slash + 1, path.size - (size_t)(slash + 1 - path.data)) : path;
}

struct span name_of_program(struct span name)
{
	return span_starts_with(name, "kworker/") ? span_of_text("kworker")
						  : name_without_folder(name);
}
