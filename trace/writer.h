/*
 * The shared writer. Sources write packets through sequences, which frame them, stamp the trusted
 * fields and put them straight into a buffer. For the loop's thread only.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/span.h"
#include "protos/trace.pb-c.h"
#include "trace/buffer.h"
#include "trace/run.h"

/* Sets an optional scalar field of a protobuf-c message. */
#define PROTO_SET(message, field, value) ((message)->has_##field = 1, (message)->field = (value))

struct writer;
struct intern_table;

/* Embedded in its owner; it needs no clean-up. */
struct sequence {
	struct writer *writer;
	unsigned buffer;
	uint32_t id;
	bool follows_loss; /* the next packet gets previous_packet_dropped; a refusal sets it */
	struct trusted_fields stamp;
	struct intern_table *interning; /* see trace/interning.h; may be NULL */
	uint8_t *packet, *body;		/* between reserve and commit */
};

void sequence_init(struct sequence *sequence, struct writer *writer, unsigned buffer);
/* The same for another program's packets. A pid of 0 is left out. */
void sequence_init_as(struct sequence *sequence, struct writer *writer, unsigned buffer,
		      uint32_t uid, int32_t pid);

/*
 * The same for names of processes and files, which take no room in any buffer. They reach a file
 * this way only while writer_keeps_names; from then on it gets them from the describe hook.
 */
void sequence_init_names(struct sequence *sequence, struct writer *writer);
bool writer_keeps_names(const struct writer *writer);

/*
 * Room for the fields of one TracePacket, valid until anything else is written to the writer. A
 * reservation may be abandoned. NULL: out of memory; count the packet with sequence_count_lost.
 */
uint8_t *sequence_reserve(struct sequence *sequence, size_t size);
/* The same for a packet that can use more than `least` bytes; *limit is the end of the room. */
uint8_t *sequence_reserve_most(struct sequence *sequence, size_t least, uint8_t **limit);
/*
 * Ends the reserved packet, which holds `events` kernel or application events. False: the buffer
 * is full and refused it; the writer has counted the loss.
 */
bool sequence_commit(struct sequence *sequence, uint8_t *end, uint32_t events);
/* Both steps in one, for packets off the hot path. */
bool sequence_write(struct sequence *sequence, const TracePacket *packet);
/*
 * Copies in the fields of a program's packet, which has no trusted ones; never while capturing.
 * In a ring it goes to the program's lane there. False as for sequence_commit.
 */
bool sequence_append(struct sequence *sequence, struct ring_lane *lane, struct span packet,
		     uint32_t events);
/*
 * The same for plain events, which are not retired. The run has what room there is without a new
 * block, and none after a loss. Nothing else may be written between the two calls.
 */
struct packet_run sequence_begin_run(const struct sequence *sequence, const struct ring_lane *lane);
void sequence_end_run(struct sequence *sequence, struct ring_lane *lane,
		      const struct packet_run *run);

enum count_kind {
	COUNT_EXACT,
	COUNT_AT_LEAST, /* a gap of unknown size, even if not one event is known */
};

/*
 * The one account of events that were lost before they reached the writer. The user is told how
 * many each `cause` cost, so it holds no count. NULL: the caller notes the cause itself.
 */
void writer_count_lost(struct writer *writer, uint64_t events, enum count_kind kind,
		       const char *cause);
/* The same for an exact count and no cause. */
void sequence_count_lost(struct sequence *sequence, uint64_t events);

/*
 * These two are for events that waited in a ring of the kernel's. Blocks that are opened while a
 * time is set count as of that time. Setting 0 ends that, and the last of those blocks.
 */
void writer_backdate(struct writer *writer, unsigned index, uint64_t time_ns);
/* That ring has overwritten `events` more, and all before the time. The buffer follows suit. */
void writer_overwrite_until(struct writer *writer, unsigned index, uint64_t time_ns,
			    uint64_t events);

