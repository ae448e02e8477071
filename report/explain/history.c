#include "report/explain/history.h"

#include <stdlib.h>

#include "report/replay/family.h"

bool trace_history_init(struct trace_history *history, struct replay *replay)
{
	struct reader *reader = replay->reader;

	*history = (struct trace_history){
		.replay = replay,
		.diagnostics = &reader->diagnostics,
		.codes = state_codes_of(&reader->facts),
		.known = reader->covered_by_kernel,
		.is_wrapped = reader->complete_from > reader->covered.first ||
			      reader->facts.recorder_counts[RECORDER_OVERWRITTEN],
		.idle = { .thread = &replay->tasks.idle, .wait.stretch = TIMELINE_NONE },
		.cpus = calloc(reader->facts.cpus.count + 1, sizeof(struct cpu_history)),
		.wait_indexes = MAP_OF(uint64_t), /* which keeps the keys aligned */
		.label_indexes = MAP_OF(uint32_t),
	};
	history->known.first =
		MAX(history->known.first, MAX(reader->complete_from, reader->started_at));
	if (!diagnostics_check_memory(history->diagnostics, history->cpus))
		return false;
	history->cpu_count = reader->facts.cpus.count;
	/* Index 0 of each also stands in for what does not fit. */
	history_wait_index(history, &(struct wait){ .kind = CAUSE_UNKNOWN });
	history_label_index(history, NULL);
	return !history->diagnostics->failure.code;
}

static void clear_thread(struct thread_history *thread)
{
	timeline_clear(&thread->stretches);
	if (!thread->extras)
		return;
	timeline_clear(&thread->extras->names);
	timeline_clear(&thread->extras->cpu_paths);
	timeline_clear(&thread->extras->works);
	free(thread->extras);
}

void trace_history_clear(struct trace_history *history)
{
	for (size_t i = 0; i < history->threads.count; i++) {
		if (history->threads.items[i])
			clear_thread(history->threads.items[i]);
		free(history->threads.items[i]);
	}
	clear_thread(&history->idle);
	for (size_t i = 0; i < history->cpu_count; i++)
		timeline_clear(&history->cpus[i].stretches);
	free(history->cpus);
	free(history->threads.items);
	free(history->waits.items);
	free(history->labels.items);
	free(history->works.items);
	free(history->refills.items);
	free(history->losses.items);
	map_clear(&history->wait_indexes, NULL);
	map_clear(&history->label_indexes, NULL);
}

static bool is_interrupt_thread(const struct name *name)
{
	return span_starts_with(name_span(name), "irq/") ||
	       span_starts_with(name_span(name), "ksoftirqd/") ||
	       span_starts_with(name_span(name), "ktimers/");
}

struct thread_history *history_add_thread(struct trace_history *history,
					  const struct thread *thread)
{
	struct thread_history *added = malloc(sizeof(*added));
	bool has_memory = added;

	while (has_memory && history->threads.count <= thread->serial)
		has_memory = ARRAY_PUSH(&history->threads, NULL);
	if (!has_memory) {
		diagnostics_check_memory(history->diagnostics, false);
		free(added);
		return &history->idle;
	}
	*added = (struct thread_history){ .thread = thread,
					  .name = thread->name,
					  .serves_interrupts = is_interrupt_thread(thread->name),
					  .born_at = NEVER,
					  .died_at = NEVER,
					  .early_waking = NEVER,
					  .wait.stretch = TIMELINE_NONE };
	return history->threads.items[thread->serial] = added;
}

struct thread_extras *history_extras(struct trace_history *history, struct thread_history *thread)
{
	if (!thread->extras)
		thread->extras = calloc(1, sizeof(*thread->extras));
	diagnostics_check_memory(history->diagnostics, thread->extras);
	return thread->extras;
}

uint32_t history_wait_index(struct trace_history *history, const struct wait *wait)
{
	uint64_t *index = diagnostics_put(history->diagnostics, &history->wait_indexes,
					  KEY_OF(*wait), LIMIT_KINDS_OF_WAIT, "kinds of wait");

	if (index && map_count(&history->wait_indexes) > history->waits.count &&
	    diagnostics_check_memory(
		    history->diagnostics,
		    ARRAY_PUSH(&history->waits, (const struct wait *)map_key(index).data)))
		*index = history->waits.count - 1;
	return index ? (uint32_t)*index : 0;
}

