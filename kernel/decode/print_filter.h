/* FtraceConfig.print_filter: which markers are recorded. */
#pragma once

#include "base/span.h"
#include "protos/source_config.pb-c.h"

/* The first rule that matches decides, and a marker that matches none is kept. */
bool print_filter_allows(const FtraceConfig__PrintFilter *filter, struct span marker);
