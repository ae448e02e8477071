/* Turns the kernel's records, which it is given in the order of time, into a batch of samples. */
#pragma once

#include "perf/sampling/ring.h"
#include "perf/sampling/scope.h"
#include "perf/sampling/sleepers.h"
#include "perf/settings.h"

struct record_interpreter {
	const struct perf_settings *settings;
	struct sample_batch batch;
	size_t room;		 /* how many samples the batch may have; its owner sets this */
	uint64_t boot_offset_ns; /* CLOCK_BOOTTIME less the records' clock; likewise */
	int32_t own_pid;
	struct address_spaces spaces;
	struct process_scope scopes[MOST_SAMPLERS];
	struct stack_walker walker;
	struct sleepers sleepers;
};

/* False: out of memory. Release it in any case. It must stay where it is. */
bool record_interpreter_init(struct record_interpreter *self, const struct perf_settings *settings);
void record_interpreter_release(struct record_interpreter *self);

/* A record_visitor. */
void record_interpreter_take(void *interpreter, struct perf_ring *ring,
			     const struct perf_event_header *record);
/* Reads a group that is polled. */
void record_interpreter_poll(struct record_interpreter *self, uint8_t sampler, int cpu, int fd);
/* Takes the stack of a thread that may have been asleep since before `since_ns`. */
void record_interpreter_visit_sleeper(struct record_interpreter *self, int32_t pid, int32_t tid,
				      uint64_t since_ns);
