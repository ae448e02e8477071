/* The processes of a finished replay, one by one and by command. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

/* Whether it is chosen, and lived during the period. */
bool process_is_listed(const struct focus *focus, const struct process *process);
json_t *process_json(const struct focus *focus, const struct process *process);
json_t *process_list_json(const struct focus *focus);
/* Without `has_births`, the trace cannot tell when a process started, and its exit is enough. */
json_t *command_list_json(const struct focus *focus, bool has_births);
/* How other lists refer to a process. */
json_t *process_brief_json(const struct process *process);
