#include "report/read/sequence.h"

#include <stdlib.h>

#include "base/clock.h"

enum {
	SEQ_STATE_CLEARED = 1
};
#define CLOCK_FIRST_GLOBAL 128
#define MOST_PRIVATE_CLOCKS 16

struct running_sum {
	double real;
	int64_t whole;
	bool is_real;
};

void sequences_init(struct sequences *sequences, struct name_pool *names)
{
	*sequences = (struct sequences){ .names = names, .by_id = MAP_OF(struct sequence_state) };
}

static void forget_interned(struct sequence_state *sequence)
{
	sequence->all->interned_count -=
		map_count(&sequence->interned) + map_count(&sequence->counters);
	map_clear(&sequence->interned, NULL);
	map_clear(&sequence->counters, NULL);
	map_clear(&sequence->stack_parts, NULL);
	free(sequence->symbols.items);
	memset(&sequence->symbols, 0, sizeof(sequence->symbols));
	sequence->has_references = false;
}

static void release_sequence(void *value)
{
	struct sequence_state *sequence = value;

	forget_interned(sequence);
	free(sequence->clocks.items);
}

void sequences_clear(struct sequences *sequences)
{
	map_clear(&sequences->by_id, release_sequence);
}

static void note_gap(struct sequence_state *sequence)
{
	forget_interned(sequence);
	sequence->is_valid = false;
	sequence->has_gap = true;
	sequence->defaults.are_stale = true;
	for (size_t i = 0; i < sequence->clocks.count; i++)
		sequence->clocks.items[i].is_stale = sequence->clocks.items[i].is_incremental;
}

static void note_clear(struct sequence_state *sequence)
{
	forget_interned(sequence);
	sequence->is_valid = true;
	sequence->has_gap = false;
	sequence->defaults = (struct packet_defaults){ 0 };
}

void sequence_skip(struct sequence_state *sequence)
{
	sequence->all->skipped++;
	sequence->has_references = false;
	if (!sequence->is_valid)
		note_gap(sequence);
}

static void set_defaults(struct packet_defaults *defaults, struct span bytes)
{
	struct span of_events =
		wire_find(bytes, FIELD_TracePacketDefaults_track_event_defaults).bytes;

	*defaults = (struct packet_defaults){
		.clock = (uint32_t)wire_find(bytes, FIELD_TracePacketDefaults_timestamp_clock_id)
				 .value,
		.track = wire_find(of_events, FIELD_TrackEventDefaults_track_uuid).value,
	};
	repeated_numbers(of_events, FIELD_TrackEventDefaults_extra_counter_track_uuids, WIRE_VARINT,
			 defaults->extra_tracks[EXTRA_INTEGERS], MOST_EXTRA_COUNTERS);
	repeated_numbers(of_events, FIELD_TrackEventDefaults_extra_double_counter_track_uuids,
			 WIRE_VARINT, defaults->extra_tracks[EXTRA_REALS], MOST_EXTRA_COUNTERS);
}

static void *put_state(struct sequences *all, struct map *map, struct span key)
{
	void *value = map_find(map, key.data, key.size);

	if (value || !diagnostics_has_room(all->names->diagnostics, all->interned_count,
					   LIMIT_INTERNED, "interned names"))
		return value;
	value = map_put(map, key.data, key.size, NULL);
	all->interned_count += diagnostics_check_memory(all->names->diagnostics, value);
	return value;
}

static bool is_wanted(const struct sequence_state *sequence, uint32_t kind)
{
	if (kind == FIELD_InternedData_event_categories || kind == FIELD_InternedData_event_names)
		return true;
	if (kind == FIELD_InternedData_kernel_symbols)
		return sequence->symbols.count < LIMIT_SYMBOLS;
	return sequence->all->wants_details &&
	       (kind == FIELD_InternedData_debug_annotation_names ||
		kind == FIELD_InternedData_debug_annotation_string_values);
}

