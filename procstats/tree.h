/* Writes tasks as ProcessTree packets. */
#pragma once

#include "procstats/tasks.h"
#include "trace/source.h"

struct tree_writer {
	struct sequence sequence;
	const TraceConfig *trace_config;
	bool names_threads, names_parents, records_age, skips_main_threads;
	bool is_opening_namespace; /* the entry being written carries the nspid */
	uint64_t processes_named;
};

/* Sorts the list, and writes those of its tasks of which anything is known. */
void tree_write(struct tree_writer *writer, task_list *list);
/* Writes every task that the file may mention and lacks. */
void tree_describe(struct tree_writer *writer, struct tasks *tasks, const struct extent *extent);
