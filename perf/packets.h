/* Writes one timebase's samples into its sequence. For the loop's thread. */
#pragma once

#include "perf/settings.h"

struct sample_writer {
	const struct sampler_settings *settings;
	const TraceConfig *trace_config;
	struct sequence sequence;
	struct intern_table *table;
};

/* The writer must stay where it is. */
int sample_writer_init(struct sample_writer *writer, const struct sampler_settings *settings,
		       const struct source_env *env, struct error *err);
/* `counts` are the sample's own. False: its stack could not be kept. */
bool sample_writer_write(struct sample_writer *writer, const struct profile_sample *sample,
			 const uint64_t *counts);