/* Names that were last mentioned before this time will not be needed by any file. */
uint64_t writer_horizon(const struct writer *writer);
/* The same for what this sequence mentions in packets that hold no events. */
uint64_t sequence_horizon(const struct sequence *sequence);

/*
 * Shows the packets of sequence_append, in order, as they leave the buffers for good
 * while a later file may still start after them. The one listener folds their state into what its
 * introduce hook writes, and must not write from the callback. It may also be shown packets of
 * other sequences, and sets NULL before it goes.
 */
typedef void (*retire_fn)(void *context, uint32_t sequence_id, struct span packet);
void writer_on_retire(struct writer *writer, retire_fn retire, void *context);

/* Counters for TraceStats that sources keep up to date. */
struct producer_stats {
	uint64_t producers_connected, producers_seen;
	uint64_t data_sources_registered, data_sources_seen;
	uint64_t chunks_discarded, patches_discarded, invalid_packets;
	uint64_t abi_violations, packets_lost;
	uint64_t flushes_missed; /* a flush during which this rises has failed */
};

struct producer_stats *writer_producer_stats(struct writer *writer);

/* The rest is for the recording that owns the writer. */

struct writer *writer_new(size_t buffer_count, struct error *err);
void writer_free(struct writer *writer); /* after every slice is released; NULL is fine */
/* Each is set up with buffer_init, on writer_pool, before its first use. */
struct buffer *writer_buffer(struct writer *writer, unsigned index);
/* Where names wait for a file. It is also the buffer whose index is writer_buffer_count. */
struct buffer *writer_names(struct writer *writer);
void writer_stop_keeping_names(struct writer *writer);
size_t writer_buffer_count(const struct writer *writer);
struct block_pool *writer_pool(struct writer *writer);

/* Sequence 1, for the recording's own packets, which are written only while capturing. */
struct sequence *writer_service_sequence(struct writer *writer);
/* Between these, packets of all sequences go to `slices`. False: some did not fit in memory. */
void writer_capture_begin(struct writer *writer);
bool writer_capture_end(struct writer *writer, slice_list *slices);

/* A serial for a new file, by which names remember where they have been written. */
uint64_t writer_begin_file(struct writer *writer);
/* These two append to `slices`, and give false when out of memory. */
/* The interned names that a block in a buffer mentions and the file lacks. */
bool writer_write_interned(struct writer *writer, const struct block *block, uint64_t file,
			   slice_list *slices);
/* All that the buffers hold, after the names that it relies on. */
bool writer_share(struct writer *writer, uint64_t file, slice_list *slices);
/* For intern_table_new. Returns the table that was made before. */
struct intern_table *writer_adopt_intern_table(struct writer *writer, struct intern_table *table);

/* `filled` is called whenever a buffer holds a closed block, so that a stream can take it. */
void writer_on_filled(struct writer *writer, void (*filled)(void *context), void *context);
/* Removes a buffer's oldest block for output, retiring its packets if `retire`. */
struct block_slice writer_take(struct writer *writer, unsigned buffer, bool retire);
/* A ring that holds more gives up its oldest blocks at once. */
void writer_set_ceiling(struct writer *writer, unsigned index, size_t ceiling);
/* See buffer_seal. */
void writer_drop_sealed(struct writer *writer, unsigned index);
/* Overrides the horizon, which otherwise follows the oldest events in the buffers. */
void writer_set_horizon(struct writer *writer, uint64_t time_ns);

struct writer_totals {
	uint64_t events;	 /* accepted by a buffer */
	uint64_t events_lost;	 /* before the writer, or for want of memory */
	uint64_t events_refused; /* by a full buffer */
	uint64_t name_bytes; /* of names when first written, as one whole file would hold them */
	bool is_lower_bound; /* more than these may be lost */
};

const struct writer_totals *writer_totals(const struct writer *writer);

struct loss_cause {
	uint64_t events;
	bool is_lower_bound;
};

/* Of struct loss_cause, keyed by the text. */
const struct map *writer_loss_causes(const struct writer *writer);
