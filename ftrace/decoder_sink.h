/* Where a recording's pages become packets, and what is counted on the way. */
#pragma once

#include "ftrace/setup.h"
#include "kernel/tracefs/ring_stats.h"

/* One CPU, summed over the buffers. */
struct cpu_totals {
	struct decoder_cpu decoded;
	struct ring_stats at_start, at_flush;
	uint64_t lost_in_kernel;
	uint64_t read_by_others, never_delivered;
};

struct decoder_sink;

/* `sequence` is the decoder's; it stands for each buffer's in turn. The pipes must be open. */
struct decoder_sink *decoder_sink_new(struct setup *setup, struct decoder *decoder,
				      struct sequence *sequence, struct error *err);
void decoder_sink_free(struct decoder_sink *sink); /* NULL is fine */

struct page_sink *decoder_sink_for(struct decoder_sink *sink, const struct ftrace_buffer *buffer);
/* Tells the other sources what was mentioned. The times are as in struct seen. */
void decoder_sink_report_seen(struct decoder_sink *sink, uint64_t complete_until_ns,
			      uint64_t unread_from_ns);
/* The CPU's next pages leave nothing out since this time, whatever was decoded last. */
void decoder_sink_continue_from(struct decoder_sink *sink, const struct cpu_pipe *pipe,
				uint64_t trace_ns);
/* What was decoded so far has been overwritten, so the next events do not follow from it. */
void decoder_sink_start_anew(struct decoder_sink *sink);
/* The next events of every CPU follow a gap. */
void decoder_sink_mark_gap(struct decoder_sink *sink);
/* For a lazy ring, whose pages do not all come here: so many records have left the kernel. */
void decoder_sink_count_read(struct decoder_sink *sink, const struct ftrace_buffer *buffer,
			     const struct cpu_pipe *pipe, uint64_t records);
/*
 * Brings each CPU's `at_flush`, and the count of lost events, up to date. `is_last`: the buffers
 * are off, and have been read to their end.
 */
void decoder_sink_read_stats(struct decoder_sink *sink, bool is_last);

/*
 * For the head of a piece, which may be cut in the middle of a read. The importer would drop all
 * slices before the latest previous_bundle_end_timestamp of the CPUs' first bundles. These have
 * none.
 */
void decoder_sink_write_empty_bundles(const struct decoder_sink *sink, struct sequence *sequence);

const struct cpu_totals *decoder_sink_cpus(const struct decoder_sink *sink, size_t *count);
