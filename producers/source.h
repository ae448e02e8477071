/* The data sources of this module. */
#pragma once

#include "trace/source.h"

/* The service side of Perfetto's producer protocol: data sources that other programs supply. */
extern const struct source_type producers_source_type;
/* tracetap.test: numbered packets of a chosen size and rate, as TestConfig describes. */
extern const struct source_type test_source_type;
