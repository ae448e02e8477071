/* One thing learnt about a task, from a tracepoint, the process connector or /proc. */
#pragma once

#include <stdlib.h>

#include "base/array.h"
#include "base/span.h"
#include "trace/seen.h"

/* A command line. Forked processes share their parent's. */
struct command {
	uint32_t holders; /* tasks; with none it belongs to its fact */
	uint32_t size;	  /* without the last NUL */
	bool is_comm;	  /* the process has no arguments to show, so this is its name */
	char text[];	  /* arguments, each ended by a NUL */
};

/* A task's numbers in the pid namespaces below the initial one, outermost first. */
struct nested_ids {
	uint32_t count;
	int32_t ids[];
};

enum fact_kind {
	FACT_BORN,
	FACT_RENAMED,
	FACT_EXECUTED,
	FACT_READ,    /* /proc showed the task, which existed at time_ns */
	FACT_MISSING, /* /proc had no such task */
	FACT_EXITED,
	FACT_FREED,
};

/* Bits, since both report the same births and execs. */
enum reporter {
	REPORTER_EVENTS = 1, /* of ftrace, or else of perf */
	REPORTER_CONNECTOR = 2,
};

/* Fields that the reporter does not know are zero. */
struct fact {
	uint64_t time_ns;
	uint64_t mentioned_ns; /* when the event that told it was written to the trace */
	uint64_t start_ns;     /* of the process, rounded down to a clock tick */
	int32_t tid, tgid, ppid;
	int32_t creator; /* the thread that forked or cloned it */
	uint32_t uid;
	uint8_t kind, reporter;
	bool has_status : 1; /* ppid, uid, is_kthread and nested_ids are known */
	bool has_comm : 1;
	bool is_kthread : 1;
	bool is_scanned : 1;
	char comm[TASK_COMM_SIZE];
	struct command *command;
	struct nested_ids *nested_ids;
};

typedef ARRAY(struct fact) fact_list;

struct command *command_new(struct span arguments, bool is_comm); /* NULL: out of memory */

void fact_set_comm(struct fact *fact, const char *name);
void fact_release(struct fact *fact);

/* Takes over what the fact owns, also when memory is short and it is dropped. */
void fact_list_add(fact_list *list, struct fact *fact);
/* Empties `from` into `list`. */
void fact_list_take(fact_list *list, fact_list *from);
void fact_list_sort(fact_list *list);
/* Releases the first `count` facts. */
void fact_list_drop(fact_list *list, size_t count);
void fact_list_clear(fact_list *list);
