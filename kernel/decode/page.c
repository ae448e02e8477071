/* The hot path: walks the records of a page and writes each in the shape that its plan names. */
#include "kernel/decode/decoder_state.h"
#include "kernel/decode/print_filter.h"
#include "trace/marker_pid.h"

#define COMMIT_SIZE_MASK ((UINT32_C(1) << 27) - 1)
#define COMMIT_FOLLOWS_LOSS (UINT32_C(1) << 31)
#define DELTA_BITS 27
#define ABSOLUTE_TIME_BITS 59
#define IN_INTERRUPT 0x58 /* of common_flags: a hard or soft interrupt, or an NMI */

/* Between these, the type is the size of an event in 32-bit words. */
enum record_type {
	RECORD_LONG_EVENT = 0,
	RECORD_PADDING = 29,
	RECORD_TIME_EXTEND = 30,
	RECORD_TIME_ABSOLUTE = 31,
};

ALWAYS_INLINE uint8_t *put_numbers(const struct event_plan *plan, const uint8_t *record,
				   uint8_t *out)
{
	const struct copy_step *step = plan->steps.items;

	for (size_t left = plan->steps.count; left > 0; left--, step++) {
		*out = (uint8_t)step->tag;
		out = put_varint(out + 1, step_number(step, record));
	}
	return out;
}

ALWAYS_INLINE void count_event(struct bundle *bundle, uint8_t *end, uint64_t time)
{
	bundle->room -= (size_t)(end - bundle->out);
	bundle->out = end;
	bundle->events++;
	bundle->last_event_ns = time;
}

/* Returns where the fields go. NULL: out of memory. */
static uint8_t *begin_extra(struct decoder *decoder, struct event_plan *extra, struct span record)
{
	struct bundle *bundle = &decoder->bundle;
	bool is_described = extra->described_in == bundle->serial;
	uint8_t *fields =
		bundle_begin_extra(bundle, is_described ? span_of(NULL, 0) : extra->descriptor,
				   extra->room + extra->growth * record.size);

	if (fields)
		extra->described_in = bundle->serial;
	else
		decoder->stats.fields_damaged++;
	return fields;
}

static void write_extra(struct decoder *decoder, struct event_plan *extra, struct span record)
{
	if (extra->only_flags && !(step_number(extra->only_flags, record.data) & IN_INTERRUPT))
		return;

	uint8_t *fields = begin_extra(decoder, extra, record);
	if (fields)
		bundle_end_extra(&decoder->bundle, fields,
				 encode_steps(&decoder->encoder, extra, record, fields));
}

/* As opposed to one that a program wrote. Only where the symbols are at hand for other events. */
static bool is_from_kernel(struct decoder *decoder, const struct event_plan *plan,
			   struct span record)
{
	if (!decoder->addresses.kallsyms || !plan->marker_ip.size ||
	    record.size < plan->marker_ip.offset + plan->marker_ip.size)
		return false;

	const struct kernel_function *function =
		addresses_function(&decoder->addresses, step_number(&plan->marker_ip, record.data));
	return function && function->name && !strstr(function->name, "mark");
}

/* A program in a container writes the pid that it has there, which is another's on the host. */
static uint8_t *put_marker(struct decoder *decoder, const struct event_plan *plan,
			   struct span record, int32_t tid, uint8_t *out)
{
	const struct decoder_options *options = &decoder->options;
	struct span text = step_text(&plan->marker_text, record);
	struct marker_pid written = marker_pid_find(text);
	int32_t pid = written.pid && written.pid != tid && options->host_pid_of
			      ? options->host_pid_of(options->context, decoder, tid, written.pid)
			      : written.pid;
	uint8_t *fields;

	if (pid == written.pid) {
		if (UNLIKELY(is_from_kernel(decoder, plan, record)))
			write_extra(decoder, plan->extra, record);
		return encode_steps(&decoder->encoder, plan, record, out);
	}
	if ((fields = begin_extra(decoder, plan->extra, record)))
		bundle_end_extra(&decoder->bundle, fields,
				 wire_put_number(fields, ENUM_ExtraFtraceFields_WRITTEN_PID,
						 (uint32_t)written.pid));

	uint8_t *body = wire_begin(out, FIELD_PrintFtraceEvent_buf, 1);
	return end_nested(body, marker_pid_replace(text, written, pid, body));
}

static uint8_t *put_by_steps(struct decoder *decoder, const struct event_plan *plan,
			     struct span record, int32_t tid, uint8_t *out)
{
	if (plan->is_marker)
		return put_marker(decoder, plan, record, tid, out);
	if (plan->extra)
		write_extra(decoder, plan->extra, record);
	return encode_steps(&decoder->encoder, plan, record, out);
}

