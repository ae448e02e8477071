/* Reads a config in the protobuf wire format. */
#pragma once

#include "collector/config/load.h"

/* Unknown fields and enum values get a warning, and are kept for the programs that know them. */
int binary_parse(TraceConfig *config, struct span input, const char *origin, struct notes *notes,
		 struct error *err);
