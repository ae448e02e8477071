#include "producers/state.h"

#include "protos/wire.h"

#define MOST_INTERNED (16 * MIB)
#define LARGEST_MESSAGE (64 * KIB)
#define MOST_COUNTERS 4096
#define FIRST_CUSTOM_CLOCK 64
#define NUMBERS_ROOM 96 /* for the fields of a packet, apart from copied messages */

/* The time deltas of the oldest form of track event, and the references that they start from. */
static const struct {
	uint32_t delta, reference;
} old_times[] = {
	{ FIELD_TrackEvent_timestamp_delta_us, FIELD_ThreadDescriptor_reference_timestamp_us },
	{ FIELD_TrackEvent_thread_time_delta_us, FIELD_ThreadDescriptor_reference_thread_time_us },
	{ FIELD_TrackEvent_thread_instruction_count_delta,
	  FIELD_ThreadDescriptor_reference_thread_instruction_count },
};

struct counter_sum {
	uint64_t track;
	double sum;
};

static bool keep(struct user_bytes *store, struct account *account, struct span message)
{
	return message.size <= LARGEST_MESSAGE && user_bytes_set(store, account, message);
}

static void forget_counters(struct producer_sequence *state, struct account *account)
{
	MAP_FOR_EACH(struct counter_sum, counter, &state->counters)
		account_remove(account, &state->counters, counter);
}

static bool set_defaults(struct producer_sequence *state, struct account *account,
			 struct span defaults)
{
	struct span events =
		wire_find(defaults, FIELD_TracePacketDefaults_track_event_defaults).bytes;

	state->default_clock =
		wire_find(defaults, FIELD_TracePacketDefaults_timestamp_clock_id).value;
	state->default_track = wire_find(events, FIELD_TrackEventDefaults_track_uuid).value;
	return keep(&state->defaults, account, defaults);
}

/* The slot of a clock; an id of 0 finds a free one. */
static struct incremental_clock *find_clock(struct producer_sequence *state, uint32_t id)
{
	for (size_t i = 0; i < STATE_MOST_CLOCKS; i++)
		if (state->clocks[i].id == id)
			return &state->clocks[i];
	return NULL;
}

/* Tells snapshots of different clocks apart. 0 if all its clocks are the machine's own. */
static uint64_t snapshot_kind(struct span snapshot)
{
	struct wire_field clock;
	uint64_t kind = 0;
	bool is_custom = false;

	WIRE_FOR_EACH(clock, snapshot) {
		uint64_t id = wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_clock_id).value;

		kind = kind * 1000003 + id;
		is_custom |= id >= FIRST_CUSTOM_CLOCK;
	}
	return is_custom ? kind : 0;
}

static bool restart_clocks(struct producer_sequence *state, struct span snapshot)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, snapshot) {
		if (!wire_find(field.bytes, FIELD_ClockSnapshot_Clock_is_incremental).value)
			continue;

		uint32_t id = wire_find(field.bytes, FIELD_ClockSnapshot_Clock_clock_id).value;
		struct incremental_clock *clock = find_clock(state, id) ?: find_clock(state, 0);
		if (!clock)
			return false;
		*clock = (struct incremental_clock){ .id = id };
	}
	return true;
}

static bool fold_snapshot(struct producer_sequence *state, struct account *account,
			  struct span snapshot)
{
	struct user_bytes *kept = state->snapshots;
	uint64_t kind = snapshot_kind(snapshot);
	size_t last = STATE_MOST_SNAPSHOTS - 1;
	size_t replaced = last;

	if (!kind)
		return true;
	while (replaced && snapshot_kind(user_bytes_span(&kept[replaced])) != kind)
		replaced--;

	struct user_bytes reused = kept[replaced];
	memmove(&kept[replaced], &kept[replaced + 1], (last - replaced) * sizeof(*kept));
	kept[last] = reused;
	return keep(&kept[last], account, snapshot) && restart_clocks(state, snapshot);
}

static bool add_to_counter(struct producer_sequence *state, struct account *account, uint64_t track,
			   double delta)
{
	struct counter_sum *counter = map_find(&state->counters, &track, sizeof(track));

	state->counters.value_size = sizeof(*counter);
	if (!counter && map_count(&state->counters) < MOST_COUNTERS)
		counter = account_put(account, &state->counters, &track, sizeof(track));
	if (!counter)
		return false;
	counter->track = track;
	counter->sum += delta;
	return true;
}