ALWAYS_INLINE void write_event(struct decoder *decoder, struct event_plan *plan,
			       enum plan_shape shape, struct span record, uint64_t time)
{
	struct bundle *bundle = &decoder->bundle;
	int32_t pid = (int32_t)load32(record.data + plan->pid_offset);
	size_t room = plan->room + (shape == SHAPE_STEPS ? plan->growth * record.size : 0);

	if (UNLIKELY(room > bundle->room) && !bundle_make_room(bundle, room))
		return;

	uint8_t *out = bundle->out;
	bundle_prefetch(out);
	if (UNLIKELY(plan->described_in < bundle->serial)) {
		out = mempcpy(out, plan->descriptor.data, plan->descriptor.size);
		plan->described_in = bundle->serial;
	}
	out[0] = WIRE_TAG(FIELD_FtraceEventBundle_event, WIRE_BYTES);
	uint8_t *event = out + 2;
	out = event_header_put(&decoder->header, &decoder->mentions, event, time, pid);
	memcpy(out, &plan->payload_tag, sizeof(plan->payload_tag));
	uint8_t *payload = out + plan->payload_tag_size + 1;
	out = shape == SHAPE_NUMBERS ? put_numbers(plan, record.data, payload)
				     : put_by_steps(decoder, plan, record, pid, payload);
	count_event(bundle, end_nested(event, end_nested(payload, out)), time);
	if (plan->mentions.count)
		mentions_add_record(&decoder->mentions, &plan->mentions, record, pid, time);
}

/* False: the stack belongs to no scheduling event. */
static bool write_sched_stack(struct decoder *decoder, const struct event_plan *plan,
			      struct span record, uint64_t time)
{
	struct bundle *bundle = &decoder->bundle;
	enum awaited_stack awaited = bundle->cpu->awaited_stack;
	int32_t tid = (int32_t)load32(record.data + plan->pid_offset);

	if (awaited == AWAITS_NO_STACK || tid != bundle->cpu->awaited_tid)
		return false;
	bundle->cpu->awaited_stack = AWAITS_NO_STACK;

	struct sched_stack *stack =
		sched_stacks_find(&decoder->stacks, &decoder->addresses, &plan->stack, record);
	if (!stack)
		return false;
	decoder->stats.sched_stacks++;
	if (EVENT_FRAME_ROOM + SCHED_STACK_ROOM > bundle->room &&
	    !bundle_make_room(bundle, EVENT_FRAME_ROOM + SCHED_STACK_ROOM))
		return true;

	uint8_t *out = bundle->out;
	if (awaited == AWAITS_WAKING_STACK &&
	    decoder->waking_stack_described_in != bundle->serial) {
		out = sched_stack_describe_waking(out);
		decoder->waking_stack_described_in = bundle->serial;
	}
	uint8_t *event = wire_begin(out, FIELD_FtraceEventBundle_event, 1);
	out = event_header_put(&decoder->header, &decoder->mentions, event, time, tid);
	out = awaited == AWAITS_WAKING_STACK ? sched_stack_put_waking(stack, bundle, out)
					     : sched_stack_put_blocked(stack, bundle, tid, out);
	count_event(bundle, end_nested(event, out), time);
	return true;
}

NEVER_INLINE void write_by_steps(struct decoder *decoder, struct event_plan *plan,
				 struct span record, uint64_t time)
{
	if (UNLIKELY(plan->is_sched_stack) && write_sched_stack(decoder, plan, record, time))
		return;
	if (plan->shape == SHAPE_OBSERVED) {
		int32_t pid = (int32_t)load32(record.data + plan->pid_offset);

		mentions_add_record(&decoder->mentions, &plan->mentions, record, pid, time);
	} else if (!plan->is_marker || !decoder->options.print_filter ||
		   print_filter_allows(decoder->options.print_filter,
				       step_text(&plan->marker_text, record))) {
		write_event(decoder, plan, SHAPE_STEPS, record, time);
	}
}

ALWAYS_INLINE void write_compact(struct decoder *decoder, const struct event_plan *plan,
				 enum compact_kind kind, const uint8_t *record, uint64_t time)
{
	struct bundle *bundle = &decoder->bundle;
	struct compact *compact = &bundle->compact;
	const struct sched_fields *at = &plan->sched;

	if (UNLIKELY(compact->events >= COMPACT_MAX_EVENTS))
		bundle_close(bundle);
	if (UNLIKELY(bundle->room < COMPACT_EVENT_ROOM) &&
	    !bundle_make_room(bundle, COMPACT_EVENT_ROOM))
		return;
	bundle->room -= COMPACT_EVENT_ROOM;
	bundle->events++;
	bundle->last_event_ns = time;

