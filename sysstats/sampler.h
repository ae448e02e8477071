/* The families of counters that one linux.sys_stats block reads together, at one period. */
#pragma once

#include "sysstats/readers.h"
#include "trace/source.h"

/* Families on different threads never wait for each other. */
enum read_thread {
	ON_LOOP,	  /* quick enough for the loop's thread */
	ON_KERNEL_WORKER, /* takes milliseconds on a large machine */
	ON_DEVICE_WORKER, /* takes as long as the hardware likes */
};

struct counter_family {
	const char *name; /* of the config field, without "_period_ms" */
	size_t period_offset;
	enum read_thread thread;
	void (*read)(struct reading *reading);
	const char *needs;
};

#define FAMILY_COUNT 12

extern const struct counter_family families[FAMILY_COUNT];

struct sampler {
	const struct source_env *env;
	uint32_t period_ms;
	enum read_thread thread;
	unsigned family_bits; /* none: it reads the batteries */
	struct sequence sequence;
	struct timer timer;
	struct worker *worker;
	struct sampler_job *job; /* NULL while the worker has it */
	uint64_t skipped;	 /* periods in which the last reading was still going on */
	bool is_awaited;	 /* by a flush, until the reading under way is written */
	void (*on_written)(void *context);
	void *context;
};

/* The caller then sets the period, the thread and on_written. */
struct sampler *sampler_new(const struct source_env *env, const struct source_entry *entry,
			    int root, struct error *err);
void sampler_free(struct sampler *sampler); /* NULL is fine */
/* Notes what this machine lacks of the family. Returns whether there is anything to read. */
int sampler_add_family(struct sampler *sampler, const SysStatsConfig *config, unsigned family,
		       struct error *err);
int sampler_start(struct sampler *sampler, struct error *err);
void sampler_stop(struct sampler *sampler);

static inline bool sampler_is_reading(const struct sampler *sampler)
{
	return sampler->worker && !sampler->job;
}
