#include "report/read/bundle.h"

#include <stdlib.h>

#include "base/units.h"
#include "report/read/clock_map.h"
#include "report/read/message.h"

#define COMPACT(field) FIELD_FtraceEventBundle_CompactSched_##field

struct decoding {
	struct event_list *list;
	struct event_types *types;
	struct trouble *trouble;
	uint16_t cpu;
};

/* The packed arrays that hold one kind of compact event. */
struct columns {
	enum event_kind kind;
	uint32_t event_number;
	uint32_t time, tid, priority, state_or_cpu, comm;
	uint32_t unused; /* 0, or a column that only takes room */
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

static struct event *new_event(struct decoding *in, enum event_kind kind, uint64_t time)
{
	if (UNLIKELY(in->list->events.count >= LIMIT_BUNDLE_EVENTS)) {
		trouble_refuse(in->trouble, EFBIG, "a bundle is past the limit of %s events",
			       units_count(LIMIT_BUNDLE_EVENTS).text);
		return NULL;
	}
	if (UNLIKELY(!ARRAY_RESERVE(&in->list->events, 1))) {
		trouble_check_memory(in->trouble, false);
		return NULL;
	}

	struct event *event = &in->list->events.items[in->list->events.count++];
	*event = (struct event){ .time = time_of_wire(time), .cpu = in->cpu, .kind = kind };
	return event;
}

static void add_event(struct decoding *in, struct span bytes, size_t size)
{
	struct wire_field field;
	struct wire_field payload = { 0 };
	uint64_t time = 0;
	int32_t tid = 0;

	while (wire_take_field(&bytes, &field)) {
		if (field.number == FIELD_FtraceEvent_timestamp)
			time = field.value;
		else if (field.number == FIELD_FtraceEvent_pid)
			tid = (int32_t)field.value;
		else if (field.type == WIRE_BYTES)
			payload = field;
	}
	in->list->is_damaged |= bytes.size > 0;
	if (bytes.size || !payload.number)
		return;

	struct event_type *type = NULL;
	if (in->types && !(type = event_types_of_kernel(in->types, payload.number, payload.bytes)))
		return;

	struct event *event = new_event(in, EVENT_KERNEL, time);
	if (event) {
		event->payload = payload.bytes;
		event->type = type;
		event->tid = tid;
		event->size = (uint32_t)size;
	}
}

static inline bool take_number(struct span *column, uint64_t *value)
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
	size_t bytes = times.size + tids.size + priorities.size + states.size + comms.size +
		       message_bytes(compact, columns->unused).size;
	struct event_type *type =
		in->types ? event_types_of_kernel(in->types, columns->event_number, times) : NULL;
	size_t first = list->events.count;
	uint64_t time = 0;
	uint64_t delta, tid, priority, state, comm;

	if (in->types && !type)
		return;
	while (take_number(&times, &delta) && take_number(&tids, &tid) &&
	       take_number(&priorities, &priority) && take_number(&states, &state) &&
	       take_number(&comms, &comm)) {
		struct event *event = new_event(in, columns->kind, time += delta);

		if (!event)
			return;
		event->type = type;
		event->compact.tid = (int32_t)tid;
		event->compact.priority = (int16_t)priority;
		event->compact.state_or_cpu = (uint16_t)state;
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
			const struct name *comm =
				in->types ? name_of(in->types->names, field.bytes) : NULL;

			trouble_check_memory(in->trouble, ARRAY_PUSH(&in->list->comms, comm));
		}
	}
	/* Of events with the same time, a switch is last: the others are the old thread's. */
	add_compact(in, &compact, &waking_columns);
	add_compact(in, &compact, &switch_columns);
}

/* The note of a loss comes first in the list and in time, and needs an event to stand before. */
static void place_loss(struct event_list *list)
{
	struct event *events = list->events.items;

	events[0].time = LIMIT_TIME - 1;
	for (size_t i = 1; i < list->events.count; i++)
		events[0].time = MIN(events[0].time, events[i].time);
	if (list->events.count == 1)
		list->events.count = 0;
}

void bundle_list_events(struct span bundle, struct event_list *list, struct event_types *types,
			struct trouble *trouble)
{
	struct message header;
	struct wire_field field;

	message_read(&header, bundle);
	list->events.count = 0;
	list->is_damaged = false;

	uint64_t cpu = message_number(&header, FIELD_FtraceEventBundle_cpu);
	struct decoding in = { list, types, trouble, (uint16_t)cpu };
	if (cpu >= LIMIT_CPUS)
		return;

	bool has_loss = message_number(&header, FIELD_FtraceEventBundle_lost_events) &&
			new_event(&in, EVENT_LOST, 0);
	for (size_t before = bundle.size; wire_take_field(&bundle, &field); before = bundle.size)
		if (field.number == FIELD_FtraceEventBundle_event)
			add_event(&in, field.bytes, before - bundle.size);
	list->is_damaged |= bundle.size > 0;
	if (message_has(&header, FIELD_FtraceEventBundle_compact_sched))
		add_compact_sched(&in,
				  message_bytes(&header, FIELD_FtraceEventBundle_compact_sched));
	if (has_loss)
		place_loss(list);
}

void event_list_clear(struct event_list *list)
{
	free(list->events.items);
	free(list->comms.items);
}
