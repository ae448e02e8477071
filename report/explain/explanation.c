#include "report/explain/explanation.h"

#include "report/explain/code_places.h"
#include "report/explain/evidence.h"
#include "report/explain/pieces.h"
#include "report/explain/subject_json.h"
#include "report/summary/trust.h"

#define USUAL_SUBJECTS 3
#define MOST_SLICE_NAMES 3

struct explanation {
	struct replay *replay;
	struct focus focus;
	struct trace_history history;
	struct subjects subjects;
};

static bool read_history(struct explanation *explanation, bool wants_subjects)
{
	struct replay *replay = explanation->replay;
	struct evidence evidence;

	evidence_init(&evidence, &explanation->history);
	for (const struct step *step; (step = replay_next(replay));) {
		evidence_take(&evidence, step);
		if (wants_subjects && step->event->kind == EVENT_SAMPLE)
			history_take_sample(&explanation->history, step);
		else if (wants_subjects && !event_is_compact(step->event))
			subjects_take(&explanation->subjects, step);
	}
	evidence_finish(&evidence);
	evidence_clear(&evidence);
	task_table_total(&replay->tasks);
	cgroup_inherit_late(&replay->tasks);
	family_add(&replay->tasks, FAMILY_TRACED, &replay->reader->facts.traced_pids);
	family_add_descendants(&replay->tasks, FAMILY_TRACED);
	return !replay->reader->diagnostics.failure.code;
}

static json_t *advice_json(const struct subjects *subjects)
{
	const struct trace_history *history = subjects->history;
	json_t *advice = json_array();
	const char *text = NULL;

	if (!history->has_switches)
		text = "The trace has no sched_switch events. Record with --explain, or with "
		       "configs/explain.pbtxt.";
	else if (!history->has_wakings)
		text = "The trace has no sched_waking events, so it cannot tell sleeping from "
		       "waiting for a CPU. Record with --explain, or with configs/explain.pbtxt.";
	else if (!history->has_stacks)
		text = "The trace has no kernel stacks, so it shows who ended a wait but rarely "
		       "what "
		       "it was for. Record with --explain, or with configs/explain.pbtxt.";
	if (text)
		json_list_add(&advice, json_string(text));
	if (subjects->chosen.count && subjects->chosen.items->type == SUBJECT_TRIGGER &&
	    subjects->fired.count > subjects->chosen.count)
		json_list_add(&advice,
			      json_sprintf("The trace has %zu triggers; --top 0 explains them all.",
					   subjects->fired.count));
	if (subjects->is_last_resort)
		json_list_add(&advice, json_string("The trace has no recorded command and no "
						   "slices of threads, so these are its busiest "
						   "threads. Choose others with --pid or --tid."));
	if (history->replay->reader->facts.traced_pids.count)
		json_list_add(
			&advice,
			json_string("A pid filter hid what other processes did. Record without "
				    "--pid, --only-command and --cgroup to follow waits into "
				    "them."));
	return advice;
}

/* What else there is to explain, when the subject is a command. */
static json_t *slice_names_json(const struct subjects *subjects)
{
	const struct name *names[MOST_SLICE_NAMES];
	json_t *list = json_array();
	size_t count = 0;

	for (size_t i = 0; i < subjects->slices.count && count < MOST_SLICE_NAMES; i++) {
		const struct subject *slice = &subjects->slices.items[i];
		size_t known = 0;

		while (known < count && names[known] != slice->name)
			known++;
		if (known < count)
			continue;
		names[count++] = slice->name;
		json_list_add(&list,
			      json_pack("{so sI}", "name", json_of_text(name_span(slice->name)),
					"max_ns",
					(json_int_t)(slice->period.last - slice->period.first)));
	}
	return list;
}