	const uint8_t *fields = record + at->task;
	struct recent_task *task = compact_task_slot(compact->tasks, fields);
	if (UNLIKELY(!compact_knows_task(task, fields))) {
		/* No bundle outlasts a batch of mentions, so a task that it knows is in the batch.
		 */
		mentions_add_tid(&decoder->mentions, (int32_t)load32(fields + COMM_SIZE));
		compact_learn_task(compact, task, fields);
	}
	mentions_add_tid(&decoder->mentions, (int32_t)load32(record + plan->pid_offset));
	compact->events++;
	compact_add(compact, kind, &compact->cursors[kind], time, task,
		    step_number(&at->detail, record), record + at->flags);
}

/*
 * The compact form leaves out which thread was running, since the switch before tells. Where it
 * does not, the verbose form keeps the gap visible.
 */
static void write_switch(struct decoder *decoder, struct event_plan *plan, struct span record,
			 uint64_t time)
{
	struct decoder_cpu *cpu = decoder->bundle.cpu;
	int32_t tid = (int32_t)load32(record.data + plan->pid_offset);
	bool follows_gap = cpu->has_switched && tid != cpu->running_tid;

	decoder->stats.switch_gaps += follows_gap && !cpu->switch_follows_loss;
	cpu->has_switched = true;
	cpu->switch_follows_loss = false;
	cpu->running_tid = (int32_t)load32(record.data + plan->sched.task + COMM_SIZE);
	cpu->awaited_stack = stack_after_switch(step_number(&plan->sched.detail, record.data));
	cpu->awaited_tid = tid;
	decoder->stats.threads_blocked |= cpu->awaited_stack == AWAITS_BLOCKED_STACK;
	if (plan->shape == SHAPE_SWITCH && !follows_gap)
		write_compact(decoder, plan, COMPACT_SWITCH, record.data, time);
	else
		write_by_steps(decoder, plan, record, time);
}

/* Only the compact form has the flags, which in an interrupt matter more than who was running. */
static void write_waking(struct decoder *decoder, struct event_plan *plan, struct span record,
			 uint64_t time)
{
	struct decoder_cpu *cpu = decoder->bundle.cpu;
	int32_t tid = (int32_t)load32(record.data + plan->pid_offset);

	cpu->awaited_stack = AWAITS_WAKING_STACK;
	cpu->awaited_tid = tid;
	if (plan->shape == SHAPE_WAKING && (!cpu->has_switched || tid == cpu->running_tid ||
					    record.data[plan->sched.flags] & IN_INTERRUPT))
		write_compact(decoder, plan, COMPACT_WAKING, record.data, time);
	else
		write_by_steps(decoder, plan, record, time);
}

NEVER_INLINE struct event_plan *find_plan(struct decoder *decoder, uint16_t id)
{
	uint8_t *sought = &decoder->sought_ids[id / 8];
	struct error unused; /* without the compact form, events are written verbosely */

	if (!decoder->options.find_format || *sought >> id % 8 & 1)
		return NULL;
	*sought |= 1 << id % 8;
	bundle_close(&decoder->bundle); /* its room was measured for the events known so far */
	decoder->options.find_format(decoder->options.context, decoder, id);
	decoder_ready(decoder, &unused);
	return id < decoder->plan_count ? decoder->plans[id] : NULL;
}

NEVER_INLINE void write_short(struct decoder *decoder, struct event_plan *plan, struct span record,
			      uint64_t time)
{
	decoder->stats.records_short++;
	if (record.size >= plan->pid_offset + 4)
		write_by_steps(decoder, plan, record, time);
}

/* Returns the shape of its plan. */
ALWAYS_INLINE enum plan_shape decode_record(struct decoder *decoder, struct span record,
					    uint64_t time)
{
	uint16_t id = load16(record.data);
	struct event_plan *plan = LIKELY(id < decoder->plan_count) ? decoder->plans[id] : NULL;

	if (UNLIKELY(!plan) && !(plan = find_plan(decoder, id)))
		decoder->stats.records_unknown++;
	else if (UNLIKELY(record.size < plan->fixed_size))
		write_short(decoder, plan, record, time);
	else if (plan->compact_shape == SHAPE_SWITCH)
		write_switch(decoder, plan, record, time);
	else if (plan->compact_shape == SHAPE_WAKING)
		write_waking(decoder, plan, record, time);
	else if (plan->shape == SHAPE_NUMBERS || plan->shape == SHAPE_SYSCALL)
		write_event(decoder, plan, SHAPE_NUMBERS, record, time);
	else
		write_by_steps(decoder, plan, record, time);
	return plan ? plan->shape : SHAPE_OBSERVED;
}

