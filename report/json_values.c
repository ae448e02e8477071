#include "report/json_values.h"

#include <inttypes.h>
#include <math.h>
#include <unistr.h>

#include "base/cleanup.h"
#include "base/text.h"

json_t *json_of_text(struct span text)
{
	if (!text.size)
		return json_string("");
	if (!u8_check(text.data, text.size))
		return json_stringn((const char *)text.data, text.size);

	AUTO_FREE char *escaped = text_escape(text);
	return json_string(escaped);
}

json_t *json_of_name(const struct name *name)
{
	return name ? json_of_text(name_span(name)) : json_null();
}

json_t *json_of_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *json_of_unsigned(uint64_t value)
{
	return value > INT64_MAX ? json_sprintf("0x%" PRIx64, value) : json_of_count(value);
}

json_t *json_of_real(double value)
{
	if (!isfinite(value))
		return json_null();
	if (value > -0x1p62 && value < 0x1p62 && value == (double)(json_int_t)value)
		return json_integer((json_int_t)value);
	return json_real(value);
}

json_t *json_joined(json_t *object, json_t *more)
{
	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}

void json_list_add(json_t **list, json_t *value)
{
	if (json_array_append_new(*list, value) == 0)
		return;
	json_decref(*list);
	*list = NULL;
}

void json_member_set(json_t **object, const char *key, json_t *value)
{
	if (json_object_set_new(*object, key, value) == 0)
		return;
	json_decref(*object);
	*object = NULL;
}

void json_list_cut(json_t *list, size_t most)
{
	while (json_array_size(list) > most)
		json_array_remove(list, json_array_size(list) - 1);
}

struct ranked {
	double rank;
	size_t index;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked *a = left;
	const struct ranked *b = right;

	if (a->rank != b->rank)
		return a->rank > b->rank ? -1 : 1;
	return a->index < b->index ? -1 : 1;
}

json_t *json_list_sorted(json_t *list, const char *key)
{
	size_t count = json_array_size(list);
	AUTO_FREE struct ranked *ranks = calloc(count + 1, sizeof(*ranks));
	json_t *sorted = list && ranks ? json_array() : NULL;

	for (size_t i = 0; sorted && i < count; i++)
		ranks[i] = (struct ranked){
			json_number_value(json_object_get(json_array_get(list, i), key)), i
		};
	if (sorted)
		qsort(ranks, count, sizeof(*ranks), compare_ranks);
	for (size_t i = 0; sorted && i < count; i++)
		json_list_add(&sorted, json_incref(json_array_get(list, ranks[i].index)));
	json_decref(list);
	return sorted;
}
