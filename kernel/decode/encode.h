/* Runs the steps of a plan on a record that may be short or damaged. */
#pragma once

#include "kernel/decode/bundle.h"
#include "kernel/decode/event_plan.h"

struct encoder {
	struct bundle *bundle;
	struct addresses *addresses;
	struct decoder_stats *stats;
};

/* Writes the body of the payload. Fields that lie outside the record are left out, and counted. */
uint8_t *encode_steps(const struct encoder *encoder, const struct event_plan *plan,
		      struct span record, uint8_t *out);

/* A step never makes more than its room, and its growth for each byte of the field. */
size_t encode_step_room(const struct copy_step *step);
size_t encode_step_growth(const struct copy_step *step);
