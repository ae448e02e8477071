/* Chooses what to explain: slices, threads or the recorded command. */
#pragma once

#include "report/explain/history.h"
#include "report/replay/kernel_slices.h"
#include "report/report.h"

enum subject_type {
	SUBJECT_SLICE,
	SUBJECT_THREAD,
	SUBJECT_COMMAND,
	SUBJECT_TRIGGER,
};

struct subject {
	const struct name *name;
	struct thread_history *thread;
	struct period period;
	uint8_t type;
	bool is_unfinished;
};

/* What fired a trigger by being slow. Its thread is NULL for a slice of no thread. */
struct fired_subject {
	struct subject subject;
	bool is_slice;
};

struct subjects {
	struct trace_history *history;
	const struct report_options *options;
	struct nesting nesting;
	struct kernel_slices kernel_slices;
	struct map names;	      /* whether each matches --slice */
	ARRAY(struct subject) slices; /* slowest first, once chosen */
	uint64_t threadless_slices;
	ARRAY(struct fired_subject) fired; /* in the order of their triggers */
	ARRAY(struct subject) chosen;
	bool is_last_resort; /* they are merely the busiest threads */
};

void subjects_init(struct subjects *subjects, struct trace_history *history,
		   const struct report_options *options);
void subjects_clear(struct subjects *subjects);
void subjects_take(struct subjects *subjects, const struct step *step);
/* After the replay, slowest first. With none, the diagnostics say why. */
void subjects_choose(struct subjects *subjects, struct period period, size_t most);
/* Of the finished slices with this name, whose number goes to *count. NULL if there is none. */
const struct subject *subjects_median(const struct subjects *subjects, const struct name *name,
				      size_t *count);
