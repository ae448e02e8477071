/* Which events --event, --tid and --comm let through. */
#pragma once

#include "report/report.h"

struct dump_filter {
	const struct report_options *options;
	const struct replay *replay;
	struct map verdicts;			/* of patterns on the names that were tried */
	uint64_t matched_events, matched_comms; /* a bit for each pattern */
	bool matched_tid;
};

void dump_filter_init(struct dump_filter *filter, const struct report_options *options,
		      const struct replay *replay);
void dump_filter_clear(struct dump_filter *filter);
/* `event` is the name that the dump gives the step, and must stay where it is. */
bool dump_filter_passes(struct dump_filter *filter, const struct step *step, const char *event);
/* Warns of what matched nothing, since a misspelt name would look like a quiet trace. */
void dump_filter_warn(const struct dump_filter *filter);
