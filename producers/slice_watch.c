#include "producers/slice_watch.h"

#include "base/clock.h"

#define MOST_NAMES 16384
#define FIRST_SEQUENCE_CLOCK 64

enum slice_edge {
	SLICE_BEGIN,
	SLICE_END,
	SLICE_LOSS,
};

struct watched_name {
	const struct duration_rule *rule;
	size_t size;
	char text[DURATION_NAME_SIZE];
};

static void apply(struct duration_queue *queue, const struct queued_edge *edge, struct span name)
{
	struct duration_watch *watch = &CONTAINER_OF(queue, struct slice_watch, queue)->watch;

	if (edge->action == SLICE_BEGIN)
		duration_watch_begin(watch, edge->key, queued_edge_start(edge, name));
	else if (edge->action == SLICE_END)
		duration_watch_end(watch, edge->key, edge->time_ns);
	else
		duration_watch_forget_scope(watch, edge->key.scope);
}

int slice_watch_init(struct slice_watch *watch, const struct source_env *env, struct error *err)
{
	*watch = (struct slice_watch){ .queue.apply = apply };
	if (duration_watch_init(&watch->watch, env, err) < 0)
		return -err->code;
	watch->is_on = duration_watch_has(&watch->watch, DURATION_SLICE);
	return 0;
}

void slice_watch_release(struct slice_watch *watch)
{
	duration_watch_release(&watch->watch);
	duration_queue_release(&watch->queue);
}

void slice_watch_end_writer(struct slice_watch *watch, struct watched_writer *writer)
{
	watch->name_count -= map_count(&writer->names);
	map_clear(&writer->names, NULL);
}

static void learn_names(struct slice_watch *watch, struct watched_writer *writer,
			struct span interned)
{
	struct wire_field entry;

	writer->names.value_size = sizeof(struct watched_name);
	WIRE_FOR_EACH(entry, interned) {
		if (entry.number != FIELD_InternedData_event_names ||
		    watch->name_count >= MOST_NAMES)
			continue;

		uint64_t iid = wire_find(entry.bytes, FIELD_EventName_iid).value;
		struct span text = wire_find(entry.bytes, FIELD_EventName_name).bytes;
		const struct duration_rule *rule =
			duration_watch_rule(&watch->watch, DURATION_SLICE, text);
		bool is_new;
		struct watched_name *name =
			rule && text.size ? map_put(&writer->names, &iid, sizeof(iid), &is_new)
					  : NULL;

		if (!name)
			continue;
		watch->name_count += is_new;
		name->rule = rule;
		name->size = MIN(text.size, sizeof(name->text));
		memcpy(name->text, text.data, name->size);
	}
}

/* 0 for a clock that is not related to boot time here. */
static uint64_t builtin_to_boot(uint64_t clock, uint64_t time_ns)
{
	if (clock == ENUM_BuiltinClock_BUILTIN_CLOCK_MONOTONIC)
		return time_ns + clock_boot_ns() - clock_ns(CLOCK_MONOTONIC);
	return !clock || clock == ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME ? time_ns : 0;
}

static void learn_clocks(struct watched_writer *writer, struct span snapshot)
{
	struct wire_field entry;
	uint64_t boot_ns = 0;
	size_t count = 0;

	WIRE_FOR_EACH(entry, snapshot) {
		uint64_t id = wire_find(entry.bytes, FIELD_ClockSnapshot_Clock_clock_id).value;
		uint64_t value = wire_find(entry.bytes, FIELD_ClockSnapshot_Clock_timestamp).value;
		uint64_t unit_ns =
			wire_find(entry.bytes, FIELD_ClockSnapshot_Clock_unit_multiplier_ns).value
				?: 1;

		if (id < FIRST_SEQUENCE_CLOCK)
			boot_ns = boot_ns ?: builtin_to_boot(id, value * unit_ns);
		else if (count < WATCHED_CLOCKS)
			writer->clocks[count++] = (struct writer_clock){
				(uint32_t)id,
				wire_find(entry.bytes, FIELD_ClockSnapshot_Clock_is_incremental)
					.value,
				unit_ns, value
			};
	}
	for (struct writer_clock *clock = writer->clocks; clock < writer->clocks + count; clock++) {
		clock->to_boot_ns = boot_ns - clock->value * clock->unit_ns;
		clock->id = boot_ns ? clock->id : 0;
	}
}

