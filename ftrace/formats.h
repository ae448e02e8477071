/* Gives a decoder the kernel's formats for all that a recording's buffers may hold. */
#pragma once

#include "ftrace/setup.h"

/* An event whose format is unusable gets a note, and leaves the plan. */
struct decoder *formats_make_decoder(struct setup *setup, struct sequence *sequence,
				     struct error *err);

/* For the plan's live events. It writes nothing. */
struct decoder *formats_make_observer(struct setup *setup, struct sequence *sequence,
				      struct error *err);
