/* --trigger-on slice:NAME>TIME for track events: reads each packet as it comes. */
#pragma once

#include "producers/packet.h"
#include "trace/duration_queue.h"

#define WATCHED_CLOCKS 2

struct slice_watch {
	bool is_on; /* there is a rule for slices */
	struct duration_watch watch;
	struct duration_queue queue;
	uint64_t flush_began_ns;
	size_t name_count; /* in all writers */
};

struct writer_clock {
	uint32_t id;
	bool is_incremental;
	uint64_t unit_ns, value, to_boot_ns;
};

/* What is known of one writer's sequence. All zero at first. */
struct watched_writer {
	struct map names; /* by iid, of those that have a rule */
	uint64_t default_track, thread_track;
	uint32_t default_clock;
	int32_t tid;
	struct writer_clock clocks[WATCHED_CLOCKS];
};

/* Release it after a failure too. */
int slice_watch_init(struct slice_watch *watch, const struct source_env *env, struct error *err);
void slice_watch_release(struct slice_watch *watch);

/* `sequence` is the one that the packet is about to be written to. */
void slice_watch_packet(struct slice_watch *watch, struct watched_writer *writer, int32_t pid,
			const struct sequence *sequence, const struct producer_packet *packet);
void slice_watch_end_writer(struct slice_watch *watch, struct watched_writer *writer);
/* Programs keep their events until they are asked for them, so only a flush lets time move on. */
void slice_watch_flush_began(struct slice_watch *watch);
void slice_watch_flush_ended(struct slice_watch *watch);
