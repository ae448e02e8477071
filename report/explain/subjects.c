#include "report/explain/subjects.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "report/read/trigger.h"

/* Between the recorder's idea of when a slice began, and the trace's. */
#define MOST_START_ERROR_NS ((int64_t)NS_PER_MS)

void subjects_init(struct subjects *subjects, struct trace_history *history,
		   const struct report_options *options)
{
	*subjects = (struct subjects){ history, options, .names = MAP_OF(bool) };
	nesting_init(&subjects->nesting, history->diagnostics);
	kernel_slices_init(&subjects->kernel_slices, history->replay);
	subjects->kernel_slices.wants_threads_only = true;
}

void subjects_clear(struct subjects *subjects)
{
	nesting_clear(&subjects->nesting);
	kernel_slices_clear(&subjects->kernel_slices);
	map_clear(&subjects->names, NULL);
	free(subjects->slices.items);
	free(subjects->fired.items);
	free(subjects->chosen.items);
}

static bool names_threads(const struct report_options *options)
{
	return options->tids.count || options->focus.pids.count;
}

static bool is_wanted(struct subjects *subjects, const struct name *name)
{
	const char *pattern = subjects->options->slice;
	bool is_new;

	if (!pattern)
		return true;

	bool *matches = map_put(&subjects->names, &name, sizeof(void *), &is_new);
	if (matches && is_new)
		*matches = span_is(name_span(name), pattern) ||
			   fnmatch(pattern, name_text(name), 0) == 0;
	return diagnostics_check_memory(subjects->history->diagnostics, matches) && matches &&
	       *matches;
}

static void add_slice(struct subjects *subjects, const struct slice *slice,
		      const struct thread *thread, bool is_unfinished)
{
	struct trace_history *history = subjects->history;

	if (slice->duration <= 0 || !is_wanted(subjects, slice->name))
		return;
	if (!thread || !thread->tid) {
		subjects->threadless_slices++;
		return;
	}

	struct subject subject = { slice->name,
				   history_of(history, thread),
				   { slice->start, slice->start + slice->duration },
				   SUBJECT_SLICE,
				   is_unfinished };
	diagnostics_check_memory(history->diagnostics, ARRAY_PUSH(&subjects->slices, subject));
}

static void add_trigger(struct subjects *subjects, const struct event *event)
{
	struct trace_history *history = subjects->history;
	struct task_table *tasks = &history->replay->tasks;
	struct name_pool *names = &history->replay->reader->names;
	struct trigger_event trigger = trigger_event_read(event);
	struct fired_subject fired = {
		{ name_of(names, trigger.subject),
		  NULL,
		  { trigger.start, trigger.start + trigger.duration },
		  SUBJECT_TRIGGER,
		  trigger.is_unfinished },
		trigger.kind == SLOW_SLICE,
	};

	if (!trigger.kind || trigger.duration <= 0 || trigger.start < 0 ||
	    !diagnostics_has_room(history->diagnostics, subjects->fired.count, LIMIT_TRIGGERS,
				  "triggers"))
		return;
	if (trigger.kind == SLOW_WAIT)
		fired.subject.name =
			name_format(names, "the wait of %s", name_text(fired.subject.name));
	/* It may have ended before the trigger was written. */
	if (trigger.tid)
		fired.subject.thread =
			history_of(history, task_table_paged_thread(tasks, trigger.tid)
						    ?: task_table_thread(tasks, trigger.tid));
	/* A snapshot names its own trigger a second time. */
	for (size_t i = 0; i < subjects->fired.count; i++) {
		struct subject *known = &subjects->fired.items[i].subject;

		if (known->thread == fired.subject.thread && known->name == fired.subject.name &&
		    known->period.first == trigger.start)
			return;
	}
	diagnostics_check_memory(history->diagnostics, ARRAY_PUSH(&subjects->fired, fired));
}

