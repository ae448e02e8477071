#include "report/explain/sentence.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"

/* With a culprit, its name goes between `before` and `after`. */
static const struct phrase {
	const char *alone, *before, *after, *path;
} phrases[CAUSE_KINDS] = {
	[CAUSE_RUNNING] = { "running on a CPU" },
	[CAUSE_CPU_WAIT] = { "waiting for a CPU", "waiting for a CPU that ", " held" },
	[CAUSE_THROTTLED] = { "throttled by a CPU quota", .path = " of cgroup " },
	[CAUSE_INTERRUPT] = { "lost to interrupts" },
	[CAUSE_LOCK] = { "waiting for a lock", "waiting for a lock that ", " released", " on " },
	[CAUSE_PIPE] = { "waiting on a pipe", "waiting on a pipe for ", "" },
	[CAUSE_NETWORK] = { "waiting on a socket", "waiting on a socket for ", "" },
	[CAUSE_CHILD] = { "waiting for child processes", "waiting for its child ", "" },
	[CAUSE_TIMER] = { "asleep on a timer" },
	[CAUSE_DISK] = { "waiting for the disk", .path = " for " },
	[CAUSE_PAGE_FAULT] = { "waiting for page faults", .path = " on " },
	[CAUSE_MEMORY] = { "waiting for memory to be freed" },
	[CAUSE_OTHER] = { "blocked in the kernel", "blocked in the kernel until ", " woke it" },
	[CAUSE_UNKNOWN] = { "for a reason that the trace does not show", "blocked until ",
			    " woke it" },
};

struct sentence {
	FILE *out;
	struct trace_history *history;
};

static void say_thread(const struct sentence *sentence, const struct thread_history *thread,
		       int64_t time)
{
	const struct name *name = history_name_at(sentence->history, thread, time);

	fprintf(sentence->out, "%s %d", name ? name_text(name) : "thread", thread->thread->tid);
}

static enum cause_kind largest_kind(const int64_t *by_kind)
{
	enum cause_kind largest = CAUSE_RUNNING;

	for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
		if (by_kind[kind] > by_kind[largest])
			largest = kind;
	return largest;
}

static void say_kind(const struct sentence *sentence, enum cause_kind kind, const struct name *path)
{
	fputs(phrases[kind].alone, sentence->out);
	if (path && phrases[kind].path)
		fprintf(sentence->out, "%s%s", phrases[kind].path, name_text(path));
}

static void say_row(const struct sentence *sentence, const struct time_row *row)
{
	const struct phrase *phrase = &phrases[row->kind];
	FILE *out = sentence->out;

	if (row->by && phrase->before) {
		if (row->kind == CAUSE_LOCK && row->path)
			fprintf(out, "waiting for a lock on %s that ", name_text(row->path));
		else
			fputs(phrase->before, out);
		say_thread(sentence, row->by, row->parts->longest.last);
		if (row->thread_count > 1)
			fprintf(out, " and %s more like it",
				units_count(row->thread_count - 1).text);
		fputs(phrase->after, out);
	} else {
		say_kind(sentence, row->kind, row->path);
	}
	if (row->detail && (row->kind == CAUSE_OTHER || row->kind == CAUSE_INTERRUPT ||
			    (row->kind == CAUSE_UNKNOWN && !row->by)))
		fprintf(out, " (%s)", row->detail);
}

/* What the culprit was itself held up by, during the longest of the row's waits. */
static void say_what_was_behind(const struct sentence *sentence, const struct subject *subject,
				const struct time_row *row)
{
	struct period wait = row->parts->longest;
	const struct path_total *largest = NULL;
	struct critical_path path;

	critical_path_init(&path, sentence->history, subject->thread, wait);
	for (size_t i = 0; i < path.totals.count; i++)
		if (!largest || path.totals.items[i].ns > largest->ns)
			largest = &path.totals.items[i];
	if (largest && largest->ns < (wait.last - wait.first) / 2) {
		if (largest_kind(path.by_kind) != CAUSE_UNKNOWN) {
			fputs(", whose chain of waits was mostly ", sentence->out);
			say_kind(sentence, largest_kind(path.by_kind), NULL);
		}
	} else if (largest && largest->thread != subject->thread) {
		if (largest->thread != row->by) {
			fputs(", which was waiting for ", sentence->out);
			say_thread(sentence, largest->thread, largest->last);
		}
		if (largest->kind != CAUSE_UNKNOWN) {
			fputs(", which was ", sentence->out);
			say_kind(sentence, largest->kind, largest->path);
		}
	}
	critical_path_clear(&path);
}

static void say_path(const struct sentence *sentence, const struct critical_path *path)
{
	enum cause_kind kind = largest_kind(path->by_kind);

	if (kind == CAUSE_UNKNOWN)
		return;
	fprintf(sentence->out, "; its critical path spent %s ",
		units_time((uint64_t)path->by_kind[kind]).text);
	say_kind(sentence, kind, NULL);
}

static bool leads_elsewhere(const struct time_row *row)
{
	return row->kind != CAUSE_CPU_WAIT && phrases[row->kind].before && row->parts->key.by;
}

static void say_cause(const struct sentence *sentence, const struct subject *subject,
		      const struct own_time *time, const struct critical_path *path)
{
	enum cause_kind kind = largest_kind(time->by_kind);
	const struct time_row *row = time->rows.items;

	while (row->kind != kind)
		row++;

	bool is_most = row->ns > time->by_kind[kind] / 2;
	fprintf(sentence->out, "; %s of it ",
		units_time((uint64_t)(is_most ? row->ns : time->by_kind[kind])).text);
	if (is_most)
		say_row(sentence, row);
	else
		say_kind(sentence, kind, NULL);
	if (!leads_elsewhere(row))
		return;
	if (is_most && row->by && row->by == row->parts->key.by && row->by_ns > row->ns / 2 &&
	    row->count < 10 * row->thread_count)
		say_what_was_behind(sentence, subject, row);
	else
		say_path(sentence, path);
}

char *sentence_make(struct trace_history *history, const struct subject *subject,
		    const struct own_time *time, const struct critical_path *path)
{
	char *text = NULL;
	size_t size;
	struct sentence sentence = { open_memstream(&text, &size), history };
	uint64_t ns = (uint64_t)(subject->period.last - subject->period.first);

	if (!sentence.out)
		return NULL;
	if (subject->type == SUBJECT_THREAD) {
		say_thread(&sentence, subject->thread, subject->period.last);
		fprintf(sentence.out, ", over %s", units_time(ns).text);
	} else {
		fprintf(sentence.out, "%s %s %s", subject->name ? name_text(subject->name) : "it",
			subject->is_unfinished ? "had not ended after" : "took",
			units_time(ns).text);
	}
	if (time->rows.count)
		say_cause(&sentence, subject, time, path);
	if (fclose(sentence.out) == 0)
		return text;
	free(text);
	return NULL;
}
