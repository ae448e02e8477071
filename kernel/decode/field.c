#include "kernel/decode/field.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define MATCHES(text, ...) matches(text, (const char *const[]){ __VA_ARGS__, NULL })

static bool matches(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

static bool is_integer_size(size_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

/* libtraceevent's own figure is wrong for bounds such as [32 + 2]. Unknown types are bytes. */
static unsigned element_size_of(const struct format_field *field, const char *element,
				unsigned word_size)
{
	if (MATCHES(element, "*long long*", "*[use]64", "*int64_t"))
		return 8;
	if (MATCHES(element, "*\\**", "*long*", "*size_t"))
		return word_size;
	if (MATCHES(element, "*short*", "*[use]16", "*int16_t"))
		return 2;
	if (MATCHES(element, "*int", "*unsigned", "*[use]32", "*int32_t", "*[pug]id_t"))
		return 4;

	const char *bound = strchr(field->type, '[');
	char *end = NULL;
	unsigned long count = bound ? strtoul(bound + 1, &end, 10) : 0;
	if (count && strcmp(end, "]") == 0 && field->size % count == 0 &&
	    is_integer_size(field->size / count) && !strstr(element, "char"))
		return (unsigned)(field->size / count);
	return 1;
}

/* Older kernels print some of these with %p or %lx. */
static bool is_named_as_code(const struct format_field *field, const char *element)
{
	return MATCHES(element, "*\\**", "*long", "*u64") && !strstr(element, "char") &&
	       MATCHES(field->name, "ip", "*_ip", "pc", "caller*", "*_caller", "call_site",
		       "callsite", "func", "*_func", "function", "fn", "*_fn", "fun", "callback",
		       "handler", "location", "retaddr");
}

static enum field_meaning kind_of(const struct format_field *field, const char *element,
				  unsigned word_size)
{
	bool is_pointer = strchr(element, '*');

	if (field->is_array && (field->shown == SHOWN_AS_MASK || strstr(element, "cpumask_t")))
		return KIND_CPU_MASK;
	if (field->is_array && field->element_size == 1) {
		bool is_char = MATCHES(element, "char", "*const char", "__*_loc char");

		return field->shown == SHOWN_AS_TEXT ||
				       (is_char && field->shown != SHOWN_AS_POINTER)
			       ? KIND_TEXT
			       : KIND_BYTES;
	}
	if (field->element_size >= word_size &&
	    (field->shown == SHOWN_AS_SYMBOL || is_named_as_code(field, element)))
		return KIND_FUNCTION;
	if (!field->is_array && MATCHES(element, "*char \\*", "*char \\*const") &&
	    (field->shown == SHOWN_AS_TEXT || field->shown == SHOWN_SOMEHOW))
		return KIND_TEXT_POINTER;
	if (is_pointer)
		return KIND_POINTER;
	return strcmp(element, "dev_t") == 0 ? KIND_DEVICE : KIND_NUMBER;
}

void field_classify(struct format_field *field, unsigned word_size)
{
	char element[128] = "";

	memcpy(element, field->type, MIN(strcspn(field->type, "["), sizeof(element) - 1));
	field->element_size =
		field->is_array ? element_size_of(field, element, word_size) : field->size;
	if (!is_integer_size(field->element_size) ||
	    (field->place == PLACE_FIXED && field->size % field->element_size)) {
		field->is_array = true;
		field->element_size = 1;
	}
	field->kind = kind_of(field, element, word_size);
	if (field->kind != KIND_NUMBER)
		field->is_signed = false;
}

bool field_is_thread_id(const struct format_field *field)
{
	return field_is_number(field) && field->size == 4 && !field->is_common &&
	       (strcmp(field->type, "pid_t") == 0 || MATCHES(field->name, "pid", "*_pid", "tgid"));
}

bool field_is_inode(const struct format_field *field)
{
	/* Control groups and namespaces go by inode numbers too, but are no files. */
	return field_is_number(field) && field->size >= 4 &&
	       !MATCHES(field->name, "*cgroup*", "*cg_ino", "*ns_ino", "ctx_ino") &&
	       (MATCHES(field->type, "ino_t", "xfs_ino_t") ||
		MATCHES(field->name, "ino", "*_ino", "pino", "inode"));
}

bool field_is_named_as_device(const struct format_field *field)
{
	return MATCHES(field->name, "dev", "s_dev", "sb_dev");
}
