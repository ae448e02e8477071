/* Reads a config in the protobuf text format. */
#pragma once

#include "collector/config/load.h"

/* With `lossy`, unknown fields and enum values get a warning in place of an error. */
int text_parse(TraceConfig *config, struct span input, bool lossy, const char *origin,
	       struct notes *notes, struct error *err);
