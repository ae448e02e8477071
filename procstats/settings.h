/* What all linux.process_stats blocks ask for, taken together and checked against the machine. */
#pragma once

#include "procstats/poller.h"

struct procstats_settings {
	bool scans_all, on_demand;
	bool names_threads, records_age, skips_main_threads;
	bool follows_kernel; /* on demand, and kernel events or stacks are recorded */
	bool reads_proc;     /* its pids are the ones that the trace uses */
	ARRAY(struct poller) pollers;
};

bool procstats_settings_on_demand(const struct source_entry *entries, size_t count);
/* The caller frees settings->pollers.items, also after a failure. */
int procstats_settings_read(struct procstats_settings *settings, const struct source_env *env,
			    int proc_root, struct error *err);
void procstats_settings_explain(const struct procstats_settings *settings, FILE *out);
