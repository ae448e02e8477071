#include "report/read/track_event.h"

#include "base/clock.h"
#include "report/read/annotations.h"

#define EVENT(field) FIELD_TrackEvent_##field
#define LEGACY(field) FIELD_TrackEvent_LegacyEvent_##field
#define MOST_CATEGORIES 8

struct track_event_parser {
	struct track_events *events;
	struct sequence_state *sequence;
	struct message event, legacy;
	struct clock_time time;
	struct mark mark;
};

/* False: the value is a delta, and its reference is missing. */
static bool read_reference(struct track_event_parser *in, uint32_t delta, uint32_t absolute,
			   uint64_t unit, uint64_t *reference, uint64_t *value)
{
	if (!message_has(&in->event, delta)) {
		*value = message_number(&in->event, absolute) * unit;
		return true;
	}
	*value = *reference += message_number(&in->event, delta) * unit;
	return in->sequence->has_references;
}

static bool read_clocks(struct track_event_parser *in, const struct clock_time *packet_time)
{
	const struct message *event = &in->event;
	struct sequence_state *sequence = in->sequence;
	uint64_t time;

	if (!read_reference(in, EVENT(timestamp_delta_us), EVENT(timestamp_absolute_us), NS_PER_US,
			    &sequence->time, &time) ||
	    !read_reference(in, EVENT(thread_time_delta_us), EVENT(thread_time_absolute_us),
			    NS_PER_US, &sequence->thread_time, &in->mark.thread_time) ||
	    !read_reference(in, EVENT(thread_instruction_count_delta),
			    EVENT(thread_instruction_count_absolute), 1, &sequence->instructions,
			    &in->mark.instructions))
		return false;
	in->mark.has_thread_time = message_has(event, EVENT(thread_time_delta_us)) ||
				   message_has(event, EVENT(thread_time_absolute_us));
	in->mark.has_instructions = message_has(event, EVENT(thread_instruction_count_delta)) ||
				    message_has(event, EVENT(thread_instruction_count_absolute));
	if (time || message_has(event, EVENT(timestamp_delta_us)))
		in->time = (struct clock_time){ ENUM_BuiltinClock_BUILTIN_CLOCK_MONOTONIC,
						time_of_wire(time) };
	else if (packet_time)
		in->time = *packet_time;
	else
		return false;
	return true;
}

static const struct name *read_category(const struct track_event_parser *in)
{
	struct name_pool *names = in->events->names;
	const struct name *all = NULL;
	uint64_t ids[MOST_CATEGORIES];

	if (message_has(&in->event, EVENT(categories)))
		return name_join(names, in->event.whole, EVENT(categories), ',');
	if (!message_has(&in->event, EVENT(category_iids)))
		return NULL;

	size_t count = repeated_numbers(in->event.whole, EVENT(category_iids), WIRE_VARINT, ids,
					ARRAY_SIZE(ids));
	for (size_t i = 0; i < count; i++) {
		const struct name *one;

		if (sequence_find_name(in->sequence, FIELD_InternedData_event_categories, ids[i],
				       &one))
			all = all ? name_format(names, "%s,%s", name_text(all), name_text(one))
				  : one;
	}
	return all;
}

/* False: the name is interned, and the entry is missing. */
static bool read_name(struct track_event_parser *in)
{
	uint64_t id = message_number(&in->event, EVENT(name_iid));

	if (!id)
		id = message_number(&in->legacy, LEGACY(name_iid));
	if (id)
		return sequence_find_name(in->sequence, FIELD_InternedData_event_names, id,
					  &in->mark.name);
	in->mark.name = name_of(in->events->names, message_bytes(&in->event, EVENT(name)));
	return true;
}

/* False: the track is a default that may have changed. */
static bool read_track(struct track_event_parser *in)
{
	struct track_table *tracks = in->events->tracks;
	const struct sequence_state *sequence = in->sequence;
	bool is_explicit = message_has(&in->event, EVENT(track_uuid));
	uint64_t uuid = is_explicit ? message_number(&in->event, EVENT(track_uuid))
				    : sequence->defaults.track;
	int32_t pid = message_int(&in->legacy, LEGACY(pid_override));
	int32_t tid = message_int(&in->legacy, LEGACY(tid_override));

	if (!uuid && (pid || (tid && sequence->thread)))
		in->mark.track = tracks_of_task(tracks, pid ? pid : sequence->thread->pid, tid);
	else if (!uuid && sequence->thread &&
		 !(is_explicit && message_has(&in->event, EVENT(type))))
		in->mark.track = sequence->thread;
	else
		in->mark.track = tracks_of_uuid(tracks, uuid);
	return is_explicit || !uuid || !sequence->defaults.are_stale;
}

