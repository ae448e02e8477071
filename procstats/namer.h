/*
 * Turns facts and mentions into names in the trace. Facts from ftrace come up to a drain period
 * later than the others, so all wait in a queue until they can be learnt in time order.
 */
#pragma once

#include "procstats/sample.h"
#include "procstats/settings.h"
#include "procstats/survey.h"
#include "procstats/tree.h"

struct namer {
	const struct source_env *env;
	const struct procstats_settings *settings;
	struct tasks tasks;
	struct tree_writer tree;
	fact_list queue;
	pid_list lookups;     /* for the owner to take and have read */
	uint64_t complete_ns; /* ftrace has reported everything before this */
};

void namer_init(struct namer *namer, const struct source_env *env,
		const struct procstats_settings *settings);
void namer_clear(struct namer *namer);

/* Takes in a batch, and writes the names that are ready. */
void namer_see(struct namer *namer, const struct seen *seen);
/* Processes with counters need names too. */
void namer_see_samples(struct namer *namer, const sample_list *samples, uint64_t began_ns);
/* Learns all queued facts without waiting for ftrace, and writes the names that are ready. */
void namer_settle(struct namer *namer);
/* No lookups are under way any more: writes what waited for them. */
void namer_stop_waiting(struct namer *namer);
/* Asks for every living task to be read again, to find those that ended unnoticed. */
void namer_recheck(struct namer *namer);
/* The living processes of source_options.pids and their descendants. */
void namer_list_followed(const struct namer *namer, pid_list *pids);
/* No file will hold a poll from before this time. Polls may have a buffer of their own. */
uint64_t namer_polls_horizon(const struct namer *namer);
