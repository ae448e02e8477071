#include "report/explain/pieces.h"

#include "base/clock.h"
#include "report/explain/throttling.h"

static const char *const reasons[] = {
	[UNKNOWN_NOT_RECORDED] = "outside the recorded events",
	[UNKNOWN_MISSING_EVENT] = "a scheduling event is missing",
	[UNKNOWN_LOST] = "events were lost",
};
static const char filtered[] = "left out by the pid filter";
static const char no_stack[] = "blocked, with no kernel stack";
static const char no_start[] = "blocked since before the recorded events";
static const char idle_cpu[] = "runnable on an idle CPU: a CPU quota, or the hypervisor";

static struct stretch unknown_stretch(struct stretch stretch, const char *reason)
{
	stretch.state = STRETCH_UNKNOWN;
	stretch.wait = NULL;
	stretch.reason = reason;
	return stretch;
}

struct stretch stretch_before(struct trace_history *history, struct thread_history *thread,
			      int64_t start, int64_t end)
{
	struct stretch stretch = { thread, start, end, start, end };
	struct timeline *timeline = &thread->stretches;

	if (end > history->known.last) {
		stretch.start = MAX(start, history->known.last);
		return unknown_stretch(stretch, reasons[UNKNOWN_NOT_RECORDED]);
	}
	if (UNLIKELY(!history_is_traced(history, thread)))
		return unknown_stretch(stretch, filtered);

	uint32_t index = timeline_find(timeline, end);
	if (index == TIMELINE_NONE) {
		stretch.is_before_birth = thread->creator;
		return unknown_stretch(stretch, reasons[UNKNOWN_NOT_RECORDED]);
	}
	stretch.whole_start = timeline_time(timeline, index);
	stretch.whole_end = MIN(timeline_end(timeline, index), history->known.last);
	stretch.start = MAX(start, stretch.whole_start);
	stretch.state = stretch_state(timeline->changes[index].value);
	stretch.number = stretch_number(timeline->changes[index].value);
	if (stretch.state == STRETCH_UNKNOWN)
		return unknown_stretch(stretch, reasons[stretch.number]);
	/* It may have run on the CPU that lost events, and then waited for something else. */
	if (stretch.state >= STRETCH_RUNNABLE && UNLIKELY(history->losses.count) &&
	    history_has_loss(history, stretch.whole_start, stretch.whole_end))
		return unknown_stretch(stretch, reasons[UNKNOWN_LOST]);
	if (stretch.state == STRETCH_BLOCKED)
		stretch.wait = history->waits.items[stretch.number];
	if (stretch.state == STRETCH_REQUESTING &&
	    stretch_state(timeline->changes[index + 1].value) == STRETCH_BLOCKED)
		stretch.requested =
			history->waits.items[stretch_number(timeline->changes[index + 1].value)];
	return stretch;
}

/* What a CPU did from `start` to `end`. */
struct cpu_stretch {
	int64_t start, end, whole_start, whole_end;
	enum cpu_state state;
	uint32_t number;
};

static struct cpu_stretch cpu_stretch_before(struct trace_history *history, uint32_t cpu,
					     int64_t start, int64_t end)
{
	struct timeline *timeline = cpu < history->cpu_count ? &history->cpus[cpu].stretches : NULL;
	uint32_t index = timeline ? timeline_find(timeline, end) : TIMELINE_NONE;

	if (index == TIMELINE_NONE)
		return (struct cpu_stretch){ start, end, start, end, CPU_UNKNOWN };

	int64_t since = timeline_time(timeline, index);
	uint32_t value = timeline->changes[index].value;
	return (struct cpu_stretch){ MAX(start, since),
				     end,
				     since,
				     timeline_end(timeline, index),
				     stretch_state(value),
				     stretch_number(value) };
}

static const char *interrupt_name(const struct trace_history *history, uint32_t label)
{
	return history->labels.items[label] ? name_text(history->labels.items[label]) : NULL;
}

static void divide_running(struct trace_history *history, const struct stretch *stretch,
			   struct piece_sink *sink)
{
	for (int64_t end = stretch->end; end > stretch->start;) {
		struct cpu_stretch on_cpu =
			cpu_stretch_before(history, stretch->number, stretch->start, end);
		struct time_piece piece = { on_cpu.start, end, CAUSE_RUNNING, stretch->thread };

		if (on_cpu.state == CPU_INTERRUPT) {
			piece.kind = CAUSE_INTERRUPT;
			piece.detail = interrupt_name(history, on_cpu.number);
		} else if (stretch->requested && stretch->requested->kind != CAUSE_UNKNOWN) {
			piece.kind = stretch->requested->kind;
			piece.path = stretch->requested->path;
			piece.detail = name_text(stretch->requested->function);
		} else if (stretch->state == STRETCH_RECLAIMING) {
			piece.kind = CAUSE_MEMORY;
			piece.detail = "reclaim or compaction";
		}
		sink->take(sink, &piece);
		end = on_cpu.start;
	}
}