void subjects_take(struct subjects *subjects, const struct step *step)
{
	struct kernel_slice finished;

	if (!step->is_complete || (names_threads(subjects->options) && !subjects->options->slice))
		return;
	/* A slice that moves between threads waited for whatever the one that ended it did. */
	if (step->mark.kind != MARK_NONE) {
		if (nesting_take(&subjects->nesting, step, &finished.slice))
			add_slice(subjects, &finished.slice, step->thread, false);
	} else if (step->event->kind == EVENT_TRIGGER) {
		add_trigger(subjects, step->event);
	} else if (step->event->kind == EVENT_KERNEL && step->role == ROLE_NONE &&
		   kernel_slices_take(&subjects->kernel_slices, step, &finished) &&
		   finished.is_of_thread &&
		   (finished.is_probe ||
		    (subjects->options->slice &&
		     span_is(name_span(finished.slice.name), subjects->options->slice)))) {
		add_slice(subjects, &finished.slice, step->thread, false);
	}
}

/* A request that hangs is the slowest of all, unless its end may just have been lost. */
static void add_open_slice(void *context, const struct slice *open)
{
	struct subjects *subjects = context;
	struct trace_history *history = subjects->history;
	struct slice slice = *open;

	slice.duration = history->replay->reader->covered.last - slice.start;
	if (slice.thread && slice.thread->tid &&
	    history_of(history, slice.thread)->died_at == NEVER &&
	    !history_has_loss(history, slice.start, slice.start + slice.duration))
		add_slice(subjects, &slice, slice.thread, true);
}

static int64_t duration_of(const struct subject *subject)
{
	return subject->period.last - subject->period.first;
}

static int compare_slices(const void *left, const void *right)
{
	const struct subject *a = left;
	const struct subject *b = right;

	if (duration_of(a) != duration_of(b))
		return duration_of(a) > duration_of(b) ? -1 : 1;
	return (a->period.first > b->period.first) - (a->period.first < b->period.first);
}

static bool is_chosen(const struct subjects *subjects, const struct thread *thread)
{
	const struct report_options *options = subjects->options;

	return (!options->tids.count || pid_set_has(&options->tids, thread->tid)) &&
	       (!options->focus.pids.count || process_of(thread)->families & FAMILY_CHOSEN);
}

static void choose(struct subjects *subjects, struct subject subject)
{
	diagnostics_check_memory(subjects->history->diagnostics,
				 ARRAY_PUSH(&subjects->chosen, subject));
}

static void rank_slices(struct subjects *subjects)
{
	size_t kept = 0;

	if (subjects->options->slice || !subjects->slices.count || subjects->fired.count)
		nesting_visit_open(&subjects->nesting, add_open_slice, subjects);
	for (size_t i = 0; i < subjects->slices.count; i++)
		if (is_chosen(subjects, subjects->slices.items[i].thread->thread))
			subjects->slices.items[kept++] = subjects->slices.items[i];
	subjects->slices.count = kept;
	if (kept)
		qsort(subjects->slices.items, kept, sizeof(struct subject), compare_slices);
}

static void choose_slices(struct subjects *subjects, struct period period, size_t most)
{
	for (size_t i = 0; i < subjects->slices.count && subjects->chosen.count < most; i++) {
		const struct subject *slice = &subjects->slices.items[i];

		if (slice->period.first >= period.first && slice->period.first <= period.last)
			choose(subjects, *slice);
	}
}

static struct subject thread_subject(struct trace_history *history, struct thread_history *thread,
				     struct period period, enum subject_type type)
{
	period.first = MAX(period.first, thread->born_at);
	if (thread->died_at != NEVER)
		period.last = MIN(period.last, thread->died_at);
	return (struct subject){ history_name_at(history, thread, period.last), thread, period,
				 type };
}

struct ranked_thread {
	struct subject subject;
	int64_t activity;
	size_t order;
};

/* The time that it was running or trying to, or in the kernel's hands. */
static int64_t activity_of(const struct trace_history *history, const struct subject *subject)
{
	const struct timeline *timeline = &subject->thread->stretches;
	uint32_t epoch = 0;
	int64_t ns = 0;

	for (uint32_t i = 0; i < timeline->count; i++) {
		uint32_t value = timeline->changes[i].value;

		if (stretch_state(value) == STRETCH_UNKNOWN ||
		    (stretch_state(value) == STRETCH_BLOCKED &&
		     !history->waits.items[stretch_number(value)]->is_uninterruptible))
			continue;

		int64_t start = timeline_time_onwards(timeline, i, &epoch);
		int64_t end = i + 1 < timeline->count
				      ? timeline_time_onwards(timeline, i + 1, &epoch)
				      : INT64_MAX;
		ns += MAX(MIN(end, subject->period.last) - MAX(start, subject->period.first), 0);
	}
	return ns;
}

