/*
 * The state that a writer's packets build on. After a loss, whatever the lost packets may have
 * changed is unknown until the writer states it again.
 */
#pragma once

#include "base/array.h"
#include "report/read/clock_map.h"
#include "report/read/event.h"
#include "report/read/message.h"

struct private_clock {
	uint32_t id;
	bool is_incremental, is_stale;
	uint64_t unit_ns;
	uint64_t at_snapshot, latest; /* in its own units */
	struct clock_time anchor;     /* a machine clock at the snapshot */
};

enum extra_kind {
	EXTRA_INTEGERS,
	EXTRA_REALS,
	EXTRA_KINDS
};
#define MOST_EXTRA_COUNTERS 8

struct packet_defaults {
	uint32_t clock;
	uint64_t track;
	uint64_t extra_tracks[EXTRA_KINDS][MOST_EXTRA_COUNTERS]; /* 0 ends each list */
	bool are_stale;
};

struct sequence_state {
	struct sequences *all;
	bool was_seen;
	bool is_valid; /* cleared, and nothing was lost since */
	bool has_gap;  /* something was lost since it was last cleared */
	struct packet_defaults defaults;
	struct map interned;		 /* of const struct name *, by kind and id */
	struct map stack_parts;		 /* the stack table's, likewise */
	struct trace_timebase *timebase; /* of its samples; may be NULL */
	struct map counters;		 /* the sums of incremental ones, by track */
	ARRAY(struct kernel_symbol) symbols;
	ARRAY(struct private_clock) clocks;
	/* From the last thread descriptor. The thread outlasts a clear and a loss. */
	struct track *thread;
	bool has_references;
	uint64_t time, thread_time, instructions;
};

struct sequences {
	struct name_pool *names;
	struct map by_id;
	size_t interned_count;
	bool wants_details; /* kernel symbols and the arguments of track events */
	uint64_t gaps;	    /* after a sequence's first packet */
	uint64_t skipped;   /* packets that needed state that is missing */
};

void sequences_init(struct sequences *sequences, struct name_pool *names);
void sequences_clear(struct sequences *sequences);
/* Applies a packet's flags, defaults and interned data. NULL: there are too many sequences. */
struct sequence_state *sequences_enter(struct sequences *sequences, const struct message *packet);
/* Counts a packet that cannot be read, which also breaks every chain of deltas that it is in. */
void sequence_skip(struct sequence_state *sequence);

void sequence_add_snapshot(struct sequence_state *sequence, struct span snapshot,
			   struct clock_map *clocks);
/* The time of a packet that has one. Call it once: it advances an incremental clock. */
bool sequence_take_time(struct sequence_state *sequence, const struct message *packet,
			struct clock_time *time);
void sequence_set_thread(struct sequence_state *sequence, struct track *thread,
			 struct span descriptor);
/* `kind` is the field of InternedData. False: the id is unknown. */
bool sequence_find_name(const struct sequence_state *sequence, uint32_t kind, uint64_t id,
			const struct name **name);
/* Turns the delta of an incremental counter into its value. False: that is unknown. */
bool sequence_add_to_counter(struct sequence_state *sequence, struct mark *counter);
