#include "report/explain/subject_json.h"

#include "base/cleanup.h"
#include "report/explain/code_places.h"
#include "report/explain/sentence.h"
#include "report/workload.h"

#define MOST_PARTS 5
#define MOST_STEPS 1000

static json_t *moment_json(const struct trace_history *history, int64_t time)
{
	return json_integer(time - history->replay->reader->covered.first);
}

static json_t *text_json(const char *text)
{
	return text ? json_of_text(span_of_text(text)) : json_null();
}

static json_t *thread_json(const struct trace_history *history, const struct thread_history *thread,
			   int64_t time)
{
	if (!thread)
		return json_null();
	return json_pack("{si si so}", "pid", process_of(thread->thread)->pid, "tid",
			 thread->thread->tid, "name",
			 json_of_text(name_span(history_name_at(history, thread, time))));
}

static json_t *thread_workload_json(const struct trace_history *history,
				    const struct thread_history *thread)
{
	return workload_json(&history->replay->reader->names, cgroup_of(thread->thread));
}

static json_t *culprit_json(const struct trace_history *history,
			    const struct thread_history *thread, int64_t time)
{
	return thread ? json_joined(thread_json(history, thread, time),
				    thread_workload_json(history, thread))
		      : json_null();
}

json_t *kinds_json(const int64_t by_kind[CAUSE_KINDS])
{
	json_t *kinds = json_object();

	for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
		if (by_kind[kind])
			kinds = json_joined(kinds, json_pack("{sI}", cause_name(kind),
							     (json_int_t)by_kind[kind]));
	return kinds;
}

static json_t *cause_json(enum cause_kind kind, int64_t ns, json_t *by, const struct name *path,
			  const char *detail)
{
	return json_pack("{ss sI so so so so}", "kind", cause_name(kind), "ns", (json_int_t)ns,
			 "by", by, "path", json_of_name(path), "function",
			 text_json(kind == CAUSE_UNKNOWN ? NULL : detail), "reason",
			 text_json(kind == CAUSE_UNKNOWN ? detail : NULL));
}

static json_t *part_json(const struct trace_history *history, const struct time_part *part)
{
	const struct time_part_key *key = &part->key;

	return json_joined(
		cause_json(key->kind, part->ns, culprit_json(history, key->by, part->longest.last),
			   key->path, key->detail),
		json_pack("{so so}", "via", thread_json(history, key->via, part->longest.last),
			  "count", json_of_count(part->count)));
}

static json_t *row_json(const struct trace_history *history, const struct time_row *row)
{
	const struct time_part *named = row->parts;
	struct period longest = row->parts->longest;
	json_t *parts = json_array();

	while (row->by && named->key.by != row->by)
		named++;
	for (size_t i = 0; i < row->part_count; i++) {
		const struct time_part *part = &row->parts[i];

		if (part->longest.last - part->longest.first > longest.last - longest.first)
			longest = part->longest;
		if (i < MOST_PARTS)
			json_list_add(&parts, part_json(history, part));
	}
	return json_joined(
		cause_json(row->kind, row->ns, culprit_json(history, row->by, named->longest.last),
			   row->path, row->detail),
		json_pack("{sI so so so sI so so}", "by_ns", (json_int_t)row->by_ns, "threads",
			  json_of_count(row->thread_count), "count", json_of_count(row->count),
			  "longest_at_ns", moment_json(history, longest.first), "longest_ns",
			  (json_int_t)(longest.last - longest.first), "part_count",
			  json_of_count(row->part_count), "parts", parts));
}

static json_t *time_json(const struct trace_history *history, const struct own_time *time)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < time->rows.count; i++)
		json_list_add(&rows, row_json(history, &time->rows.items[i]));
	return rows;
}

static struct workload workload_of_thread(const struct trace_history *history,
					  const struct thread_history *thread)
{
	const struct cgroup *cgroup = thread ? cgroup_of(thread->thread) : NULL;

	return cgroup ? workload_of(&history->replay->reader->names, cgroup->path)
		      : (struct workload){ 0 };
}

struct group_total {
	struct group_key {
		const struct name *name;
		uint64_t level, kind;
	} key;
	int64_t ns;
};

