/* Whether a trace holds all that it should. */
#pragma once

#include "report/json_values.h"
#include "report/replay/replay.h"

/* After the replay. It is about the whole trace, whatever the focus. */
json_t *trust_json(const struct replay *replay, uint64_t unnamed_inodes);
