/* Everything that a report says, as the JSON that docs/report.md describes. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"
#include "report/summary/durations.h"
#include "report/summary/profiles.h"

struct summary;

/* `options` must outlast it. NULL: see the reader's diagnostics. */
struct summary *summary_new(struct reader *reader, const struct focus_options *options,
			    size_t worst);
void summary_free(struct summary *summary); /* NULL is fine */
/*
 * Borrowed. Lists are whole, but for the `worst` wake-ups and steps. There can be too many files to
 * hold as JSON, so those past the first `file_rows` are null, and summary_file_json makes them.
 */
json_t *summary_json(struct summary *summary, size_t file_rows);
json_t *summary_file_json(const struct summary *summary, size_t rank);
/* Every distinct stack of every thread in the focus. */
const struct profiles *summary_profiles(const struct summary *summary);
/* Its replay has ended. */
const struct focus *summary_focus(const struct summary *summary);
/* Those behind a row of "slices" or "syscalls", which `list` says. May be NULL. */
struct durations *summary_durations(struct summary *summary, const char *list, struct span name);