static void add_to_groups(const struct trace_history *history, struct map *totals,
			  const struct workload *own, const struct time_part *part)
{
	struct workload other = workload_of_thread(history, part->key.by);

	for (unsigned level = 0; level < WORKLOAD_LEVELS; level++) {
		struct group_key key = { other.names[level], level, part->key.kind };
		struct group_total *total =
			key.name && key.name != own->names[level]
				? diagnostics_put(history->diagnostics, totals, KEY_OF(key),
						  LIMIT_GROUPS, "cgroups")
				: NULL;

		if (total)
			*total = (struct group_total){ key, total->ns + part->ns };
	}
}

static json_t *groups_json(const struct trace_history *history, const struct subject *subject,
			   const struct own_time *time)
{
	struct workload own = workload_of_thread(history, subject->thread);
	struct map totals = MAP_OF(struct group_total);
	json_t *list = json_array();

	for (size_t i = 0; i < time->rows.count; i++)
		for (size_t at = 0; at < time->rows.items[i].part_count; at++)
			add_to_groups(history, &totals, &own, &time->rows.items[i].parts[at]);
	MAP_FOR_EACH(struct group_total, total, &totals)
		json_list_add(&list,
			      json_pack("{ss so ss sI}", "type",
					workload_level_name(total->key.level), "name",
					json_of_name(total->key.name), "kind",
					cause_name(total->key.kind), "ns", (json_int_t)total->ns));
	map_clear(&totals, NULL);
	return json_list_sorted(list, "ns");
}

static json_t *pieces_json(const struct trace_history *history, const struct critical_path *path)
{
	json_t *list = json_array();

	for (size_t i = path->pieces.count; i-- > 0;) {
		const struct path_piece *piece = &path->pieces.items[i];
		json_t *entry =
			json_pack("{so ss so sI}", "thread",
				  thread_json(history, piece->thread, piece->start + piece->ns),
				  "kind", cause_name(piece->kind), "start_ns",
				  moment_json(history, piece->start), "ns", (json_int_t)piece->ns);

		if (piece->is_folded)
			entry = json_joined(entry, json_pack("{sb so}", "folded", true, "threads",
							     json_of_count(piece->thread_count)));
		json_list_add(&list, entry);
	}
	return list;
}

/* One thread's part in a critical path. */
struct path_step {
	const struct path_total *total; /* the first of a list */
	int64_t ns, first, last;
};

static int compare_sizes(const void *left, const void *right)
{
	const struct path_step *a = left;
	const struct path_step *b = right;

	if (a->ns != b->ns)
		return a->ns > b->ns ? -1 : 1;
	return a->first < b->first ? -1 : 1;
}

static int compare_starts(const void *left, const void *right)
{
	return ((const struct path_step *)left)->first < ((const struct path_step *)right)->first
		       ? -1
		       : 1;
}

static const struct path_total *next_total(const struct critical_path *path,
					   const struct path_total *total)
{
	return total->next ? &path->totals.items[total->next - 1] : NULL;
}

static json_t *step_json(const struct trace_history *history, const struct critical_path *path,
			 const struct path_step *step)
{
	const struct thread_history *thread = step->total->thread;
	const struct process *process = process_of(thread->thread);
	int64_t by_kind[CAUSE_KINDS] = { 0 };

	for (const struct path_total *total = step->total; total; total = next_total(path, total))
		by_kind[total->kind] = total->ns;
	return json_pack(
		"{so so so sI so so so}", "thread", thread_json(history, thread, step->last),
		"name", json_of_name(process->name), "cmdline", json_of_name(process->command_line),
		"ns", (json_int_t)step->ns, "start_ns", moment_json(history, step->first), "end_ns",
		moment_json(history, step->last), "kinds", kinds_json(by_kind));
}