static void intern(struct sequence_state *sequence, const struct wire_field *entry)
{
	struct name_pool *names = sequence->all->names;
	uint64_t key[] = { entry->number, wire_find(entry->bytes, FIELD_InternedString_iid).value };
	const struct name **name =
		is_wanted(sequence, entry->number)
			? put_state(sequence->all, &sequence->interned, KEY_OF(key))
			: NULL;

	if (!name || *name)
		return;
	*name = name_of(names, wire_find(entry->bytes, FIELD_InternedString_str).bytes);
	if (*name && entry->number == FIELD_InternedData_kernel_symbols)
		diagnostics_check_memory(
			names->diagnostics,
			ARRAY_PUSH(&sequence->symbols, (struct kernel_symbol){ key[1], *name }));
}

struct sequence_state *sequences_enter(struct sequences *sequences, const struct message *packet)
{
	uint32_t id =
		(uint32_t)message_number(packet, FIELD_TracePacket_trusted_packet_sequence_id);
	struct sequence_state *sequence =
		diagnostics_put(sequences->names->diagnostics, &sequences->by_id, KEY_OF(id),
				LIMIT_SEQUENCES, "sequences");
	struct wire_field data;
	struct wire_field entry;

	if (!sequence)
		return NULL;
	if (!sequence->was_seen)
		*sequence = (struct sequence_state){ .all = sequences,
						     .interned = MAP_OF(const struct name *),
						     .counters = MAP_OF(struct running_sum) };
	if (message_number(packet, FIELD_TracePacket_previous_packet_dropped)) {
		sequences->gaps += sequence->was_seen;
		note_gap(sequence);
	}
	sequence->was_seen = true;
	if (message_number(packet, FIELD_TracePacket_sequence_flags) & SEQ_STATE_CLEARED ||
	    message_number(packet, FIELD_TracePacket_incremental_state_cleared))
		note_clear(sequence);
	if (message_has(packet, FIELD_TracePacket_trace_packet_defaults))
		set_defaults(&sequence->defaults,
			     message_bytes(packet, FIELD_TracePacket_trace_packet_defaults));
	if (sequence->is_valid && message_has(packet, FIELD_TracePacket_interned_data))
		WIRE_FOR_EACH(data, packet->whole)
			if (data.number == FIELD_TracePacket_interned_data)
				WIRE_FOR_EACH(entry, data.bytes)
					intern(sequence, &entry);
	return sequence;
}

static struct private_clock *find_clock(const struct sequence_state *sequence, uint32_t id)
{
	for (size_t i = 0; i < sequence->clocks.count; i++)
		if (sequence->clocks.items[i].id == id)
			return &sequence->clocks.items[i];
	return NULL;
}

static bool is_private(uint32_t clock)
{
	return clock >= CLOCK_FIRST_PRIVATE && clock < CLOCK_FIRST_GLOBAL;
}

static void keep_clock(struct sequence_state *sequence, struct private_clock clock)
{
	struct private_clock *old = find_clock(sequence, clock.id);

	if (old)
		*old = clock;
	else if (sequence->clocks.count < MOST_PRIVATE_CLOCKS)
		diagnostics_check_memory(sequence->all->names->diagnostics,
					 ARRAY_PUSH(&sequence->clocks, clock));
}

static struct private_clock read_clock(struct span bytes)
{
	struct message clock;

	message_read(&clock, bytes);
	uint64_t time = message_number(&clock, FIELD_ClockSnapshot_Clock_timestamp);
	return (struct private_clock){
		.id = (uint32_t)message_number(&clock, FIELD_ClockSnapshot_Clock_clock_id),
		.is_incremental = message_number(&clock, FIELD_ClockSnapshot_Clock_is_incremental),
		.unit_ns = MAX(message_number(&clock, FIELD_ClockSnapshot_Clock_unit_multiplier_ns),
			       1),
		.at_snapshot = time,
		.latest = time,
	};
}

