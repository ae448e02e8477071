/* A command with all its descendants: their share of the CPUs, and their longest steps. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

/* Of the recorded command, or of --pid with --children. Null if there is neither. */
json_t *command_tree_json(const struct focus *focus, struct task_table *tasks, size_t most_steps);