static bool fold_event(struct producer_sequence *state, struct track_set *tracks, struct span event)
{
	struct event_summary summary = event_summarise(event);
	uint64_t track = summary.has_track ? summary.track : state->default_track;

	for (size_t i = 0; summary.has_old_deltas && i < ARRAY_SIZE(old_times); i++)
		state->old_deltas[i] += wire_find(event, old_times[i].delta).value;
	if (track == state->default_track && summary.value == 0)
		return true;
	return !tracks_use(tracks, track) ||
	       add_to_counter(state, tracks->account, track, summary.value);
}

static bool describe_thread(struct producer_sequence *state, struct account *account,
			    struct span track, struct span old_thread)
{
	if (!state->is_valid)
		return true;
	memset(state->old_deltas, 0, sizeof(state->old_deltas));
	return keep(&state->thread_track, account, track) &&
	       keep(&state->old_thread, account, old_thread);
}

static bool fold_payload(struct producer_sequence *state, struct track_set *tracks,
			 const struct producer_packet *packet)
{
	struct span payload = packet->payload;
	struct span none = { 0 };

	switch (packet->payload_field) {
	case FIELD_TracePacket_track_event:
		return fold_event(state, tracks, payload);
	case FIELD_TracePacket_process_descriptor:
		return keep(&state->old_process, tracks->account, payload);
	case FIELD_TracePacket_thread_descriptor:
		return describe_thread(state, tracks->account, none, payload);
	case FIELD_TracePacket_track_descriptor:
		if (wire_find(payload, FIELD_TrackDescriptor_thread).number &&
		    !describe_thread(state, tracks->account, payload, none))
			return false;
		return !payload.size ||
		       (payload.size <= LARGEST_MESSAGE && tracks_put(tracks, payload));
	default:
		return true;
	}
}

static void fold_time(struct producer_sequence *state, const struct producer_packet *packet)
{
	uint32_t id = packet->clock_id ?: state->default_clock;
	struct incremental_clock *clock = id ? find_clock(state, id) : NULL;

	if (clock)
		clock->elapsed += packet->timestamp;
	if (packet_is_event(packet)) {
		state->last_event_clock = id;
		state->last_event_time = clock ? 0 : packet->timestamp;
	}
}

/* The steps, and where they end early, are those of Perfetto's importer. */
bool state_fold(struct producer_sequence *state, struct track_set *tracks,
		const struct producer_packet *packet)
{
	struct account *account = tracks->account;
	bool is_kept = true;

	if (packet->clears_state || packet->follows_loss) {
		state->is_valid = packet->clears_state;
		user_bytes_clear(&state->interned_data, account);
		forget_counters(state, account);
	}
	if (packet->clears_state || packet->defaults.size)
		is_kept &= set_defaults(state, account, packet->defaults);
	if (packet->interned_data.size && state->is_valid)
		is_kept &=
			state->interned_data.size + packet->interned_data.size <= MOST_INTERNED &&
			user_bytes_append(&state->interned_data, account, packet->interned_data);
	if (packet->payload_field == FIELD_TracePacket_clock_snapshot)
		return fold_snapshot(state, account, packet->payload) && is_kept;
	if (packet->needs_state && !state->is_valid)
		return is_kept;
	if (packet->has_timestamp)
		fold_time(state, packet);
	return fold_payload(state, tracks, packet) && is_kept;
}

static uint8_t *put_stash(uint8_t *out, uint32_t number, const struct user_bytes *message)
{
	return message->size ? wire_put_bytes(out, number, message->data, message->size) : out;
}

static void write_message(struct sequence *sequence, uint32_t number,
			  const struct user_bytes *message)
{
	uint8_t *out =
		message->size ? sequence_reserve(sequence, message->size + NUMBERS_ROOM) : NULL;

	if (out)
		sequence_commit(sequence, put_stash(out, number, message), 0);
}

static void write_incremental_state(const struct producer_sequence *state,
				    struct sequence *sequence)
{
	if (!state->is_valid) {
		write_message(sequence, FIELD_TracePacket_trace_packet_defaults, &state->defaults);
		return;
	}