static void read_legacy_id(struct track_event_parser *in, bool is_scoped_by_name)
{
	const struct message *legacy = &in->legacy;
	struct mark *mark = &in->mark;
	struct span scope = message_bytes(legacy, LEGACY(id_scope));

	mark->scope = message_has(legacy, LEGACY(local_id)) ? SCOPE_PROCESS_ID : SCOPE_GLOBAL_ID;
	mark->id = message_number(legacy, LEGACY(unscoped_id)) |
		   message_number(legacy, LEGACY(local_id)) |
		   message_number(legacy, LEGACY(global_id));
	mark->id_scope = is_scoped_by_name ? mark->name : mark->category;
	if (scope.size)
		mark->id_scope =
			name_format(in->events->names, "%s:%.*s", name_text(mark->category),
				    (int)scope.size, scope.data);
}

static void read_legacy_duration(struct track_event_parser *in)
{
	struct mark *mark = &in->mark;

	mark->duration = time_of_wire(message_number(&in->legacy, LEGACY(duration_us)) * NS_PER_US);
	mark->thread_time = message_number(&in->legacy, LEGACY(thread_duration_us)) * NS_PER_US;
	mark->instructions = message_number(&in->legacy, LEGACY(thread_instruction_delta));
}

/* Phases are the letters of Chromium's JSON format. */
static enum mark_kind read_legacy_kind(struct track_event_parser *in)
{
	uint64_t phase = message_number(&in->legacy, LEGACY(phase));

	switch (phase) {
	case 'B':
		return MARK_BEGIN;
	case 'E':
		return MARK_END;
	case 'X':
		read_legacy_duration(in);
		return MARK_COMPLETE;
	case 'i':
	case 'I':
	case 'R':
	case 'n':
	case 'T':
	case 'p':
		return MARK_INSTANT;
	case 'b':
	case 'S':
		read_legacy_id(in, phase == 'S');
		return MARK_BEGIN;
	case 'e':
	case 'F':
		read_legacy_id(in, phase == 'F');
		return MARK_END;
	default:
		return MARK_OTHER;
	}
}

static enum mark_kind read_kind(struct track_event_parser *in)
{
	uint64_t type = message_number(&in->event, EVENT(type));

	if (type == ENUM_TrackEvent_TYPE_COUNTER)
		return MARK_COUNTER;
	if (message_has(&in->legacy, LEGACY(phase)))
		return read_legacy_kind(in);
	if (type == ENUM_TrackEvent_TYPE_SLICE_BEGIN)
		return MARK_BEGIN;
	if (type == ENUM_TrackEvent_TYPE_SLICE_END)
		return MARK_END;
	return type == ENUM_TrackEvent_TYPE_INSTANT ? MARK_INSTANT : MARK_OTHER;
}

/* False: the track, which says how to read the value, or the value before it is missing. */
static bool make_absolute(struct track_event_parser *in, struct mark *counter)
{
	const struct track *track = counter->track;

	if (!track->is_described)
		return false;
	if (track->multiplier > 0) {
		counter->value *= (double)track->multiplier;
		counter->is_whole &= !__builtin_mul_overflow(
			counter->whole_value, track->multiplier, &counter->whole_value);
	}
	return !track->is_incremental || sequence_add_to_counter(in->sequence, counter);
}

static void set_value(struct mark *counter, enum extra_kind kind, uint64_t bits)
{
	if (kind == EXTRA_REALS)
		counter->value = double_of_bits(bits);
	else
		mark_set_whole(counter, (int64_t)bits);
}

static bool read_counter(struct track_event_parser *in)
{
	if (message_has(&in->event, EVENT(counter_value)))
		set_value(&in->mark, EXTRA_INTEGERS,
			  message_number(&in->event, EVENT(counter_value)));
	else
		set_value(&in->mark, EXTRA_REALS,
			  message_number(&in->event, EVENT(double_counter_value)));
	return make_absolute(in, &in->mark);
}

