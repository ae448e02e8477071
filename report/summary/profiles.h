/* The samples in the focus, added up by timebase, thread and call stack. */
#pragma once

#include "report/focus.h"

struct profile_entry {
	const struct trace_timebase *timebase;
	const struct thread *thread;
	const struct name *thread_name; /* at the time; after profiles_finish, the best known */
	const struct trace_stack *stack;
	uint64_t samples;
	uint64_t ns; /* 0 for PROFILE_EVENT */
};

struct profiles {
	const struct focus *focus;
	struct map entries; /* of struct profile_entry */
};

void profiles_init(struct profiles *profiles, const struct focus *focus);
void profiles_clear(struct profiles *profiles);
/* For a step whose event is an EVENT_SAMPLE. */
void profiles_take(struct profiles *profiles, const struct step *step);
/* After task_table_total. */
void profiles_finish(struct profiles *profiles);

/* "cpu", "blocked", or the name of any timebase. NULL: the trace has none such. */
const struct trace_timebase *profiles_find_timebase(const struct reader *reader, const char *name);

/* Replays the trace for its samples alone, and shows the result. False: see the diagnostics. */
bool profiles_read(struct reader *reader, const struct focus_options *options,
		   void (*use)(void *context, const struct profiles *profiles), void *context);
