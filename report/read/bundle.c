#include "report/read/bundle.h"

#include <stdlib.h>

#include "base/units.h"

#define BUNDLE(field) FIELD_FtraceEventBundle_##field
#define COMPACT(field) FIELD_FtraceEventBundle_CompactSched_##field

struct decoding {
	struct event_list *list;
	struct event_types *types;
	struct diagnostics *diagnostics;
};

/* The packed arrays that hold one kind of compact event. */
struct columns {
	enum event_kind kind;
	uint32_t event_number;
	uint32_t time, tid, priority, state_or_cpu, comm;
	uint32_t flags; /* 0 if there is no such column; a trace may leave it out */
};

static const struct columns waking_columns = {
	EVENT_COMPACT_WAKING,	    FIELD_FtraceEvent_sched_waking, COMPACT(waking_timestamp),
	COMPACT(waking_pid),	    COMPACT(waking_prio),	    COMPACT(waking_target_cpu),
	COMPACT(waking_comm_index), COMPACT(waking_common_flags),
};
static const struct columns switch_columns = {
	EVENT_COMPACT_SWITCH,
	FIELD_FtraceEvent_sched_switch,
	COMPACT(switch_timestamp),
	COMPACT(switch_next_pid),
	COMPACT(switch_next_prio),
	COMPACT(switch_prev_state),
	COMPACT(switch_next_comm_index),
};

static bool make_room(struct decoding *in)
{
	if (in->list->events.count < LIMIT_BUNDLE_EVENTS)
		return diagnostics_check_memory(in->diagnostics,
						ARRAY_RESERVE(&in->list->events, 1));
	diagnostics_refuse(in->diagnostics, EFBIG, "a bundle is past the limit of %s events",
			   units_count(LIMIT_BUNDLE_EVENTS).text);
	return false;
}

ALWAYS_INLINE struct event *new_event(struct decoding *in, enum event_kind kind, uint64_t time)
{
	struct event_list *list = in->list;

	if (UNLIKELY(list->events.count >= MIN(list->events.capacity, LIMIT_BUNDLE_EVENTS)) &&
	    !make_room(in))
		return NULL;

	struct event *event = &list->events.items[list->events.count++];
	*event = (struct event){ .time = time_of_wire(time), .kind = kind };
	return event;
}

/* Takes the next field only if it is this number. Writers keep to one order, and this is quicker.
 */
ALWAYS_INLINE bool take_expected(struct span *in, uint32_t number, uint64_t *value)
{
	if (UNLIKELY(!in->size || in->data[0] != WIRE_TAG(number, WIRE_VARINT)))
		return false;

	struct span rest = span_of(in->data + 1, in->size - 1);
	if (UNLIKELY(!wire_take_varint(&rest, value)))
		return false;
	*in = rest;
	return true;
}

static uint8_t context_of_flags(uint64_t flags)
{
	enum {
		HARDIRQ = 0x08,
		SOFTIRQ = 0x10,
		NMI = 0x40
	};

	if (flags & (NMI | HARDIRQ))
		return flags & NMI ? CONTEXT_NMI : CONTEXT_HARDIRQ;
	return flags & SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
}

static void add_event(struct decoding *in, struct span bytes, size_t size)
{
	struct wire_field field;
	struct wire_field payload = { 0 };
	uint64_t time = 0;
	uint64_t tid = 0;
	uint8_t context = CONTEXT_UNKNOWN;

	take_expected(&bytes, FIELD_FtraceEvent_timestamp, &time);
	take_expected(&bytes, FIELD_FtraceEvent_pid, &tid);
	while (wire_take_field(&bytes, &field)) {
		if (field.number == FIELD_FtraceEvent_timestamp)
			time = field.value;
		else if (field.number == FIELD_FtraceEvent_pid)
			tid = field.value;
		else if (field.number == FIELD_FtraceEvent_common_flags)
			context = context_of_flags(field.value);
		else if (field.type == WIRE_BYTES)
			payload = field;
	}
	in->list->is_damaged |= bytes.size > 0;
	if (bytes.size || !payload.number)
		return;

	struct event_type *type = event_types_of_kernel(in->types, payload.number, payload.bytes);
	struct event *event = type ? new_event(in, EVENT_KERNEL, time) : NULL;
	if (event) {
		event->payload = payload.bytes;
		event->type = type;
		event->tid = (int32_t)tid;
		event->context = context;
		event->size = (uint32_t)size;
	}
}

/* For a column whose values mostly take one byte. */
ALWAYS_INLINE bool take_small(struct span *column, uint64_t *value)
{
	if (!column->size || column->data[0] >= 0x80)
		return wire_take_varint(column, value);
	*value = *column->data++;
	column->size--;
	return true;
}

/* Gives each event an equal part of the bytes that they take together. */
static void share_bytes(struct event *events, size_t count, size_t bytes)
{
	uint32_t each = (uint32_t)(bytes / count);
	size_t left_over = bytes % count;

	for (size_t i = 0; i < count; i++)
		events[i].size = each + (i < left_over);
}

