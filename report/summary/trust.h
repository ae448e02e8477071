/* Whether a trace holds all that it should. */
#pragma once

#include "report/replay/replay.h"
#include "report/values.h"

/* After the replay. It is about the whole trace, whatever the focus. */
json_t *trust_json(const struct replay *replay, uint64_t unnamed_inodes);
