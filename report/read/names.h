/* One copy of each text in a trace, so that names compare as pointers. NULL is no name. */
#pragma once

#include "report/diagnostics.h"

struct name;

struct name_pool {
	struct diagnostics *diagnostics;
	struct map names;
	size_t bytes;
};

void name_pool_init(struct name_pool *pool, struct diagnostics *diagnostics);
void name_pool_clear(struct name_pool *pool);
/* NULL for an empty text, and when the pool is full. */
const struct name *name_of(struct name_pool *pool, struct span text);
const struct name *name_format(struct name_pool *pool, const char *format, ...) PRINTF_LIKE(2, 3);
/* The values of a repeated string field, with `separator` between them. */
const struct name *name_join(struct name_pool *pool, struct span message, uint32_t number,
			     char separator);

/* A NUL follows it. */
static inline struct span name_span(const struct name *name)
{
	return name ? map_key(name) : span_of_text("");
}

static inline const char *name_text(const struct name *name)
{
	return (const char *)name_span(name).data;
}

/* What follows the last '/' of a path that starts with '/' or '.'. "kworker/0:1" is no path. */
struct span name_without_folder(struct span path);
/* What processes are grouped by: a name without its folder, and one name for all kernel workers. */
struct span name_of_program(struct span name);
