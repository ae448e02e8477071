/* JSON values from what a trace holds. Like jansson's own, they are NULL when memory runs out. */
#pragma once

#include <jansson.h>

#include "report/read/names.h"

/* Text that is not UTF-8 is spelled with \xNN. */
json_t *json_of_text(struct span text);
json_t *json_of_name(const struct name *name); /* null for no name */
json_t *json_of_count(uint64_t count);
json_t *json_of_unsigned(uint64_t value); /* a string such as "0xffff..." from 2^63 on */
json_t *json_of_real(double value);	  /* an integer if it is one; null if it is not finite */

/* Takes two objects, and gives the first with the members of the second. */
json_t *json_joined(json_t *object, json_t *more);
/* Appends a value, which may be NULL, to a list that becomes NULL once anything fails. */
void json_list_add(json_t **list, json_t *value);
/* The same for a member of an object. */
void json_member_set(json_t **object, const char *key, json_t *value);
void json_list_cut(json_t *list, size_t most);
/* Sorts a list of objects by a number in each, largest first. Equals keep their order. */
json_t *json_list_sorted(json_t *list, const char *key);

static inline json_int_t member_integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* Empty for null. */
static inline const char *member_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

static inline struct span member_span(const json_t *object, const char *key)
{
	return span_of(member_text(object, key), json_string_length(json_object_get(object, key)));
}

/* ASCII alone, so that no text can reach a terminal as a control sequence. */
#define JSON_OUTPUT_FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))
