#include "report/explain/walk.h"

#include <stdlib.h>

/* A part of a thread's time that is still to be explained. */
struct walk_frame {
	struct thread_history *thread;
	int64_t start, end;
	bool stays_in_thread;
};

struct path_walk {
	struct trace_history *history;
	struct piece_sink *sink;
	/* Chains can be a million threads deep, which no call stack holds. */
	ARRAY(struct walk_frame) frames;
};

static void push(struct path_walk *walk, struct walk_frame frame)
{
	if (frame.end > frame.start)
		diagnostics_check_memory(walk->history->diagnostics,
					 ARRAY_PUSH(&walk->frames, frame));
}

/*
 * A parent that runs children side by side wakes for each of them, but what it needed from the
 * start was the one that ended last. So the path stays in that child across the waits for others.
 */
static int64_t start_of_wait_for_child(struct trace_history *history, const struct stretch *last,
				       int64_t earliest)
{
	const struct process *child = process_of(last->wait->waker->thread);
	int64_t start = last->start;

	/* One that had to be killed was in nobody's way until then. */
	if (!history->has_stacks || child->born_at == NEVER ||
	    child->parent != process_of(last->thread->thread) ||
	    history_of(history, child->first_thread)->was_signalled)
		return start;
	earliest = MAX(earliest, child->born_at);
	for (int64_t end = start; end > earliest;) {
		struct stretch stretch = stretch_before(history, last->thread, earliest, end);
		const struct wait *wait = stretch.wait;

		if (wait && wait->kind == CAUSE_CHILD) {
			if (wait->waker && process_of(wait->waker->thread) != child)
				start = stretch.start;
		} else if (wait && !wait->is_uninterruptible && wait->kind != CAUSE_PIPE &&
			   wait->kind != CAUSE_TIMER) {
			break;
		}
		end = stretch.start;
	}
	return start;
}

/* Kernel workers serve everybody, so the path leaves them where their item was queued. */
static void follow_waker(struct path_walk *walk, const struct stretch *stretch, int64_t start)
{
	struct thread_history *waker = stretch->wait->waker;
	const struct work *work = history_work_at(walk->history, waker, stretch->whole_end);

	if (work && work->queued_at > start) {
		int64_t queued_at = MIN(work->queued_at, stretch->end);
		bool has_queuer = work->queuer && work->queuer != stretch->thread;

		push(walk, (struct walk_frame){ has_queuer ? work->queuer : stretch->thread, start,
						queued_at, !has_queuer });
		start = queued_at;
	}
	push(walk, (struct walk_frame){ waker, start, stretch->end });
}

static void take_frame(struct path_walk *walk, struct walk_frame frame)
{
	struct trace_history *history = walk->history;
	struct stretch stretch = stretch_before(history, frame.thread, frame.start, frame.end);
	/* Only a damaged trace leads back to a thread with no time passing. */
	bool may_leave = !frame.stays_in_thread && frame.thread->visit != history->visits;
	bool follows_waker = may_leave && stretch.wait && stretch.wait->waker;

	frame.thread->visit = history->visits;
	frame.end = follows_waker && stretch.wait->kind == CAUSE_CHILD
			    ? start_of_wait_for_child(history, &stretch, frame.start)
			    : stretch.start;
	push(walk, frame);
	if (follows_waker) {
		follow_waker(walk, &stretch, frame.end);
	} else if (may_leave && stretch.is_before_birth) {
		push(walk,
		     (struct walk_frame){ frame.thread->creator, stretch.start, stretch.end });
	} else {
		stretch_divide(history, &stretch, walk->sink);
		history->visits++;
	}
}

void walk_critical_path(struct trace_history *history, struct thread_history *thread,
			struct period period, struct piece_sink *sink)
{
	struct path_walk walk = { history, sink };

	history->visits++;
	push(&walk, (struct walk_frame){ thread, period.first, period.last });
	while (walk.frames.count && !history->diagnostics->failure.code)
		take_frame(&walk, walk.frames.items[--walk.frames.count]);
	free(walk.frames.items);
}