static void name_holder(struct trace_history *history, const struct stretch *stretch,
			const struct cpu_stretch *on_cpu, struct time_piece *piece)
{
	/* A filter shows the switches of traced threads alone. */
	bool is_filtered = history->replay->reader->facts.traced_pids.count;

	if (on_cpu->state == CPU_THREAD) {
		piece->by = history->threads.items[on_cpu->number];
		if (piece->by == stretch->thread || !history_is_traced(history, piece->by))
			piece->by = NULL;
	} else if (on_cpu->state == CPU_INTERRUPT) {
		piece->kind = CAUSE_INTERRUPT;
		piece->detail = interrupt_name(history, on_cpu->number);
	} else if (is_filtered) {
		return;
	} else if (on_cpu->state == CPU_IDLE) {
		/* A thread takes microseconds to get an idle CPU. */
		if (MIN(on_cpu->whole_end, stretch->whole_end) -
			    MAX(on_cpu->whole_start, stretch->whole_start) >=
		    LEAST_THROTTLED_IDLE_NS) {
			piece->kind = CAUSE_UNKNOWN;
			piece->detail = idle_cpu;
		}
	} else if (on_cpu->number != UNKNOWN_NOT_RECORDED) {
		piece->kind = CAUSE_UNKNOWN;
		piece->detail = reasons[on_cpu->number];
	}
}

/* `cpu` is where to look for the holders. */
static void divide_runnable(struct trace_history *history, const struct stretch *stretch,
			    uint32_t cpu, struct piece_sink *sink)
{
	struct throttled throttled = throttled_within(history, stretch->thread, stretch->number,
						      stretch->whole_start, stretch->whole_end);

	for (int64_t end = stretch->end; end > stretch->start;) {
		struct time_piece piece = { stretch->start, end, CAUSE_CPU_WAIT, stretch->thread };

		/* Its cgroup's other threads may have used up several quotas meanwhile. */
		while (end <= throttled.start && throttled.end > throttled.start)
			throttled = throttled_within(history, stretch->thread, stretch->number,
						     stretch->whole_start, throttled.start);
		if (end > throttled.start && end <= throttled.end) {
			piece.start = MAX(stretch->start, throttled.start);
			piece.kind = CAUSE_THROTTLED;
			piece.path = throttled.cgroup;
			piece.detail = throttled.detail;
		} else {
			struct cpu_stretch on_cpu = cpu_stretch_before(
				history, cpu,
				end > throttled.end ? MAX(stretch->start, throttled.end)
						    : stretch->start,
				end);

			piece.start = on_cpu.start;
			name_holder(history, stretch, &on_cpu, &piece);
		}
		sink->take(sink, &piece);
		end = piece.start;
	}
}

static struct time_piece blocked_piece(const struct trace_history *history,
				       const struct stretch *stretch)
{
	const struct wait *wait = stretch->wait;
	const struct work *work =
		wait->waker ? history_work_at(history, wait->waker, stretch->whole_end) : NULL;
	struct time_piece piece = { stretch->start,  stretch->end, wait->kind,
				    stretch->thread, wait->waker,  .path = wait->path };

	if (wait->kind == CAUSE_UNKNOWN)
		piece.detail = wait->is_start_missing ? no_start : no_stack;
	else if (wait->function)
		piece.detail = name_text(wait->function);
	if (work && work->queuer && work->queuer != stretch->thread) {
		piece.by = work->queuer;
		piece.via = wait->waker;
	}
	return piece;
}

void stretch_divide(struct trace_history *history, const struct stretch *stretch,
		    struct piece_sink *sink)
{
	struct time_piece piece = { stretch->start, stretch->end, CAUSE_UNKNOWN, stretch->thread,
				    .detail = stretch->reason };

	switch (stretch->state) {
	case STRETCH_RUNNING:
	case STRETCH_RECLAIMING:
	case STRETCH_REQUESTING:
		divide_running(history, stretch, sink);
		return;
	case STRETCH_RUNNABLE:
		divide_runnable(history, stretch, stretch->number, sink);
		return;
	case STRETCH_BLOCKED:
		piece = blocked_piece(history, stretch);
		break;
	case STRETCH_UNKNOWN:
		break;
	}
	sink->take(sink, &piece);
}

void stretch_divide_roughly(struct trace_history *history, const struct stretch *stretch,
			    struct piece_sink *sink)
{
	if (stretch->state == STRETCH_RUNNABLE)
		divide_runnable(history, stretch, NO_CPU, sink);
	else
		stretch_divide(history, stretch, sink);
}
