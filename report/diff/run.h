/* One of the two traces of a comparison. */
#pragma once

#include "report/report.h"
#include "report/summary/summary.h"

enum run_side {
	GOOD,
	BAD,
	SIDES
};

struct compared_run {
	const char *name;
	struct reader *reader;
	struct report_options options;
	struct focus_options whole_focus;
	/* Programs' slices count wherever they are. The rest is of the command alone, if commands
	 * are compared. */
	struct summary *whole, *own;
	json_t *whole_figures, *figures; /* borrowed from those */
	json_t *causes;			 /* by program, then by kind */
	const json_t *command;		 /* the recorded one's process, or NULL */
	double length_ns;
};

/* Each returns false after a failure, which is in the reader's diagnostics. */
bool compared_run_start(struct compared_run *run, struct reader *reader, const char *name,
			const struct report_options *options);
/* Whether a command ran to its end, and was there to do something other than pass the time. */
bool compared_run_is_job(const struct compared_run *run);
bool compared_run_finish(struct compared_run *run, bool is_job);
void compared_run_clear(struct compared_run *run);
