/* The machine's recordings, programs and data sources, as Perfetto's service describes its own. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/span.h"
#include "collector/control/client.h"

struct state_query {
	uid_t viewer; /* one that is neither root nor this user is shown only its own recordings */
	bool sessions_only;
};

/* Writes a TracingServiceState. Its repeated fields may be parted anywhere between two. Blocks. */
void service_state_write(const struct recordings *recordings, struct state_query query, FILE *out);
/* Prints the programs and data sources of one. `is_long` cuts no list of categories short. */
void service_state_print(struct span state, bool is_long, FILE *out);

bool recording_is_visible(const struct recording *recording, uid_t viewer);
