/* Old Chromium configs, in the terms that today's Chromium honours. */
#pragma once

#include "base/array.h"
#include "base/error.h"

typedef ARRAY(char *) category_list;

struct chrome_categories {
	category_list enabled, disabled;
};

/* NULL unless Chromium has renamed this data source. */
const char *chrome_name_today(const char *source_name);
bool chrome_is_producer(const char *producer_name);

/* Reads chrome_config.trace_config: JSON, or a list such as "blink,-ipc". Clear it even so. */
int chrome_categories_read(struct chrome_categories *categories, const char *text,
			   struct error *err);
void chrome_categories_clear(struct chrome_categories *categories);