/* Every packet's time counts towards an incremental clock. 0: it is unknown. */
static uint64_t take_time(struct watched_writer *writer, const struct producer_packet *packet)
{
	uint32_t id = packet->clock_id ?: writer->default_clock;

	if (!packet->has_timestamp)
		return 0;
	for (struct writer_clock *clock = writer->clocks;
	     id && clock < writer->clocks + WATCHED_CLOCKS; clock++) {
		if (clock->id != id)
			continue;
		clock->value = packet->timestamp + (clock->is_incremental ? clock->value : 0);
		return clock->value * clock->unit_ns + clock->to_boot_ns;
	}
	return builtin_to_boot(id, packet->timestamp);
}

/* The tid that a program in a container gives is not the host's. */
static void learn_thread(struct watched_writer *writer, int32_t pid, struct span track)
{
	struct span thread = wire_find(track, FIELD_TrackDescriptor_thread).bytes;
	uint64_t uuid = wire_find(track, FIELD_TrackDescriptor_uuid).value;

	if (uuid != writer->default_track ||
	    (int32_t)wire_find(thread, FIELD_ThreadDescriptor_pid).value != pid)
		return;
	writer->thread_track = uuid;
	writer->tid = (int32_t)wire_find(thread, FIELD_ThreadDescriptor_tid).value;
}

static void add_event(struct slice_watch *watch, const struct watched_writer *writer,
		      struct queued_edge edge, struct span event)
{
	uint64_t track = writer->default_track;
	uint64_t type = 0;
	uint64_t iid = 0;
	struct span name = { 0 };
	struct wire_field field;

	WIRE_FOR_EACH(field, event) {
		if (field.number == FIELD_TrackEvent_type)
			type = field.value;
		else if (field.number == FIELD_TrackEvent_name_iid)
			iid = field.value;
		else if (field.number == FIELD_TrackEvent_name)
			name = field.bytes;
		else if (field.number == FIELD_TrackEvent_track_uuid)
			track = field.value;
	}
	if (type != ENUM_TrackEvent_TYPE_SLICE_BEGIN && type != ENUM_TrackEvent_TYPE_SLICE_END)
		return;
	edge.action = type == ENUM_TrackEvent_TYPE_SLICE_BEGIN ? SLICE_BEGIN : SLICE_END;
	edge.key.id = track ?: edge.key.id;
	edge.tid = track == writer->thread_track ? writer->tid : 0;

	const struct watched_name *known = iid ? map_find(&writer->names, &iid, sizeof(iid)) : NULL;
	if (known) {
		edge.rule = known->rule;
		name = span_of(known->text, known->size);
	} else if (name.size) {
		edge.rule = duration_watch_rule(&watch->watch, DURATION_SLICE, name);
	}
	duration_queue_add(&watch->queue, edge, name);
}

void slice_watch_packet(struct slice_watch *watch, struct watched_writer *writer, int32_t pid,
			const struct sequence *sequence, const struct producer_packet *packet)
{
	struct queued_edge edge = { .action = SLICE_LOSS,
				    .key = { sequence->id, (uint32_t)pid },
				    .pid = pid };

	if (packet->clears_state)
		slice_watch_end_writer(watch, writer);
	if (packet->defaults.size) {
		struct span events =
			wire_find(packet->defaults, FIELD_TracePacketDefaults_track_event_defaults)
				.bytes;

		writer->default_clock =
			(uint32_t)wire_find(packet->defaults,
					    FIELD_TracePacketDefaults_timestamp_clock_id)
				.value;
		writer->default_track =
			wire_find(events, FIELD_TrackEventDefaults_track_uuid).value;
	}
	if (packet->interned_data.size)
		learn_names(watch, writer, packet->interned_data);
	edge.time_ns = take_time(writer, packet);
	if (sequence->follows_loss || (packet->follows_loss && !packet->is_first)) {
		struct queued_edge loss = edge;

		loss.time_ns = edge.time_ns ?: clock_boot_ns();
		duration_queue_add(&watch->queue, loss, span_of(NULL, 0));
	}
	if (packet->payload_field == FIELD_TracePacket_clock_snapshot)
		learn_clocks(writer, packet->payload);
	else if (packet->payload_field == FIELD_TracePacket_track_descriptor)
		learn_thread(writer, pid, packet->payload);
	else if (packet_is_event(packet) && edge.time_ns)
		add_event(watch, writer, edge, packet->payload);
}

void slice_watch_flush_began(struct slice_watch *watch)
{
	watch->flush_began_ns = clock_boot_ns();
}

void slice_watch_flush_ended(struct slice_watch *watch)
{
	duration_queue_advance(&watch->queue, watch->flush_began_ns);
	duration_watch_check(&watch->watch, watch->flush_began_ns);
}
