/* Keeps out packets that would spoil the whole file, or what others wrote into it. */
#pragma once

#include "base/span.h"

enum verdict {
	VERDICT_FINE,
	VERDICT_MALFORMED,
	VERDICT_FORBIDDEN,
};

/* `packet` is fields up to its end. */
enum verdict screen_packet(struct span packet, bool may_write_kernel_events);