static int compare_activities(const void *left, const void *right)
{
	const struct ranked_thread *a = left;
	const struct ranked_thread *b = right;

	if (a->activity != b->activity)
		return a->activity > b->activity ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static int compare_threads(const void *left, const void *right)
{
	const struct ranked_thread *a = left;
	const struct ranked_thread *b = right;

	if (duration_of(&a->subject) != duration_of(&b->subject))
		return duration_of(&a->subject) > duration_of(&b->subject) ? -1 : 1;
	return compare_activities(a, b);
}

/* Of a process, its main thread and then the busiest. */
static void choose_threads(struct subjects *subjects, struct period period, size_t most)
{
	struct trace_history *history = subjects->history;
	const struct task_table *tasks = &history->replay->tasks;
	AUTO_FREE struct ranked_thread *ranks = calloc(tasks->threads.count + 1, sizeof(*ranks));
	size_t count = 0;

	if (!ranks) {
		diagnostics_check_memory(history->diagnostics, false);
		return;
	}
	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];

		if (!thread->was_active || !is_chosen(subjects, thread) ||
		    (!names_threads(subjects->options) &&
		     span_starts_with(name_span(thread->name), "tracetap")))
			continue;

		struct subject subject = thread_subject(history, history_of(history, thread),
							period, SUBJECT_THREAD);
		if (duration_of(&subject) > 0)
			ranks[count++] =
				(struct ranked_thread){ subject,
							pid_set_has(&subjects->options->focus.pids,
								    thread->tid)
								? INT64_MAX
								: activity_of(history, &subject),
							i };
	}
	qsort(ranks, count, sizeof(*ranks), compare_activities);
	count = MIN(count, MAX(most, subjects->options->tids.count));
	qsort(ranks, count, sizeof(*ranks), compare_threads);
	for (size_t i = 0; i < count; i++)
		choose(subjects, ranks[i].subject);
}

/* False if the trace is not of a command, or has none of its time in the period. */
static bool find_command(struct subjects *subjects, struct period period, struct subject *command)
{
	struct trace_history *history = subjects->history;
	int32_t pid = history->replay->reader->facts.command_pid;

	for (size_t i = 0; pid && i < history->threads.count; i++) {
		struct thread_history *thread = history->threads.items[i];

		if (!thread || thread->thread->tid != pid || !thread->stretches.count ||
		    !history_is_traced(history, thread))
			continue;

		/* It is held back until events are live, which is none of its own time. */
		uint32_t first = thread->stretches.changes[0].value;
		bool was_held = stretch_state(first) == STRETCH_BLOCKED &&
				history->waits.items[stretch_number(first)]->is_start_missing &&
				!history->is_wrapped && thread->stretches.count > 1;
		period.first = MAX(period.first, timeline_time(&thread->stretches, was_held));
		*command = thread_subject(history, thread, period, SUBJECT_COMMAND);
		command->is_unfinished = thread->died_at == NEVER;
		return duration_of(command) > 0;
	}
	return false;
}

/* The trace's own slice has exact times, and may have ended since the trigger. */
static struct subject subject_of_trigger(const struct subjects *subjects,
					 const struct fired_subject *fired)
{
	struct subject subject = fired->subject;
	int64_t least_error = MOST_START_ERROR_NS;

	for (size_t i = 0; fired->is_slice && i < subjects->slices.count; i++) {
		const struct subject *slice = &subjects->slices.items[i];
		int64_t error = llabs(slice->period.first - fired->subject.period.first);

		if (slice->name == subject.name && error < least_error &&
		    (!fired->subject.thread || slice->thread == fired->subject.thread)) {
			least_error = error;
			subject = *slice;
		}
	}
	subject.type = SUBJECT_TRIGGER;
	return subject;
}

