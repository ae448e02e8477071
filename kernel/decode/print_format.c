#include "kernel/decode/print_format.h"

#include <ctype.h>

#include "base/macros.h"

struct field_list {
	struct format_field *items;
	size_t count;
};

/* Returns the closing quote, or the end of the text. */
static const char *end_of_quoted(const char *open)
{
	const char *at = open + 1;

	for (; *at && *at != *open; at++)
		if (*at == '\\' && at[1])
			at++;
	return at;
}

static struct span take_argument(const char **rest)
{
	const char *start = *rest;
	const char *at = start;

	for (int depth = 0; *at && (*at != ',' || depth > 0); at += *at != '\0') {
		if (*at == '"' || *at == '\'')
			at = end_of_quoted(at);
		else if (strchr("([{", *at))
			depth++;
		else if (strchr(")]}", *at))
			depth--;
	}
	*rest = at + (*at == ',');
	return span_of(start, (size_t)(at - start));
}

static void mark(struct field_list fields, const char *name, enum field_shown shown)
{
	size_t size = 0;

	while (isalnum((unsigned char)name[size]) || name[size] == '_')
		size++;
	for (size_t i = 0; i < fields.count; i++) {
		struct format_field *field = &fields.items[i];

		if (shown > field->shown && span_is(span_of(name, size), field->name))
			field->shown = shown;
	}
}

static void mark_argument(struct field_list fields, struct span argument, enum field_shown shown)
{
	static const struct {
		char text[24];
		bool is_mask;
	} accessors[] = {
		{ "REC->" },
		{ "__get_str(" },
		{ "__get_rel_str(" },
		{ "__get_dynamic_array(" },
		{ "__get_bitmask(", true },
		{ "__get_rel_bitmask(", true },
	};
	const char *end = (const char *)argument.data + argument.size;

	/* What helpers such as __print_hex are given is not the text that they return. */
	if (shown == SHOWN_AS_TEXT && memmem(argument.data, argument.size, "_print_", 7))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(accessors); i++) {
		const char *at = (const char *)argument.data;
		size_t size = strlen(accessors[i].text);

		while ((at = memmem(at, (size_t)(end - at), accessors[i].text, size))) {
			at += size;
			mark(fields, at, accessors[i].is_mask ? SHOWN_AS_MASK : shown);
		}
	}
}

static enum field_shown shown_by(const char *conversion)
{
	if (*conversion == 's')
		return SHOWN_AS_TEXT;
	if (*conversion != 'p')
		return SHOWN_AS_NUMBER;
	return conversion[1] && strchr("sSfFB", conversion[1]) ? SHOWN_AS_SYMBOL : SHOWN_AS_POINTER;
}

void print_format_scan(struct format_field *fields, size_t count, const char *line)
{
	const char *arguments = line;
	const char *end = line + take_argument(&arguments).size;

	for (const char *at = line; at < end; at++) {
		if (*at != '%')
			continue;
		for (at++; at < end && strchr("-+ #.*0123456789hlLzZjt", *at); at++)
			if (*at == '*')
				take_argument(&arguments);
		if (at < end && *at != '%')
			mark_argument((struct field_list){ fields, count },
				      take_argument(&arguments), shown_by(at));
	}
}
