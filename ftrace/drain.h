/* Moves pages from the kernel's buffers to the decoder, a bounded number in each turn. */
#pragma once

#include "ftrace/setup.h"
#include "kernel/tracefs/ring_stats.h"

/* One CPU, summed over the lanes. */
struct drain_cpu {
	struct decoder_cpu decoded;
	struct ring_stats at_start, at_flush;
};

struct drain_options {
	const struct setup *setup;
	struct decoder *decoder;
	struct sequence *sequence; /* the decoder's; it stands for each lane's in turn */
	void (*markers_read)(void *context);
	void *context;
};

struct drain;

/* Opens every lane's pipes and starts to watch them. */
struct drain *drain_new(const struct drain_options *options, struct error *err);
void drain_free(struct drain *drain); /* NULL is fine */

/* Reads all that was written before this call. */
void drain_flush(struct drain *drain);
/* Brings each CPU's `at_flush`, and the count of lost events, up to date. */
void drain_read_stats(struct drain *drain);
/* Nothing is read after this. */
void drain_stop(struct drain *drain);

const struct drain_cpu *drain_cpus(const struct drain *drain, size_t *count);