static void add_compact(struct decoding *in, const struct message *compact,
			const struct columns *columns)
{
	struct event_list *list = in->list;
	struct span times = message_bytes(compact, columns->time);
	struct span tids = message_bytes(compact, columns->tid);
	struct span priorities = message_bytes(compact, columns->priority);
	struct span states = message_bytes(compact, columns->state_or_cpu);
	struct span comms = message_bytes(compact, columns->comm);
	struct span flags = message_bytes(compact, columns->flags);
	size_t bytes =
		times.size + tids.size + priorities.size + states.size + comms.size + flags.size;
	struct event_type *type = event_types_of_kernel(in->types, columns->event_number, times);
	size_t first = list->events.count;
	uint64_t time = 0;
	uint64_t delta, tid, priority, state, comm, flag_bits;

	if (!type)
		return;
	while (wire_take_varint(&times, &delta)) {
		if (UNLIKELY(!wire_take_varint(&tids, &tid) ||
			     !take_small(&priorities, &priority) || !take_small(&states, &state) ||
			     !take_small(&comms, &comm))) {
			list->is_damaged = true;
			break;
		}

		struct event *event = new_event(in, columns->kind, time += delta);

		if (!event)
			return;
		event->type = type;
		event->compact.tid = (int32_t)tid;
		event->compact.priority = (int16_t)priority;
		event->compact.state_or_cpu = (uint16_t)state;
		if (flags.size && take_small(&flags, &flag_bits))
			event->context = context_of_flags(flag_bits);
		if (LIKELY(comm < list->comms.count))
			event->compact.comm = list->comms.items[comm];
		else
			list->is_damaged = true;
	}
	list->is_damaged |= times.size || tids.size || priorities.size || states.size || comms.size;
	if (list->events.count > first)
		share_bytes(list->events.items + first, list->events.count - first, bytes);
}

static void add_compact_sched(struct decoding *in, struct span bytes)
{
	struct message compact;
	struct wire_field field;

	compact.present = 0;
	in->list->comms.count = 0;
	WIRE_FOR_EACH(field, bytes) {
		if (field.number != COMPACT(intern_table)) {
			message_keep(&compact, &field);
		} else if (in->list->comms.count < LIMIT_BUNDLE_EVENTS) {
			const struct name *comm = name_of(in->types->names, field.bytes);

			diagnostics_check_memory(in->diagnostics,
						 ARRAY_PUSH(&in->list->comms, comm));
		}
	}
	/* Of events with the same time, a switch is last: the others are the old thread's. */
	add_compact(in, &compact, &waking_columns);
	add_compact(in, &compact, &switch_columns);
}

/* The note of a loss comes first in the list and in time, and needs an event to stand before. */
static void add_loss(struct decoding *in)
{
	size_t count = in->list->events.count;
	struct event *added = count ? new_event(in, EVENT_LOST, LIMIT_TIME - 1) : NULL;

	if (!added)
		return;

	struct event *events = in->list->events.items;
	struct event loss = *added;
	for (size_t i = 0; i < count; i++)
		loss.time = MIN(loss.time, events[i].time);
	memmove(events + 1, events, count * sizeof(*events));
	events[0] = loss;
}

void bundle_list_events(struct span bundle, struct event_list *list, struct event_types *types)
{
	struct decoding in = { list, types, types->names->diagnostics };
	struct message header;
	struct wire_field field;

	header.present = 0;
	list->events.count = 0;
	list->is_damaged = false;
	for (size_t before = bundle.size; wire_take_field(&bundle, &field); before = bundle.size) {
		if (field.number == BUNDLE(event))
			add_event(&in, field.bytes, before - bundle.size);
		else
			message_keep(&header, &field);
	}
	list->is_damaged |= bundle.size > 0;
	if (message_has(&header, BUNDLE(compact_sched)))
		add_compact_sched(&in, message_bytes(&header, BUNDLE(compact_sched)));
	if (message_number(&header, BUNDLE(lost_events)))
		add_loss(&in);

	/* The survey has checked it, but the file may have changed since. */
	uint16_t cpu = (uint16_t)MIN(message_number(&header, BUNDLE(cpu)), LIMIT_CPUS - 1);
	for (size_t i = 0; i < list->events.count; i++)
		list->events.items[i].cpu = cpu;
}

ALWAYS_INLINE void include_time(struct period *period, uint64_t time)
{
	period_widen(period, (struct period){ time_of_wire(time), time_of_wire(time) });
}

static void survey_column(struct period *period, struct span deltas)
{
	for (uint64_t time = 0, delta; wire_take_varint(&deltas, &delta);)
		include_time(period, time += delta);
}

ALWAYS_INLINE void survey_event(struct period *period, struct span event)
{
	struct wire_field field = { .number = FIELD_FtraceEvent_timestamp };

	if (!take_expected(&event, field.number, &field.value))
		field = wire_find(event, field.number);
	if (field.number)
		include_time(period, field.value);
}

struct period bundle_survey(struct span bundle, struct message *fields, struct event_types *types)
{
	struct period period = NO_PERIOD;
	struct message compact;
	struct wire_field field;

	fields->present = 0;
	while (wire_take_field(&bundle, &field)) {
		if (field.number == BUNDLE(generic_event_descriptors))
			event_types_describe(types, field.bytes);
		if (field.number != BUNDLE(event)) {
			message_keep(fields, &field);
			continue;
		}
		survey_event(&period, field.bytes);
	}
	message_read(&compact, message_bytes(fields, BUNDLE(compact_sched)));
	survey_column(&period, message_bytes(&compact, switch_columns.time));
	survey_column(&period, message_bytes(&compact, waking_columns.time));
	return period;
}

void event_list_clear(struct event_list *list)
{
	free(list->events.items);
	free(list->comms.items);
}
