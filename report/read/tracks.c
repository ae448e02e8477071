#include "report/read/tracks.h"

#include <inttypes.h>
#include <stdio.h>

#include "report/read/message.h"

/* TrackDescriptor.chrome_process and chrome_thread, and their fields. */
enum {
	CHROME_PROCESS = 6,
	CHROME_THREAD = 7
};
enum {
	CHROME_TYPE = 1,
	CHROME_TID_IS_SANDBOXED = 3
};

static const char chromium_types[] = "\n"
#include "protos/chromium_types.inc"
	;

void tracks_init(struct track_table *tracks, struct name_pool *names)
{
	*tracks = (struct track_table){ names, MAP_OF(struct track), MAP_OF(int32_t),
					MAP_OF(struct track *) };
}

void tracks_clear(struct track_table *tracks)
{
	map_clear(&tracks->by_key, NULL);
	map_clear(&tracks->outer_tids, NULL);
	map_clear(&tracks->latest_by_id, NULL);
}

static struct track *put_track(struct track_table *tracks, struct span key)
{
	return diagnostics_put(tracks->names->diagnostics, &tracks->by_key, key, LIMIT_TRACKS,
			       "tracks");
}

struct track *tracks_of_uuid(struct track_table *tracks, uint64_t uuid)
{
	return put_track(tracks, KEY_OF(uuid));
}

struct track *tracks_of_task(struct track_table *tracks, int32_t pid, int32_t tid)
{
	int32_t key[] = { pid, tid, 0 }; /* longer than any uuid */
	struct track *track = put_track(tracks, KEY_OF(key));

	if (track) {
		track->pid = pid;
		track->tid = tid;
	}
	return track;
}

static void name_owner(struct track_table *tracks, struct track *track, struct span name)
{
	if (track && name.size)
		track->owner_name = name_of(tracks->names, name);
}

/* With its privacy filter, Chromium gives a number in place of a name. `kind` is 'p' or 't'. */
static void name_by_type(struct track_table *tracks, struct track *track, char kind, uint64_t type)
{
	char key[32];

	if (!track || track->owner_name || !type)
		return;
	snprintf(key, sizeof(key), "\n%c%" PRIu64 "\t", kind, type);

	const char *row = strstr(chromium_types, key);
	if (row)
		name_owner(tracks, track,
			   span_of(row + strlen(key), strcspn(row + strlen(key), "\n")));
}

struct track *tracks_describe_thread(struct track_table *tracks, struct span descriptor)
{
	struct message thread;

	message_read(&thread, descriptor);
	struct track *track =
		tracks_of_task(tracks, message_int(&thread, FIELD_ThreadDescriptor_pid),
			       message_int(&thread, FIELD_ThreadDescriptor_tid));
	name_owner(tracks, track, message_bytes(&thread, FIELD_ThreadDescriptor_thread_name));
	name_by_type(tracks, track, 't',
		     message_number(&thread, FIELD_ThreadDescriptor_chrome_thread_type));
	return track;
}

static struct span process_name(struct span descriptor)
{
	struct span name = wire_find(descriptor, FIELD_ProcessDescriptor_process_name).bytes;
	struct wire_field field;

	WIRE_FOR_EACH(field, descriptor)
		if (!name.size && field.number == FIELD_ProcessDescriptor_cmdline)
			name = field.bytes;
	return name;
}

void tracks_describe_process(struct track_table *tracks, struct span descriptor)
{
	int32_t pid = (int32_t)wire_find(descriptor, FIELD_ProcessDescriptor_pid).value;
	struct track *track = tracks_of_task(tracks, pid, 0);

	name_owner(tracks, track, process_name(descriptor));
	name_by_type(tracks, track, 'p',
		     wire_find(descriptor, FIELD_ProcessDescriptor_chrome_process_type).value);
}

static void describe_counter(struct track_table *tracks, struct track *track,
			     struct span descriptor)
{
	static const char *const units[] = {
		[ENUM_CounterDescriptor_UNIT_TIME_NS] = "ns",
		[ENUM_CounterDescriptor_UNIT_COUNT] = "count",
		[ENUM_CounterDescriptor_UNIT_SIZE_BYTES] = "bytes",
	};
	struct message counter;

	message_read(&counter, descriptor);
	uint64_t unit = message_number(&counter, FIELD_CounterDescriptor_unit);
	track->builtin = (uint8_t)message_number(&counter, FIELD_CounterDescriptor_type);
	track->is_incremental = message_number(&counter, FIELD_CounterDescriptor_is_incremental);
	track->multiplier =
		(int64_t)message_number(&counter, FIELD_CounterDescriptor_unit_multiplier);
	track->unit = name_of(tracks->names,
			      unit && unit < ARRAY_SIZE(units)
				      ? span_of_text(units[unit])
				      : message_bytes(&counter, FIELD_CounterDescriptor_unit_name));
	if (!track->name && track->builtin == ENUM_CounterDescriptor_COUNTER_THREAD_TIME_NS)
		track->name = name_format(tracks->names, "thread_time");
	if (!track->name &&
	    track->builtin == ENUM_CounterDescriptor_COUNTER_THREAD_INSTRUCTION_COUNT)
		track->name = name_format(tracks->names, "thread_instruction_count");
}

