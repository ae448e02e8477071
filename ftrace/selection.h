/* Turns the names in a config into the events of a plan. */
#pragma once

#include "ftrace/event_name.h"
#include "ftrace/plan.h"
#include "kernel/tracefs/tracefs.h"

struct selection {
	struct ftrace_plan *plan;
	struct tracefs_instance *top;
	struct notes *notes;
	struct error *err;
	struct name_set absent; /* those that got no note of their own */
	unsigned suggestion_count;
};

int select_block(struct selection *selection, const FtraceConfig *config, const char *instance);
/* `request` is EVENT or EVENT:FILTER. */
int select_trigger(struct selection *selection, const char *request);
/* What the sources that name processes need. Comes after all that was asked for. */
int select_task_changes(struct selection *selection);
/* The words to follow "did you mean"; empty if nothing is close. */
struct tracefs_path selection_guess(struct selection *selection, const struct event_name *typed,
				    enum spelling_place place);
void selection_note_absent(struct selection *selection, const char *text,
			   const struct event_name *event);
/* Notes what is absent, and frees what the selection holds. */
void selection_finish(struct selection *selection);
