/* What was kept and what was lost, for the user and for whoever reads the trace. */
#pragma once

#include "collector/session/sources.h"

/* Events that happened and are in no file, apart from those a ring overwrote. */
uint64_t loss_report_total(const struct writer *writer);
/* "1,234", or "at least 1,234". */
struct loss_text {
	char text[48];
};

struct loss_text loss_report_text(uint64_t events, bool is_lower_bound);
/* Adds notes on what was lost, refused or overwritten. */
void loss_report_note(const struct session_env *env);
/* These two are for a capture. The second writes the totals and notes as trace attributes. */
void loss_report_write_stats(const struct session_env *env, const struct flush_stats *flushes);
void loss_report_write(const struct session_env *env);
