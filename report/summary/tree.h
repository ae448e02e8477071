/* A command with all its descendants: their share of the CPUs, and their longest steps. */
#pragma once

#include "report/focus.h"
#include "report/values.h"

/* Of the recorded command, or of --pid with --children. Null if there is neither. */
json_t *tree_json(const struct focus *focus, struct census *census, size_t most_steps);