static void add_extra_counter(struct track_event_parser *in, uint64_t uuid, enum extra_kind kind,
			      uint64_t bits)
{
	struct track *track = tracks_of_uuid(in->events->tracks, uuid);
	struct mark mark = { .kind = MARK_COUNTER, .track = track };

	set_value(&mark, kind, bits);
	if (!track || !make_absolute(in, &mark))
		return;

	uint64_t whole =
		mark.value >= 0 && mark.value < (double)LIMIT_TIME ? (uint64_t)mark.value : 0;
	if (track->builtin == ENUM_CounterDescriptor_COUNTER_THREAD_TIME_NS) {
		in->mark.thread_time = whole;
		in->mark.has_thread_time = true;
	} else if (track->builtin == ENUM_CounterDescriptor_COUNTER_THREAD_INSTRUCTION_COUNT) {
		in->mark.instructions = whole;
		in->mark.has_instructions = true;
	} else {
		batches_add_mark(in->events->batches, in->time, &mark, NULL, 0, span_of(NULL, 0));
	}
}

static void read_extra_counters(struct track_event_parser *in, enum extra_kind kind)
{
	bool is_real = kind == EXTRA_REALS;
	uint32_t field = is_real ? EVENT(extra_double_counter_values) : EVENT(extra_counter_values);

	if (!message_has(&in->event, field))
		return;

	uint64_t values[MOST_EXTRA_COUNTERS];
	uint64_t uuids[MOST_EXTRA_COUNTERS] = { 0 };
	size_t count =
		repeated_numbers(in->event.whole, field, is_real ? WIRE_FIXED64 : WIRE_VARINT,
				 values, MOST_EXTRA_COUNTERS);
	if (!repeated_numbers(in->event.whole,
			      is_real ? EVENT(extra_double_counter_track_uuids)
				      : EVENT(extra_counter_track_uuids),
			      WIRE_VARINT, uuids, MOST_EXTRA_COUNTERS) &&
	    !in->sequence->defaults.are_stale)
		memcpy(uuids, in->sequence->defaults.extra_tracks[kind], sizeof(uuids));
	for (size_t i = 0; i < count && uuids[i]; i++)
		add_extra_counter(in, uuids[i], kind, values[i]);
}

static void add_mark(struct track_event_parser *in, size_t packet_size)
{
	struct track_events *events = in->events;
	struct event_type *type =
		event_types_of_name(events->batches->types, events->group, in->mark.category);
	struct annotations arguments;

	arguments.size = 0;
	if (in->sequence->all->wants_details && message_has(&in->event, EVENT(debug_annotations)))
		annotations_flatten(&arguments, in->event.whole, in->sequence);
	batches_add_mark(events->batches, in->time, &in->mark, type, packet_size,
			 span_of(arguments.bytes, arguments.size));
}

void track_events_init(struct track_events *events, struct batches *batches,
		       struct track_table *tracks)
{
	*events = (struct track_events){ batches, tracks, tracks->names,
					 name_format(tracks->names, "track_event") };
}

void track_events_read(struct track_events *events, struct sequence_state *sequence,
		       struct span track_event, const struct clock_time *time, size_t packet_size)
{
	struct track_event_parser in;

	in.events = events;
	in.sequence = sequence;
	memset(&in.mark, 0, sizeof(in.mark));
	message_read(&in.event, track_event);
	message_read(&in.legacy, message_bytes(&in.event, EVENT(legacy_event)));
	if (!read_clocks(&in, time)) {
		sequence_skip(sequence);
		return;
	}

	/* From here on the deltas have been applied, so a skip leaves the next packet readable. */
	bool has_track = read_track(&in);
	if (!in.mark.track)
		return;
	bool has_name = read_name(&in);
	in.mark.category = read_category(&in);
	read_extra_counters(&in, EXTRA_INTEGERS);
	read_extra_counters(&in, EXTRA_REALS);
	in.mark.kind = read_kind(&in);
	if (!has_track || (in.mark.kind == MARK_COUNTER && !read_counter(&in))) {
		sequence->all->skipped++;
		return;
	}
	/* A slice without its name is not shown, but must not leave its end to close another. */
	in.mark.is_hidden = !has_name;
	sequence->all->skipped += !has_name;
	add_mark(&in, packet_size);
}
