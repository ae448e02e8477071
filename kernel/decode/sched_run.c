#include "kernel/decode/decoder_state.h"
#include "kernel/decode/record_head.h"

/* That of 64-bit kernels. With the offsets as constants, an event takes a tenth less time. */
static const struct sched_layout usual_layouts[COMPACT_KINDS] = {
	[COMPACT_SWITCH] = { .size = 68,
			     .pid = 4,
			     .flags = 2,
			     .task = 40,
			     .detail = 32,
			     .detail_size = 8 },
	[COMPACT_WAKING] = { .size = 40,
			     .pid = 4,
			     .flags = 2,
			     .task = 8,
			     .detail = 32,
			     .detail_size = 4 },
};

struct sched_pattern sched_pattern_of(const struct event_plan *plan, size_t id)
{
	const struct copy_step *detail = &plan->sched.detail;
	uint32_t words = (plan->fixed_size + 3) / 4;
	struct sched_pattern pattern = {
		.head = record_head(id, plan->fixed_size),
		.layout = { RECORD_HEADER_SIZE + 4 * words, plan->pid_offset, plan->sched.flags,
			    plan->sched.task, detail->offset, detail->element_size },
	};
	enum compact_kind kind = plan->shape == SHAPE_SWITCH ? COMPACT_SWITCH : COMPACT_WAKING;

	if (plan->fixed_size > RECORD_MOST_SHORT_SIZE || detail->element_size < 4 ||
	    !detail->sign_bit)
		return (struct sched_pattern){ 0 };
	pattern.is_unusual = memcmp(&pattern.layout, &usual_layouts[kind], sizeof(pattern.layout));
	return pattern;
}

struct sched_run {
	const uint8_t *at, *end;
	uint64_t time;
	int32_t running;
	const uint8_t *after_switch;
	/* Copies, which a store into a column does not make the compiler load again. */
	struct recent_task *tasks;
	struct compact_cursor cursors[COMPACT_KINDS];
};

ALWAYS_INLINE bool take(struct decoder *decoder, enum compact_kind kind,
			const struct sched_layout *layout, struct sched_run *run)
{
	struct compact *compact = &decoder->bundle.compact;
	const uint8_t *record = run->at + RECORD_HEADER_SIZE;
	const uint8_t *next = run->at + layout->size;

	if (UNLIKELY(next > run->end))
		return false;
	const uint8_t *fields = record + layout->task;
	const struct recent_task *task = compact_task_slot(run->tasks, fields);
	uint64_t detail = layout->detail_size == 8
				  ? load64(record + layout->detail)
				  : (uint64_t)(int32_t)load32(record + layout->detail);
	if (UNLIKELY(!compact_knows_task(task, fields) ||
		     (int32_t)load32(record + layout->pid) != run->running))
		return false;

	if (kind == COMPACT_SWITCH) {
		run->running = (int32_t)load64(fields + COMM_SIZE);
		run->after_switch = next;
	}
	run->time += record_delta(run->at);
	run->at = next;
	compact_add(compact, kind, &run->cursors[kind], run->time, task, detail,
		    record + layout->flags);
	return true;
}

ALWAYS_INLINE void take_all(struct decoder *decoder, const struct sched_layout *switches,
			    const struct sched_layout *wakings, struct sched_run *run)
{
	const uint64_t switch_head = decoder->sched_patterns[COMPACT_SWITCH].head ?: UINT64_MAX;
	const uint64_t waking_head = decoder->sched_patterns[COMPACT_WAKING].head ?: UINT64_MAX;

	for (;;) {
		uint64_t head = record_head_at(run->at);

		if (head == switch_head
			    ? !take(decoder, COMPACT_SWITCH, switches, run)
			    : head != waking_head || !take(decoder, COMPACT_WAKING, wakings, run))
			return;
	}
}

static void note_last_event(struct decoder_cpu *cpu, const struct sched_layout *switches,
			    const struct sched_run *run)
{
	cpu->running_tid = cpu->awaited_tid = run->running;
	cpu->awaited_stack = AWAITS_WAKING_STACK;
	if (run->after_switch == run->at) {
		const uint8_t *record = run->at - switches->size + RECORD_HEADER_SIZE;

		cpu->awaited_stack = stack_after_switch(record[switches->detail]);
		cpu->awaited_tid = (int32_t)load32(record + switches->pid);
	}
}

/* How much of `size` bytes of records the bundle can take, whatever they hold. */
static size_t span_that_fits(struct bundle *bundle, size_t size)
{
	const size_t least_record = RECORD_HEADER_SIZE + sizeof(struct task_fields);

	/* Or the run would end early, and each one after it sooner. */
	if (bundle->body && bundle->room < size / least_record * COMPACT_EVENT_ROOM)
		bundle_measure_room(bundle);

	size_t most = MIN(bundle->room / COMPACT_EVENT_ROOM,
			  COMPACT_MAX_EVENTS - MIN(bundle->compact.events, COMPACT_MAX_EVENTS));
	return MIN(size, most * least_record);
}

const uint8_t *sched_run_decode(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
				uint64_t *time)
{
	const struct sched_pattern *switches = &decoder->sched_patterns[COMPACT_SWITCH];
	const struct sched_pattern *wakings = &decoder->sched_patterns[COMPACT_WAKING];
	struct bundle *bundle = &decoder->bundle;
	size_t span = span_that_fits(bundle, (size_t)(end - at));
	struct compact_cursor *cursors = bundle->compact.cursors;
	struct sched_run run = { at,
				 at + span,
				 *time,
				 bundle->cpu->running_tid,
				 .tasks = bundle->compact.tasks,
				 .cursors = { cursors[COMPACT_SWITCH], cursors[COMPACT_WAKING] } };

	if (!bundle->cpu->has_switched || bundle->cpu->switch_follows_loss)
		return at;
	mentions_add_tid(&decoder->mentions, run.running);
	if (switches->is_unusual || wakings->is_unusual)
		take_all(decoder, &switches->layout, &wakings->layout, &run);
	else
		take_all(decoder, &usual_layouts[COMPACT_SWITCH], &usual_layouts[COMPACT_WAKING],
			 &run);

	size_t count = (size_t)(run.cursors[COMPACT_SWITCH].row - cursors[COMPACT_SWITCH].row +
				(run.cursors[COMPACT_WAKING].row - cursors[COMPACT_WAKING].row));
	if (count) {
		cursors[COMPACT_SWITCH] = run.cursors[COMPACT_SWITCH];
		cursors[COMPACT_WAKING] = run.cursors[COMPACT_WAKING];
		bundle->compact.events += count;
		bundle->room -= count * COMPACT_EVENT_ROOM;
		bundle->events += count;
		bundle->cpu->records += count;
		bundle->last_event_ns = *time = run.time;
		note_last_event(bundle->cpu, &switches->layout, &run);
	}
	return run.at;
}
