/* Puts the fields that Perfetto's messages lack, which travel beside a bundle, into its events. */
#pragma once

#include "report/read/event_types.h"

typedef ARRAY(uint8_t) joined_bundle;

/* `extra` is an ExtraFtraceFields. The result lies in `joined`; without memory it is `bundle`. */
struct span extra_fields_join(struct span bundle, struct span extra, struct event_types *types,
			      joined_bundle *joined);