static json_t *explain_subjects(struct explanation *explanation)
{
	struct subjects *subjects = &explanation->subjects;
	const struct reader *reader = explanation->replay->reader;
	size_t top = subjects->options->top;

	if (!read_history(explanation, true))
		return NULL;
	subjects_choose(subjects, explanation->focus.period,
			top ? MIN(top, LIMIT_WORST) : USUAL_SUBJECTS);

	json_t *list = json_array();
	for (size_t i = 0; i < subjects->chosen.count; i++)
		json_list_add(&list, subject_json(subjects, &subjects->chosen.items[i]));
	return json_pack("{s{sI sI} so so so so}", "trace", "start_ts",
			 (json_int_t)reader->covered.first, "duration_ns",
			 (json_int_t)(reader->covered.last - reader->covered.first), "trust",
			 trust_json(explanation->replay, 0), "advice", advice_json(subjects),
			 "slowest_slices", slice_names_json(subjects), "subjects", list);
}

struct program_total {
	struct piece_sink sink;
	int64_t by_kind[CAUSE_KINDS];
};

static void add_to_program(struct piece_sink *sink, const struct time_piece *piece)
{
	int64_t *ns = &CONTAINER_OF(sink, struct program_total, sink)->by_kind[piece->kind];

	*ns = MIN(*ns + (piece->end - piece->start), LIMIT_TIME - 1);
}

static void total_thread(struct trace_history *history, struct thread_history *thread,
			 struct period period, struct program_total *total)
{
	period.first = MAX(period.first, thread->born_at);
	if (thread->died_at != NEVER)
		period.last = MIN(period.last, thread->died_at);
	total->sink.take = add_to_program;
	while (period.last > period.first) {
		struct stretch stretch = stretch_before(history, thread, period.first, period.last);

		/* Who held the CPU is of no interest here, and finding out takes long. */
		stretch_divide_roughly(history, &stretch, &total->sink);
		period.last = stretch.start;
	}
}

static json_t *total_programs(struct explanation *explanation)
{
	struct trace_history *history = &explanation->history;
	const struct focus_options *chosen = explanation->focus.options;
	struct map programs = MAP_OF(struct program_total);

	if (!read_history(explanation, false))
		return NULL;
	family_add(&explanation->replay->tasks, FAMILY_CHOSEN, &chosen->pids);
	if (chosen->with_children)
		family_add_descendants(&explanation->replay->tasks, FAMILY_CHOSEN);
	for (size_t i = 0; i < history->threads.count; i++) {
		struct thread_history *thread = history->threads.items[i];
		struct program_total *total =
			thread && (!chosen->pids.count ||
				   process_of(thread->thread)->families & FAMILY_CHOSEN)
				? diagnostics_put(history->diagnostics, &programs,
						  name_without_folder(name_span(
							  process_of(thread->thread)->name)),
						  LIMIT_GROUPS, "commands")
				: NULL;

		if (total)
			total_thread(history, thread, explanation->focus.period, total);
	}

	json_t *result = json_object();
	MAP_FOR_EACH(struct program_total, total, &programs) {
		json_t *name = json_of_text(map_key(total));

		diagnostics_check_memory(history->diagnostics,
					 json_object_set_new(result, json_string_value(name),
							     kinds_json(total->by_kind)) == 0);
		json_decref(name);
	}
	map_clear(&programs, NULL);
	return result;
}

static json_t *analyse(struct reader *reader, const struct report_options *options,
		       json_t *(*describe)(struct explanation *explanation))
{
	struct explanation explanation = { replay_new(reader, false) };
	json_t *result = NULL;

	if (!explanation.replay)
		return NULL;
	if (trace_history_init(&explanation.history, explanation.replay) &&
	    focus_init(&explanation.focus, &options->focus, explanation.replay)) {
		subjects_init(&explanation.subjects, &explanation.history, options);
		result = describe(&explanation);
		subjects_clear(&explanation.subjects);
	}
	history_clear_samples(&explanation.history);
	trace_history_clear(&explanation.history);
	replay_free(explanation.replay);
	if (diagnostics_check_memory(&reader->diagnostics, result) &&
	    !reader->diagnostics.failure.code)
		return result;
	json_decref(result);
	return NULL;
}

json_t *explanation_make(struct reader *reader, const struct report_options *options)
{
	return analyse(reader, options, explain_subjects);
}

json_t *explanation_totals(struct reader *reader, const struct report_options *options)
{
	return analyse(reader, options, total_programs);
}
