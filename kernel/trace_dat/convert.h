/* Turns trace-cmd's trace.dat into the packets of a trace, a CPU at a time and in flat memory. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "base/span.h"

/* Embedded in its owner, who sets the first two. */
struct dat_conversion {
	/* Gets whole, framed packets. A failure ends the conversion. */
	int (*write)(struct dat_conversion *conversion, struct span packets, struct error *err);
	struct notes *notes; /* they go into the trace too */

	uint64_t bytes_read, file_size;
	uint64_t events, events_lost;
	bool may_have_lost_more;
};

bool dat_has_magic(struct span start);
/* `fd` is a regular file that holds nothing else. */
int dat_convert(struct dat_conversion *conversion, int fd, struct error *err);
