/* One writer's way into a buffer: its packets are checked, and its losses marked and counted. */
#pragma once

#include "producers/chunk_reader.h"

struct packet_stream {
	struct assembler assembler;
	struct chunk_reader *reader;
	struct producer_thread *thread;
	struct validator validator;
	struct watched_writer watched;
	LIST_LINKS(packet_stream) in_ended;
	bool has_ended;
	bool has_valid_state; /* as the importer will see it */
};

bool stream_open(struct packet_stream *stream, struct chunk_reader *reader, unsigned buffer);
void stream_close(struct packet_stream *stream);
/* `events` is a lower bound, unless the cause is one that drops whole packets. */
void stream_count_loss(struct chunk_reader *reader, enum producer_loss cause, uint64_t events);