void sequence_add_snapshot(struct sequence_state *sequence, struct span snapshot,
			   struct clock_map *clocks)
{
	struct clock_time shared[LIMIT_CLOCKS];
	struct private_clock own[MOST_PRIVATE_CLOCKS];
	size_t shared_count = 0;
	size_t own_count = 0;
	struct wire_field field;

	WIRE_FOR_EACH(field, snapshot) {
		if (field.number != FIELD_ClockSnapshot_clocks)
			continue;

		struct private_clock clock = read_clock(field.bytes);
		if ((is_private(clock.id) || clock.unit_ns > 1) && own_count < ARRAY_SIZE(own))
			own[own_count++] = clock;
		if (!is_private(clock.id) && shared_count < ARRAY_SIZE(shared))
			shared[shared_count++] = (struct clock_time){
				clock.id, time_of_wire(clock.at_snapshot * clock.unit_ns)
			};
	}
	clock_map_add(clocks, shared, shared_count,
		      (uint32_t)wire_find(snapshot, FIELD_ClockSnapshot_primary_trace_clock).value);
	if (!shared_count)
		return;

	struct clock_time anchor = shared[0];
	for (size_t i = 0; i < shared_count; i++)
		if (shared[i].clock == clocks->trace_clock)
			anchor = shared[i];
	for (size_t i = 0; i < own_count; i++) {
		own[i].anchor = anchor;
		keep_clock(sequence, own[i]);
	}
}

bool sequence_take_time(struct sequence_state *sequence, const struct message *packet,
			struct clock_time *time)
{
	uint64_t value = message_number(packet, FIELD_TracePacket_timestamp);
	uint32_t id = (uint32_t)message_number(packet, FIELD_TracePacket_timestamp_clock_id);

	if (!id && sequence->defaults.clock && sequence->defaults.are_stale)
		return false;
	if (!id)
		id = sequence->defaults.clock;

	struct private_clock *clock = find_clock(sequence, id);
	if (!clock) {
		*time = (struct clock_time){ id, time_of_wire(value) };
		return !is_private(id);
	}
	if (clock->is_incremental)
		value = clock->latest += value;
	time->clock = clock->anchor.clock;
	time->time = time_of_wire((uint64_t)clock->anchor.time +
				  (value - clock->at_snapshot) * clock->unit_ns);
	return !clock->is_stale;
}

void sequence_set_thread(struct sequence_state *sequence, struct track *thread,
			 struct span descriptor)
{
	struct message fields;

	message_read(&fields, descriptor);
	sequence->thread = thread;
	sequence->has_references = true;
	sequence->time =
		message_number(&fields, FIELD_ThreadDescriptor_reference_timestamp_us) * NS_PER_US;
	sequence->thread_time =
		message_number(&fields, FIELD_ThreadDescriptor_reference_thread_time_us) *
		NS_PER_US;
	sequence->instructions =
		message_number(&fields, FIELD_ThreadDescriptor_reference_thread_instruction_count);
}

bool sequence_find_name(const struct sequence_state *sequence, uint32_t kind, uint64_t id,
			const struct name **name)
{
	uint64_t key[] = { kind, id };
	const struct name *const *found = map_find(&sequence->interned, key, sizeof(key));

	*name = found ? *found : NULL;
	return found;
}

bool sequence_add_to_counter(struct sequence_state *sequence, struct mark *counter)
{
	struct running_sum *sum = sequence->has_gap ? NULL
						    : put_state(sequence->all, &sequence->counters,
								KEY_OF(counter->track));

	if (!sum)
		return false;
	sum->is_real |= !counter->is_whole ||
			__builtin_add_overflow(sum->whole, counter->whole_value, &sum->whole);
	counter->value = sum->real += counter->value;
	counter->is_whole = false;
	if (!sum->is_real)
		mark_set_whole(counter, sum->whole);
	return true;
}
