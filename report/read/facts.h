/* What a trace says about itself: the machine, what was asked for, and what was lost. */
#pragma once

#include "base/array.h"
#include "report/pid_set.h"
#include "report/read/clock_map.h"
#include "report/read/names.h"

struct cpu_facts {
	bool has_bundles;
	struct clock_time complete_from; /* the end of the last bundle that the trace lacks */
	uint64_t gaps;			 /* bundles that begin with a loss */
	uint64_t lost_events;		 /* by the kernel's count; set by facts_finish */
};

struct packet_tally {
	uint64_t count, bytes;
};

/* The counts that tracetap leaves in its own traces. */
enum recorder_count {
	RECORDER_LOST,
	RECORDER_REFUSED,
	RECORDER_OVERWRITTEN,
	RECORDER_COUNTS
};

struct buffer_losses {
	uint64_t chunks_overwritten, chunks_discarded, writer_losses, failed_flushes;
	uint64_t malformed_chunks, failed_patches, invalid_packets;
	bool has_final_flush_failed;
};

struct facts {
	struct name_pool *names;
	const struct name *system, *release, *machine, *recorder;
	ARRAY(struct cpu_facts) cpus;
	struct map sources;	/* the names in the config, as keys */
	struct map packets;	/* of struct packet_tally, by the field that they carry */
	struct map kernel_loss; /* by sequence and CPU */
	struct notes recorder_notes;
	uint64_t recorder_counts[RECORDER_COUNTS];
	bool may_have_lost_more;	   /* than RECORDER_LOST */
	uint64_t files_begun, files_ended; /* by tracetap; several may have been joined */
	bool is_of_series, track_event_is_optional, has_loss_count;
	struct map absent_events,
		failed_events; /* as keys; what another recorder could not enable */
	bool has_unreadable_pages;
	uint64_t missed_probes[2]; /* at the start and at the end */
	struct buffer_losses buffers;
	uint64_t duration_ns;	    /* that the config set, or 0 */
	int32_t command_pid;	    /* of what tracetap ran, or 0 */
	struct pid_set traced_pids; /* the kernel filtered by these */
	bool is_piece;		    /* of a rotating recording */
	bool keeps_old_events;	    /* the kernel's buffer was not emptied at the start */
};

void facts_init(struct facts *facts, struct name_pool *names);
void facts_clear(struct facts *facts);
/* Counts a packet by the field that it carries, and reads that if it is about the trace. */
void facts_read_packet(struct facts *facts, uint32_t sequence, uint32_t number, struct span payload,
		       size_t packet_size);
void facts_finish(struct facts *facts);
/* NULL past the limit. The result lasts until the next call. */
struct cpu_facts *facts_of_cpu(struct facts *facts, uint64_t cpu);
uint64_t facts_count_packets(const struct facts *facts, uint32_t number);
bool facts_are_from_tracetap(const struct facts *facts);
/* Whether tracetap began a file and did not finish it. */
bool facts_show_cut(const struct facts *facts);
