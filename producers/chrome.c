#include "producers/chrome.h"

#include <jansson.h>

#include "base/cleanup.h"
#include "base/span.h"

#define BLANKS " \t\r\n"

const char *chrome_name_today(const char *source_name)
{
	if (!strcmp(source_name, "org.chromium.trace_event") ||
	    !strcmp(source_name, "org.chromium.trace_events"))
		return "track_event";
	if (!strcmp(source_name, "org.chromium.trace_metadata"))
		return "org.chromium.trace_metadata2";
	return NULL;
}

bool chrome_is_producer(const char *producer_name)
{
	return span_starts_with(span_of_text(producer_name), "org.chromium");
}

static bool add(category_list *list, const char *name)
{
	char *copy = strdup(name);

	if (copy && ARRAY_PUSH(list, copy))
		return true;
	free(copy);
	return false;
}

static void empty(category_list *list)
{
	while (list->count)
		free(list->items[--list->count]);
}

static bool add_strings(category_list *list, const json_t *array)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const char *name = json_string_value(json_array_get(array, i));

		if (name && !add(list, name))
			return false;
	}
	return true;
}

static int read_json(struct chrome_categories *categories, const char *text, struct error *err)
{
	json_error_t problem;
	json_auto_t *root = json_loads(text, 0, &problem);

	if (!root)
		return error_say(err, EINVAL, "its JSON is broken at line %d, column %d: %s",
				 problem.line, problem.column, problem.text);
	if (!add_strings(&categories->enabled, json_object_get(root, "included_categories")) ||
	    !add_strings(&categories->disabled, json_object_get(root, "excluded_categories")))
		return error_no_memory(err);
	return 0;
}

static int read_list(struct chrome_categories *categories, const char *text, struct error *err)
{
	AUTO_FREE char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return error_no_memory(err);
	for (const char *name; (name = strtok_r(rest, "," BLANKS, &rest));)
		if (name[0] == '-' ? !add(&categories->disabled, name + 1)
				   : !add(&categories->enabled, name))
			return error_no_memory(err);
	return 0;
}

/* Naming a category that is off by default adds it, and leaves the usual ones on. */
static bool selects_categories(const category_list *included)
{
	for (size_t i = 0; i < included->count; i++)
		if (strcmp(included->items[i], "*") != 0 &&
		    !span_starts_with(span_of_text(included->items[i]), "disabled-by-default-"))
			return true;
	return false;
}

static bool has(const category_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i], name))
			return true;
	return false;
}

int chrome_categories_read(struct chrome_categories *categories, const char *text,
			   struct error *err)
{
	bool is_json = text[strspn(text, BLANKS)] == '{';

	if ((is_json ? read_json(categories, text, err) : read_list(categories, text, err)) < 0)
		return -err->code;

	bool fits = true;
	if (selects_categories(&categories->enabled) && !has(&categories->enabled, "*")) {
		empty(&categories->disabled);
		fits = add(&categories->disabled, "*");
	} else if (!has(&categories->enabled, "*") && !has(&categories->disabled, "*")) {
		fits = add(&categories->enabled, "*");
	}
	/* Process and thread names are events of this category. */
	return fits && add(&categories->enabled, "__metadata") ? 0 : error_no_memory(err);
}

void chrome_categories_clear(struct chrome_categories *categories)
{
	empty(&categories->enabled);
	empty(&categories->disabled);
	free(categories->enabled.items);
	free(categories->disabled.items);
}