/* The threads on the path, in the order in which it reaches them. */
static json_t *steps_json(struct trace_history *history, const struct critical_path *path,
			  size_t *count)
{
	AUTO_FREE struct path_step *steps = calloc(path->totals.count + 1, sizeof(*steps));
	json_t *list = steps ? json_array() : NULL;
	uint64_t visit = ++history->visits;

	*count = 0;
	if (!list)
		return NULL;
	for (size_t i = path->totals.count; i-- > 0;) {
		const struct path_total *total = &path->totals.items[i];
		struct path_step step = { total, 0, total->first, total->last };

		if (total->thread->visit == visit)
			continue;
		total->thread->visit = visit;
		for (; total; total = next_total(path, total)) {
			step.ns += total->ns;
			step.first = MIN(step.first, total->first);
			step.last = MAX(step.last, total->last);
		}
		steps[(*count)++] = step;
	}
	qsort(steps, *count, sizeof(*steps), compare_sizes);
	qsort(steps, MIN(*count, MOST_STEPS), sizeof(*steps), compare_starts);
	for (size_t i = 0; i < MIN(*count, MOST_STEPS); i++)
		json_list_add(&list, step_json(history, path, &steps[i]));
	return list;
}

static json_t *differences_json(const struct own_time *time, const struct own_time *median)
{
	json_t *list = json_array();

	for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
		if (time->by_kind[kind] || median->by_kind[kind])
			json_list_add(&list,
				      json_pack("{ss sI sI sI}", "kind", cause_name(kind), "ns",
						(json_int_t)time->by_kind[kind], "median_ns",
						(json_int_t)median->by_kind[kind], "more_ns",
						(json_int_t)(time->by_kind[kind] -
							     median->by_kind[kind])));
	return json_list_sorted(list, "more_ns");
}

static json_t *median_json(struct subjects *subjects, const struct subject *subject,
			   const struct own_time *time)
{
	struct trace_history *history = subjects->history;
	bool is_slice = subject->type == SUBJECT_SLICE || subject->type == SUBJECT_TRIGGER;
	size_t count;
	const struct subject *median =
		is_slice ? subjects_median(subjects, subject->name, &count) : NULL;
	struct own_time usual;

	if (!median)
		return json_null();
	own_time_init(&usual, history, median->thread, median->period);

	json_t *result = json_pack(
		"{so so so sI so so}", "count", json_of_count(count), "thread",
		thread_json(history, median->thread, median->period.last), "start_ns",
		moment_json(history, median->period.first), "duration_ns",
		(json_int_t)(median->period.last - median->period.first), "time",
		time_json(history, &usual), "differences", differences_json(time, &usual));
	own_time_clear(&usual);
	return result;
}

static json_t *head_json(const struct trace_history *history, const struct subject *subject)
{
	static const char *const types[] = { "slice", "thread", "command", "trigger" };
	const struct thread *thread = subject->thread->thread;

	return json_pack("{so ss si si so so so sI sb}", "name",
			 json_of_text(name_span(subject->name)), "type", types[subject->type],
			 "pid", process_of(thread)->pid, "tid", thread->tid, "thread",
			 thread_json(history, subject->thread, subject->period.last), "cmdline",
			 json_of_name(process_of(thread)->command_line), "start_ns",
			 moment_json(history, subject->period.first), "duration_ns",
			 (json_int_t)(subject->period.last - subject->period.first), "unfinished",
			 subject->is_unfinished);
}

json_t *subject_json(struct subjects *subjects, const struct subject *subject)
{
	struct trace_history *history = subjects->history;
	struct critical_path path;
	struct own_time time;
	size_t step_count;

	own_time_init(&time, history, subject->thread, subject->period);
	critical_path_init(&path, history, subject->thread, subject->period);

	AUTO_FREE char *sentence = sentence_make(history, subject, &time, &path);
	json_t *rows = time_json(history, &time);
	code_places_add(rows, history, subject->thread, subject->period, &time);

	json_t *steps = steps_json(history, &path, &step_count);
	json_t *result = json_joined(
		json_joined(head_json(history, subject),
			    thread_workload_json(history, subject->thread)),
		json_pack("{so so so so so so so so so}", "sentence",
			  sentence ? text_json(sentence) : NULL, "time", rows, "kinds",
			  kinds_json(time.by_kind), "groups", groups_json(history, subject, &time),
			  "median", median_json(subjects, subject, &time), "critical_path_kinds",
			  kinds_json(path.by_kind), "step_count", json_of_count(step_count),
			  "steps", steps, "critical_path", pieces_json(history, &path)));
	critical_path_clear(&path);
	own_time_clear(&time);
	return result;
}