uint32_t history_label_index(struct trace_history *history, const struct name *label)
{
	uint32_t *index = diagnostics_put(history->diagnostics, &history->label_indexes,
					  KEY_OF(label), LIMIT_INTERNED, "names of threads");

	if (index && map_count(&history->label_indexes) > history->labels.count &&
	    diagnostics_check_memory(history->diagnostics, ARRAY_PUSH(&history->labels, label)))
		*index = (uint32_t)history->labels.count - 1;
	return index ? *index : 0;
}

/* The first value also holds for all earlier time. */
static void change_label(struct trace_history *history, struct timeline *timeline, int64_t time,
			 const struct name *old, const struct name *label)
{
	if (!timeline->count)
		history_add(history, timeline, time, history_label_index(history, old));
	history_add(history, timeline, time, history_label_index(history, label));
}

static const struct name *label_at(const struct trace_history *history, struct timeline *timeline,
				   int64_t time)
{
	uint32_t index = timeline_find(timeline, time + 1);

	return history->labels.items[timeline->changes[index == TIMELINE_NONE ? 0 : index].value];
}

void history_note_name(struct trace_history *history, struct thread_history *thread, int64_t time)
{
	if (thread->name && history_extras(history, thread))
		change_label(history, &thread->extras->names, time, thread->name,
			     thread->thread->name);
	thread->name = thread->thread->name;
	thread->serves_interrupts = is_interrupt_thread(thread->name);
}

void history_note_cgroup(struct trace_history *history, struct thread_history *thread, int64_t time)
{
	const struct cgroup *cgroup = cgroup_of(thread->thread);

	if (thread->cgroup && cgroup && history_extras(history, thread))
		change_label(history, &thread->extras->cpu_paths, time, thread->cgroup->cpu_path,
			     cgroup->cpu_path);
	thread->cgroup = cgroup;
}

void history_add_loss(struct trace_history *history, struct period loss)
{
	while (history->losses.count &&
	       history->losses.items[history->losses.count - 1].last >= loss.first)
		period_widen(&loss, history->losses.items[--history->losses.count]);
	diagnostics_check_memory(history->diagnostics, ARRAY_PUSH(&history->losses, loss));
}

const struct name *history_name_at(const struct trace_history *history,
				   const struct thread_history *thread, int64_t time)
{
	struct timeline *names = thread->extras ? &thread->extras->names : NULL;

	if (!names || !names->count || thread->thread->has_own_name)
		return thread->thread->name;
	return label_at(history, names, time);
}

const struct name *history_cpu_path_at(const struct trace_history *history,
				       const struct thread_history *thread, int64_t time)
{
	const struct cgroup *cgroup = thread->cgroup ?: cgroup_of(thread->thread);

	if (thread->extras && thread->extras->cpu_paths.count)
		return label_at(history, &thread->extras->cpu_paths, time);
	return cgroup ? cgroup->cpu_path : NULL;
}

const struct work *history_work_at(const struct trace_history *history,
				   const struct thread_history *thread, int64_t time)
{
	uint32_t index =
		thread->extras ? timeline_find(&thread->extras->works, time) : TIMELINE_NONE;
	uint32_t number = index == TIMELINE_NONE ? 0 : thread->extras->works.changes[index].value;

	return number ? &history->works.items[number - 1] : NULL;
}

bool history_has_loss(const struct trace_history *history, int64_t start, int64_t end)
{
	size_t low =
		PARTITION_POINT(history->losses.count, i, history->losses.items[i].last <= start);

	return low < history->losses.count && history->losses.items[low].first < end;
}

bool history_is_traced(const struct trace_history *history, const struct thread_history *thread)
{
	return !history->replay->reader->facts.traced_pids.count ||
	       process_of(thread->thread)->families & FAMILY_TRACED;
}
