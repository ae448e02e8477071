/* The files that kernel events mention: how often, by whom, and how long their syncs took. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

struct file_activity {
	const struct focus *focus;
	struct map files; /* by struct file_id */
	struct map users; /* by file and process, but for the first of each file */
	ARRAY(struct active_file *) ranked;
};

void file_activity_init(struct file_activity *activity, const struct focus *focus);
void file_activity_clear(struct file_activity *activity);
void file_activity_take(struct file_activity *activity, const struct step *step);
/* Once, after the replay. It ranks the files, and returns how many have no path. */
uint64_t file_activity_finish(struct file_activity *activity);
/* As JSON a file takes ten times the memory, so each is made only when it is needed. */
json_t *file_activity_json(const struct file_activity *activity, size_t rank);