/* Another uuid for the same ids is another thread or process: a reused id, or another container. */
static void tell_from_namesakes(struct track_table *tracks, struct track *track)
{
	int32_t key[] = { track->pid, track->tid, track->trusted_pid };
	int32_t process_key[] = { track->pid, 0, track->trusted_pid };
	int32_t any_writer[] = { track->pid, track->tid };
	struct diagnostics *diagnostics = tracks->names->diagnostics;
	struct track **own = diagnostics_put(diagnostics, &tracks->latest_by_id, KEY_OF(key),
					     2 * LIMIT_TRACKS, "tracks");
	struct track **latest = diagnostics_put(diagnostics, &tracks->latest_by_id,
						KEY_OF(any_writer), 2 * LIMIT_TRACKS, "tracks");
	struct track **process = map_find(&tracks->latest_by_id, process_key, sizeof(process_key));

	if (!own || !latest)
		return;
	if (track->tid) {
		track->is_separate |= *latest != NULL;
		track->namesake_process = process && *process ? (*process)->namesake_process : NULL;
	} else if (*latest) {
		bool is_same = *own && (!track->owner_name || !(*own)->owner_name ||
					track->owner_name == (*own)->owner_name);

		track->namesake_process = is_same ? (*own)->namesake_process : track;
	}
	*own = *latest = track;
}

static void describe_first_time(struct track_table *tracks, struct track *track,
				const struct message *fields)
{
	uint64_t parent = message_number(fields, FIELD_TrackDescriptor_parent_uuid);
	struct span thread = message_bytes(fields, FIELD_TrackDescriptor_thread);
	struct span process = message_bytes(fields, FIELD_TrackDescriptor_process);

	track->is_described = true;
	track->parent = parent ? tracks_of_uuid(tracks, parent) : NULL;
	track->pid = (int32_t)(thread.size ? wire_find(thread, FIELD_ThreadDescriptor_pid)
					   : wire_find(process, FIELD_ProcessDescriptor_pid))
			     .value;
	track->tid = (int32_t)wire_find(thread, FIELD_ThreadDescriptor_tid).value;
	track->is_separate =
		message_number(fields, FIELD_TrackDescriptor_disallow_merging_with_system_tracks);
	track->has_foreign_tid =
		wire_find(message_bytes(fields, CHROME_THREAD), CHROME_TID_IS_SANDBOXED).value;
	if (message_has(fields, FIELD_TrackDescriptor_counter))
		describe_counter(tracks, track,
				 message_bytes(fields, FIELD_TrackDescriptor_counter));
}

struct track *tracks_describe(struct track_table *tracks, struct span descriptor,
			      int32_t trusted_pid)
{
	static const uint32_t name_fields[] = { FIELD_TrackDescriptor_name,
						FIELD_TrackDescriptor_static_name,
						FIELD_TrackDescriptor_atrace_name };
	struct message fields;

	message_read(&fields, descriptor);
	struct track *track =
		tracks_of_uuid(tracks, message_number(&fields, FIELD_TrackDescriptor_uuid));
	if (!track)
		return NULL;
	for (size_t i = 0; !track->name && i < ARRAY_SIZE(name_fields); i++)
		track->name = name_of(tracks->names, message_bytes(&fields, name_fields[i]));

	bool is_new = !track->is_described;
	if (is_new)
		describe_first_time(tracks, track, &fields);
	if (trusted_pid)
		track->trusted_pid = trusted_pid;
	name_owner(tracks, track,
		   track->tid
			   ? wire_find(message_bytes(&fields, FIELD_TrackDescriptor_thread),
				       FIELD_ThreadDescriptor_thread_name)
				     .bytes
			   : process_name(message_bytes(&fields, FIELD_TrackDescriptor_process)));
	name_by_type(tracks, track, track->tid ? 't' : 'p',
		     wire_find(message_bytes(&fields, track->tid ? CHROME_THREAD : CHROME_PROCESS),
			       CHROME_TYPE)
			     .value);
	if (is_new && track->pid)
		tell_from_namesakes(tracks, track);
	return track;
}

void tracks_add_namespaced(struct track_table *tracks, int32_t pid, int32_t tid, int32_t inner_tid)
{
	int32_t key[] = { pid, inner_tid };
	int32_t *outer = diagnostics_put(tracks->names->diagnostics, &tracks->outer_tids,
					 KEY_OF(key), LIMIT_TRACKS, "threads in pid namespaces");

	if (outer)
		*outer = tid;
}

static int32_t outer_tid(const struct track_table *tracks, int32_t pid, int32_t inner_tid)
{
	int32_t key[] = { pid, inner_tid };
	const int32_t *outer = map_find(&tracks->outer_tids, key, sizeof(key));

	return outer ? *outer : 0;
}

void tracks_outer_ids(const struct track_table *tracks, const struct track *track, int32_t *pid,
		      int32_t *tid)
{
	bool is_inside = track->trusted_pid &&
			 outer_tid(tracks, track->trusted_pid, track->pid) == track->trusted_pid;

	*pid = is_inside ? track->trusted_pid : track->pid;
	*tid = is_inside || track->has_foreign_tid ? outer_tid(tracks, *pid, track->tid)
						   : track->tid;
}