/* The last fired this snapshot. Earlier ones have theirs, and come only if more are asked for. */
static bool choose_fired(struct subjects *subjects, struct period period, size_t most)
{
	for (size_t i = subjects->fired.count; i-- > 0 && subjects->chosen.count < most;) {
		struct subject subject = subject_of_trigger(subjects, &subjects->fired.items[i]);

		if (subject.thread && subject.period.last >= period.first &&
		    subject.period.first <= period.last)
			choose(subjects, subject);
	}
	if (subjects->chosen.count)
		qsort(subjects->chosen.items, subjects->chosen.count, sizeof(struct subject),
		      compare_slices);
	return subjects->chosen.count;
}

static void refuse_for_threads(struct subjects *subjects)
{
	const struct report_options *options = subjects->options;
	const struct task_table *tasks = &subjects->history->replay->tasks;
	struct diagnostics *diagnostics = subjects->history->diagnostics;

	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];

		if (is_chosen(subjects, thread))
			diagnostics_refuse(
				diagnostics, ESRCH,
				"thread %d has no events, or did not live, in that period",
				thread->tid);
		else if (pid_set_has(&options->focus.pids, thread->tid) && !options->tids.count)
			diagnostics_refuse(diagnostics, ESRCH,
					   "%d is a thread of process %d; use --tid %d",
					   thread->tid, process_of(thread)->pid, thread->tid);
	}
	if (options->tids.count)
		diagnostics_refuse(diagnostics, ESRCH, "it has no thread %d%s",
				   options->tids.items[0],
				   options->focus.pids.count ? " in that process" : "");
	else
		diagnostics_refuse(diagnostics, ESRCH, "it has no process %d",
				   options->focus.pids.items[0]);
}

static void refuse_for_slices(struct subjects *subjects)
{
	const struct report_options *options = subjects->options;
	struct diagnostics *diagnostics = subjects->history->diagnostics;

	if (subjects->slices.count)
		diagnostics_refuse(diagnostics, ENOENT, "no such slice begins in that period");
	else if (subjects->threadless_slices && !names_threads(options))
		diagnostics_refuse(diagnostics, ENOENT,
				   "its slices are on tracks that belong to no thread; choose a "
				   "thread and a period with --tid, --from and --to");
	else if (options->slice)
		diagnostics_refuse(diagnostics, ENOENT,
				   "it has no slice '%.100s'%s; `tracetap report` lists its slices",
				   options->slice,
				   names_threads(options) ? " in those threads" : "");
	else
		diagnostics_refuse(
			diagnostics, ENOENT,
			"it has no slices and no scheduling events; record with --explain");
}

void subjects_choose(struct subjects *subjects, struct period period, size_t most)
{
	const struct report_options *options = subjects->options;
	struct task_table *tasks = &subjects->history->replay->tasks;
	struct subject command;

	family_add(tasks, FAMILY_CHOSEN, &options->focus.pids);
	if (options->focus.with_children)
		family_add_descendants(tasks, FAMILY_CHOSEN);
	rank_slices(subjects);

	bool is_default = !options->slice && !names_threads(options);
	bool has_command = is_default && find_command(subjects, period, &command);
	bool is_snapshot = facts_count_packets(&subjects->history->replay->reader->facts,
					       FIELD_TracePacket_clone_snapshot_trigger);
	if (is_default && (!has_command || command.is_unfinished || is_snapshot) &&
	    choose_fired(subjects, period, options->top ? most : 1))
		return;
	if (!options->slice && names_threads(options)) {
		choose_threads(subjects, period, most);
		if (!subjects->chosen.count)
			refuse_for_threads(subjects);
	} else if (has_command) {
		choose(subjects, command);
	} else if (!options->slice && !subjects->slices.count && subjects->history->has_switches) {
		choose_threads(subjects, period, most);
		subjects->is_last_resort = true;
	} else {
		choose_slices(subjects, period, most);
		if (!subjects->chosen.count)
			refuse_for_slices(subjects);
	}
}

const struct subject *subjects_median(const struct subjects *subjects, const struct name *name,
				      size_t *count)
{
	const struct subject *slices = subjects->slices.items;

	*count = 0;
	for (size_t i = 0; i < subjects->slices.count; i++)
		*count += slices[i].name == name && !slices[i].is_unfinished;
	for (size_t i = 0, rank = 0; i < subjects->slices.count; i++)
		if (slices[i].name == name && !slices[i].is_unfinished && rank++ == *count / 2)
			return &slices[i];
	return NULL;
}
