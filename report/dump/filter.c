#include "report/dump/filter.h"

#include <fnmatch.h>

#include "base/text.h"

#define LONGEST_PATTERN 256

void dump_filter_init(struct dump_filter *filter, const struct report_options *options,
		      const struct replay *replay)
{
	*filter = (struct dump_filter){ options, replay, MAP_OF(uint8_t) };
}

void dump_filter_clear(struct dump_filter *filter)
{
	map_clear(&filter->verdicts, NULL);
}

/* "GROUP/NAME", "GROUP:NAME" or "NAME". Not every trace says which group an event is in. */
static bool event_matches(struct span text, const char *group, const char *name)
{
	char pattern[LONGEST_PATTERN];

	snprintf(pattern, sizeof(pattern), "%.*s", (int)text.size, text.data);

	char *separator = strpbrk(pattern, "/:");
	if (!separator)
		return fnmatch(pattern, name, 0) == 0;
	*separator = '\0';
	return fnmatch(separator + 1, name, 0) == 0 &&
	       (*group ? fnmatch(pattern, group, 0) == 0 : strcmp(separator + 1, "*") != 0);
}

static uint64_t match_events(const struct pattern_list *patterns, const char *group,
			     const char *name)
{
	uint64_t matched = 0;

	for (size_t i = 0; i < patterns->count; i++)
		for (const char *rest = patterns->items[i]; *rest; rest += strspn(rest, ",")) {
			size_t size = strcspn(rest, ",");

			matched |= (uint64_t)event_matches(span_of(rest, size), group, name) << i;
			rest += size;
		}
	return matched;
}

static uint64_t match_comms(const struct pattern_list *patterns, const char *name)
{
	uint64_t matched = 0;

	for (size_t i = 0; i < patterns->count; i++)
		matched |= (uint64_t)(strcmp(patterns->items[i], name) == 0 ||
				      fnmatch(patterns->items[i], name, 0) == 0)
			   << i;
	return matched;
}

/* `group` is NULL for a thread's name. Both texts stay where they are, so that they make a key. */
static bool name_passes(struct dump_filter *filter, const char *group, const char *name)
{
	const char *key[] = { group, name };
	bool is_new;
	uint8_t *passes = map_put(&filter->verdicts, key, sizeof(key), &is_new);

	if (!diagnostics_check_memory(&filter->replay->reader->diagnostics, passes))
		return false;
	if (is_new) {
		uint64_t matched = group ? match_events(&filter->options->events, group, name)
					 : match_comms(&filter->options->comms, name);

		*(group ? &filter->matched_events : &filter->matched_comms) |= matched;
		*passes = matched != 0;
	}
	return *passes;
}

static bool thread_passes(struct dump_filter *filter, const struct thread *thread)
{
	const struct report_options *options = filter->options;

	if (!thread)
		return false;

	const struct name *name = thread->name ?: replay_hindsight(filter->replay, thread)->name;
	bool has_tid = pid_set_has(&options->tids, thread->tid);
	bool has_comm = options->comms.count && name_passes(filter, NULL, name_text(name));
	filter->matched_tid |= has_tid;
	return has_tid || has_comm;
}

bool dump_filter_passes(struct dump_filter *filter, const struct step *step, const char *event)
{
	const struct report_options *options = filter->options;
	const struct event_type *type = step->event->type;
	bool is_chosen_event = !options->events.count ||
			       name_passes(filter, name_text(type ? type->group : NULL), event);

	if (!options->tids.count && !options->comms.count)
		return is_chosen_event;

	bool is_own = thread_passes(filter, step->thread);
	return (thread_passes(filter, step->other) || is_own) && is_chosen_event;
}

static void warn_of_event(struct reader *reader, const char *pattern)
{
	struct suggestion nearest = { .typed = strrchr(pattern, '/') ? strrchr(pattern, '/') + 1
								     : pattern };

	MAP_FOR_EACH(struct event_type, type, &reader->types.by_key)
		if (type->name)
			suggestion_offer(&nearest, name_text(type->name));

	bool is_close = nearest.best && nearest.distance > 0;
	notes_add(&reader->diagnostics.warnings, NOTE_WARNING, "--event %s matches no event%s%s%s",
		  pattern, is_close ? "; did you mean " : "", is_close ? nearest.best : "",
		  is_close ? "?" : "");
}

void dump_filter_warn(const struct dump_filter *filter)
{
	const struct report_options *options = filter->options;
	struct notes *warnings = &filter->replay->reader->diagnostics.warnings;

	for (size_t i = 0; i < options->events.count; i++)
		if (!(filter->matched_events >> i & 1))
			warn_of_event(filter->replay->reader, options->events.items[i]);
	for (size_t i = 0; i < options->comms.count; i++)
		if (!(filter->matched_comms >> i & 1))
			notes_add(warnings, NOTE_WARNING, "--comm %s matches no thread%s",
				  options->comms.items[i],
				  strlen(options->comms.items[i]) > 15
					  ? "; the kernel keeps 15 bytes of a name"
					  : "");
	if (options->tids.count && !filter->matched_tid)
		notes_add(warnings, NOTE_WARNING, "--tid matches no thread");
}
