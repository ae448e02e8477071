/* Where the time of each profile went, by function and by call path. */
#pragma once

#include "report/json_values.h"
#include "report/summary/profiles.h"

/* {"cpu": P or null, "blocked": P or null, "events": [P]}, each P with at most so many paths. */
json_t *functions_json(const struct profiles *profiles, size_t most_paths);
void functions_json_cut(json_t *functions, size_t most);
/* The names, outermost first. */
json_t *trace_stack_json(const struct trace_stack *stack);
