/* One writer's way into a buffer: its packets are checked, and its losses marked and counted. */
#pragma once

#include "producers/intake.h"

struct stream {
	struct assembler assembler;
	struct intake *intake;
	struct thread *thread;
	struct screen screen;
	TAILQ_ENTRY(stream) in_ended;
	bool has_ended;
	bool has_valid_state; /* as the importer will see it */
};

bool stream_open(struct stream *stream, struct intake *intake, unsigned buffer);
void stream_close(struct stream *stream);
/* For data that cannot be put down to any one writer. */
void stream_count_loss(struct intake *intake, enum loss cause);
