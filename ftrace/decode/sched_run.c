#include "ftrace/decode/state.h"

#define HEADER_SIZE 4
#define MOST_WORDS 28
#define HEAD_MASK UINT64_C(0xffff0000001f)

struct sched_pattern sched_pattern_of(const struct plan *plan, size_t id)
{
	uint32_t words = (plan->fixed_size + 3) / 4;

	return (struct sched_pattern){ words <= MOST_WORDS ? (uint64_t)id << 32 | words : 0,
				       HEADER_SIZE + 4 * words, plan->pid_offset, plan->sched };
}

struct run {
	const uint8_t *at, *end;
	uint64_t time;
	int64_t running; /* a pid that is among the mentions */
};

ALWAYS_INLINE bool take(struct decoder *decoder, enum compact_kind kind, struct run *run)
{
	const struct sched_pattern *pattern = &decoder->sched_patterns[kind];
	struct compact *compact = &decoder->bundle.compact;
	const uint8_t *record = run->at + HEADER_SIZE;
	uint32_t size = pattern->size;

	if (UNLIKELY(size > (size_t)(run->end - run->at)))
		return false;
	const uint8_t *fields = record + pattern->fields.task;
	const struct recent_task *task = compact_task_slot(compact, fields);
	if (UNLIKELY(!compact_knows_task(compact, task, fields)))
		return false;

	int32_t pid = (int32_t)load32(record + pattern->pid_offset);
	if (UNLIKELY(pid != run->running))
		mentions_add_tid(&decoder->mentions, pid);
	run->running = kind == COMPACT_SWITCH ? (int32_t)load32(fields + COMM_SIZE) : pid;
	run->time += load32(run->at) >> 5;
	run->at += size;
	compact_add(compact, kind, run->time, task, step_number(&pattern->fields.detail, record),
		    record[pattern->fields.flags]);
	return true;
}

const uint8_t *sched_run_decode(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
				uint64_t *time)
{
	struct bundle *bundle = &decoder->bundle;
	const uint64_t switch_head = decoder->sched_patterns[COMPACT_SWITCH].head ?: UINT64_MAX;
	const uint64_t waking_head = decoder->sched_patterns[COMPACT_WAKING].head ?: UINT64_MAX;
	size_t most = MIN(bundle->room / COMPACT_EVENT_ROOM,
			  COMPACT_MAX_EVENTS - MIN(bundle->compact.events, COMPACT_MAX_EVENTS));
	struct run run = { at, end, *time, INT64_MIN };
	size_t count = 0;

	for (; count < most; count++) {
		uint64_t head = load64(run.at) & HEAD_MASK;

		if (head == switch_head
			    ? !take(decoder, COMPACT_SWITCH, &run)
			    : head != waking_head || !take(decoder, COMPACT_WAKING, &run))
			break;
	}
	if (count) {
		bundle->room -= count * COMPACT_EVENT_ROOM;
		bundle->events += count;
		bundle->last_event_ns = *time = run.time;
	}
	return run.at;
}
