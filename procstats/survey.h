/* One round of reading /proc on a worker thread: lookups, a scan and a poll, in that order. */
#pragma once

#include <stdatomic.h>

#include "procstats/fact.h"
#include "procstats/sample.h"

typedef ARRAY(int32_t) pid_list;

struct survey_request {
	pid_list lookups;
	bool scans, names_threads;
	unsigned counter_groups; /* 0: no poll */
	bool is_limited;	 /* the scan and the poll cover only `chosen` */
	pid_list chosen;
	pid_list memoryless; /* ascending: kernel threads, whose status the poll need not read */
	pid_list stuck;	     /* only what cannot block is read of these */
};

struct survey {
	int proc_root;
	struct survey_request request; /* never changes */
	atomic_uint steps;	       /* stands still while a read hangs */
	atomic_int current_pid;

	fact_list facts; /* at least one for each lookup */
	sample_list samples;
	pid_list memoryless;
};

/* Copies the request. NULL: out of memory or descriptors. */
struct survey *survey_new(int proc_root, const struct survey_request *request);
/* Their `job` is a survey. */
void survey_run(void *job);
void survey_free(void *job);

bool pid_list_has(const pid_list *list, int32_t pid);