/* A record that is no short event, and the time after it. */
struct rare_record {
	size_t size; /* 0: it is damaged */
	uint64_t time;
	struct span event; /* may be empty */
};

static struct rare_record read_rare_record(struct span rest, uint64_t time, uint64_t offset_ns)
{
	enum record_type type = load32(rest.data) & 31;
	uint32_t delta = load32(rest.data) >> 5;
	uint32_t word = load32(rest.data + 4);
	uint64_t wide = ((uint64_t)word << DELTA_BITS) + delta;

	/* Both leave the rest of the page empty; some Android kernels zero it. */
	if (delta == 0 && (type == RECORD_PADDING || (type == RECORD_LONG_EVENT && word == 0)))
		return (struct rare_record){ rest.size, time };
	if (rest.size < 8)
		return (struct rare_record){ 0 };
	if (type == RECORD_TIME_EXTEND)
		return (struct rare_record){ 8, time + wide };
	if (type == RECORD_TIME_ABSOLUTE)
		return (struct rare_record){ 8, ((time - offset_ns) >>
							 ABSOLUTE_TIME_BITS << ABSOLUTE_TIME_BITS |
						 wide) + offset_ns };
	if (word < (type == RECORD_PADDING ? 4 : 8) || word > rest.size - 4)
		return (struct rare_record){ 0 };
	return (struct rare_record){ 4 + (size_t)word, time + delta,
				     span_of(rest.data + 8,
					     type == RECORD_PADDING ? 0 : word - 4) };
}

/* Takes the records at `at` that are like one of this shape. Returns where they end. */
ALWAYS_INLINE const uint8_t *decode_run(struct decoder *decoder, enum plan_shape shape,
					const uint8_t *at, const uint8_t *end, uint64_t *time)
{
	uint64_t run_time = *time; /* so that `time` can stay in a register */

	at = shape == SHAPE_SYSCALL ? syscall_run_decode(decoder, at, end, &run_time)
				    : sched_run_decode(decoder, at, end, &run_time);
	*time = run_time;
	return at;
}

/* False: a record is damaged, and there is no telling where the next one begins. */
static bool decode_records(struct decoder *decoder, struct span records, uint64_t time,
			   uint64_t *last_event_ns)
{
	const uint8_t *at = records.data;
	const uint8_t *end = at + records.size;

	/* A run of scheduling events mostly goes on from the page before. */
	if (decoder->bundle.compact.events)
		at = decode_run(decoder, SHAPE_SWITCH, at, end, &time);
	if (at > records.data)
		*last_event_ns = time;
	while (at < end) {
		uint32_t header = load32(at);
		uint32_t type = header & 31;
		struct span event = span_of(at + 4, 4 * (size_t)type);

		if (LIKELY(type - 1 < RECORD_PADDING - 1)) {
			time += header >> 5;
			if (UNLIKELY(4 + event.size > (size_t)(end - at)))
				return false;
			at += 4 + event.size;
		} else {
			struct rare_record rare = read_rare_record(span_of(at, (size_t)(end - at)),
								   time, decoder->time_offset_ns);

			if (rare.size == 0)
				return false;
			at += rare.size;
			time = rare.time;
			event = rare.event;
			if (event.size == 0)
				continue;
		}
		decoder->bundle.cpu->records++;

		enum plan_shape shape = decode_record(decoder, event, time);
		if (shape <= SHAPE_SYSCALL)
			at = decode_run(decoder, shape, at, end, &time);
		*last_event_ns = time;
	}
	return true;
}

struct page_summary decoder_page(struct decoder *decoder, const uint8_t *page)
{
	const struct page_layout *layout = &decoder->layout;
	struct bundle *bundle = &decoder->bundle;
	uint32_t commit = load32(page + layout->commit_offset);
	size_t capacity = layout->size - layout->data_offset;
	size_t size = commit & COMMIT_SIZE_MASK;
	struct page_summary summary = { .used = MIN(size, capacity) };

	if (UNLIKELY(commit & COMMIT_FOLLOWS_LOSS)) {
		bundle->cpu->pages_after_loss++;
		bundle_mark_loss(bundle);
	}
	if (size > capacity ||
	    !decode_records(decoder, span_of(page + layout->data_offset, size),
			    load64(page + layout->time_offset) + decoder->time_offset_ns,
			    &summary.last_event_ns)) {
		bundle->cpu->pages_damaged++;
		bundle_mark_loss(bundle);
	}
	return summary;
}