	uint8_t *out = sequence_reserve(sequence, state->defaults.size + state->interned_data.size +
							  NUMBERS_ROOM);
	if (!out)
		return;
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_STATE_CLEARED);
	out = put_stash(out, FIELD_TracePacket_trace_packet_defaults, &state->defaults);
	out = put_stash(out, FIELD_TracePacket_interned_data, &state->interned_data);
	sequence_commit(sequence, out, 0);
}

/* A packet with nothing but a timestamp moves an incremental clock on. */
static void write_elapsed(const struct incremental_clock *clock, struct sequence *sequence)
{
	uint8_t *out = clock->elapsed ? sequence_reserve(sequence, NUMBERS_ROOM) : NULL;

	if (!out)
		return;
	out = wire_put_number(out, FIELD_TracePacket_timestamp, clock->elapsed);
	out = wire_put_number(out, FIELD_TracePacket_timestamp_clock_id, clock->id);
	sequence_commit(sequence, out, 0);
}

static void write_old_thread(const struct producer_sequence *state, struct sequence *sequence)
{
	struct span thread = user_bytes_span(&state->old_thread);

	if (state->thread_track.size && state->old_deltas[0])
		thread = wire_find(user_bytes_span(&state->thread_track),
				   FIELD_TrackDescriptor_thread)
				 .bytes;

	uint8_t *out = thread.size ? sequence_reserve(sequence, thread.size + NUMBERS_ROOM) : NULL;
	if (!out)
		return;

	uint8_t *body = wire_begin(out, FIELD_TracePacket_thread_descriptor, 3);
	out = mempcpy(body, thread.data, thread.size);
	for (size_t i = 0; i < ARRAY_SIZE(old_times); i++) /* the last of a field counts */
		out = wire_put_number(out, old_times[i].reference,
				      wire_find(thread, old_times[i].reference).value +
					      state->old_deltas[i]);
	wire_end(body, out, 3);
	sequence_commit(sequence, out, 0);
}

/* One sample of the value that the counter had at the sequence's last event. */
static void write_counter(const struct producer_sequence *state, const struct counter_sum *counter,
			  struct sequence *sequence)
{
	uint8_t *out = sequence_reserve(sequence, NUMBERS_ROOM);
	uint64_t bits;

	if (!out)
		return;
	memcpy(&bits, &counter->sum, sizeof(bits));
	out = wire_put_number(out, FIELD_TracePacket_timestamp, state->last_event_time);
	if (state->last_event_clock)
		out = wire_put_number(out, FIELD_TracePacket_timestamp_clock_id,
				      state->last_event_clock);

	uint8_t *event = wire_begin(out, FIELD_TracePacket_track_event, 1);
	out = wire_put_number(event, FIELD_TrackEvent_type, ENUM_TrackEvent_TYPE_COUNTER);
	out = wire_put_number(out, FIELD_TrackEvent_track_uuid, counter->track);
	out = wire_put_fixed64(out, FIELD_TrackEvent_double_counter_value, bits);
	wire_end(event, out, 1);
	sequence_commit(sequence, out, 0);
}

void state_write(const struct producer_sequence *state, const struct track_set *tracks,
		 struct sequence *sequence)
{
	write_incremental_state(state, sequence);
	for (size_t i = 0; i < STATE_MOST_SNAPSHOTS; i++)
		write_message(sequence, FIELD_TracePacket_clock_snapshot, &state->snapshots[i]);
	for (size_t i = 0; i < STATE_MOST_CLOCKS; i++)
		write_elapsed(&state->clocks[i], sequence);
	if (!state->is_valid)
		return;
	write_message(sequence, FIELD_TracePacket_process_descriptor, &state->old_process);
	write_message(sequence, FIELD_TracePacket_track_descriptor, &state->thread_track);
	write_old_thread(state, sequence);
	MAP_FOR_EACH(struct counter_sum, counter, &state->counters)
		if (counter->sum != 0 && tracks_has(tracks, counter->track))
			write_counter(state, counter, sequence);
}

void state_clear(struct producer_sequence *state, struct account *account)
{
	user_bytes_clear(&state->interned_data, account);
	user_bytes_clear(&state->defaults, account);
	for (size_t i = 0; i < STATE_MOST_SNAPSHOTS; i++)
		user_bytes_clear(&state->snapshots[i], account);
	user_bytes_clear(&state->thread_track, account);
	user_bytes_clear(&state->old_process, account);
	user_bytes_clear(&state->old_thread, account);
	forget_counters(state, account);
}
