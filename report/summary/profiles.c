#include "report/summary/profiles.h"

void profiles_init(struct profiles *profiles, const struct focus *focus)
{
	*profiles = (struct profiles){ focus, MAP_OF(struct profile_entry) };
}

void profiles_clear(struct profiles *profiles)
{
	map_clear(&profiles->entries, NULL);
}

void profiles_take(struct profiles *profiles, const struct step *step)
{
	const struct focus *focus = profiles->focus;
	struct trace_sample sample = trace_sample_of(step->event);
	int64_t time = step->event->time;
	bool is_block = sample.timebase->kind == PROFILE_BLOCKED;
	uint64_t ns = is_block ? focus_overlap(focus, time - (int64_t)sample.blocked_ns, time)
			       : sample.timebase->period_ns;

	if (!sample.stack || !step->thread || (is_block ? !ns : !focus_has_time(focus, time)) ||
	    !focus_has_thread(focus, step->thread))
		return;

	const void *key[] = { sample.timebase, step->thread, step->thread->name, sample.stack };
	struct profile_entry *entry =
		diagnostics_put(&focus->replay->reader->diagnostics, &profiles->entries,
				KEY_OF(key), LIMIT_STACK_PARTS, "stacks of threads");
	if (entry)
		*entry = (struct profile_entry){ sample.timebase,    step->thread,
						 step->thread->name, sample.stack,
						 entry->samples + 1, entry->ns + ns };
}

void profiles_finish(struct profiles *profiles)
{
	struct name_pool *names = &profiles->focus->replay->reader->names;

	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries)
		if (!entry->thread_name)
			entry->thread_name =
				entry->thread->name
					?: name_of(names, name_without_folder(name_span(
								  process_of(entry->thread)->name)))
					?: name_format(names, "%d", entry->thread->tid);
}

const struct trace_timebase *profiles_find_timebase(const struct reader *reader, const char *name)
{
	const struct trace_timebase *found = NULL;

	/* Two clocks sample the same time, so the finer one stands for both. */
	MAP_FOR_EACH(struct trace_timebase, timebase, &reader->stacks.timebases)
		if ((strcmp(name, "cpu") == 0 ? timebase->kind == PROFILE_CPU
					      : span_is(name_span(timebase->name), name)) &&
		    timebase->has_stacks && (!found || timebase->period_ns < found->period_ns))
			found = timebase;
	return found;
}

bool profiles_read(struct reader *reader, const struct focus_options *options,
		   void (*use)(void *context, const struct profiles *profiles), void *context)
{
	struct replay *replay = replay_new(reader, focus_needs_hindsight(options, reader));
	struct focus focus;
	struct profiles profiles;

	profiles_init(&profiles, &focus);
	if (replay && focus_init(&focus, options, replay)) {
		for (const struct step *step; (step = replay_next(replay));)
			if (step->event->kind == EVENT_SAMPLE)
				profiles_take(&profiles, step);
		task_table_total(&replay->tasks);
		profiles_finish(&profiles);
		if (!reader->diagnostics.failure.code)
			use(context, &profiles);
	}
	profiles_clear(&profiles);
	replay_free(replay);
	return !reader->diagnostics.failure.code;
}
