/* Gives a decoder the kernel's formats for all that a recording's buffers may hold. */
#pragma once

#include "ftrace/setup.h"

struct page_header {
	char text[KIB];
};

/* One decoder serves all lanes, so their pages must be alike. */
int formats_read_page_header(const struct setup *setup, struct page_header *header,
			     struct error *err);
/* An event whose format is unusable gets a note, and leaves the plan. */
struct decoder *formats_make_decoder(struct setup *setup, const struct page_header *header,
				     struct sequence *sequence, struct error *err);
