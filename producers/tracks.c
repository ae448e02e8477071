#include "producers/tracks.h"

#include "protos/config.pb-c.h"
#include "protos/wire.h"

#define TRACK_OVERHEAD 128
#define MOST_ANCESTORS 16
#define MOST_USERS 4

struct track_users {
	struct track_user some[MOST_USERS];
	bool has_more; /* then it counts as used for good */
};

struct described_track {
	struct user_bytes descriptor;
	uint64_t parent;
	bool adds_up;
	struct track_users users;
};

static void forget(struct track_set *tracks, struct described_track *track)
{
	tracks->bytes -= track->descriptor.size + TRACK_OVERHEAD;
	user_bytes_clear(&track->descriptor, tracks->account);
	account_remove(tracks->account, &tracks->by_uuid, track);
}

static struct described_track *find(const struct track_set *tracks, uint64_t uuid)
{
	return map_find(&tracks->by_uuid, &uuid, sizeof(uuid));
}

static bool is_current(const struct track_set *tracks, struct track_user user)
{
	return user.sequence_id && tracks->is_current(tracks, user);
}

static void add_user(const struct track_set *tracks, struct track_users *users)
{
	struct track_user *place = NULL;

	for (size_t i = 0; !place && i < MOST_USERS; i++)
		if (users->some[i].sequence_id == tracks->user.sequence_id)
			place = &users->some[i];
	for (size_t i = 0; !place && !users->has_more && i < MOST_USERS; i++)
		if (!is_current(tracks, users->some[i]))
			place = &users->some[i];
	if (place)
		*place = tracks->user;
	else
		users->has_more = true;
}

bool track_adds_up(struct span descriptor)
{
	struct span counter = wire_find(descriptor, FIELD_TrackDescriptor_counter).bytes;

	/* Of the built-in counters, such as thread time, only differences are ever shown. */
	return wire_find(counter, FIELD_CounterDescriptor_is_incremental).value &&
	       !wire_find(counter, FIELD_CounterDescriptor_type).value;
}

bool tracks_put(struct track_set *tracks, struct span descriptor)
{
	uint64_t uuid = wire_find(descriptor, FIELD_TrackDescriptor_uuid).value;
	struct described_track *track = find(tracks, uuid);
	struct track_users users = track ? track->users : (struct track_users){ 0 };

	if (track)
		forget(tracks, track);
	tracks->by_uuid.value_size = sizeof(*track);
	track = account_put(tracks->account, &tracks->by_uuid, &uuid, sizeof(uuid));
	if (!track)
		return false;

	bool is_kept = user_bytes_append(&track->descriptor, tracks->account, descriptor);
	tracks->bytes += track->descriptor.size + TRACK_OVERHEAD;
	if (!is_kept) {
		forget(tracks, track);
		return false;
	}
	track->parent = wire_find(descriptor, FIELD_TrackDescriptor_parent_uuid).value;
	track->adds_up = track_adds_up(descriptor);
	track->users = users;
	tracks_use(tracks, uuid);
	return true;
}

bool tracks_use(struct track_set *tracks, uint64_t uuid)
{
	struct described_track *track = find(tracks, uuid);
	bool adds_up = track && track->adds_up;

	for (int i = 0; track && i <= MOST_ANCESTORS; i++) {
		map_touch(&tracks->by_uuid, track);
		add_user(tracks, &track->users);
		track = track->parent ? find(tracks, track->parent) : NULL;
	}
	return adds_up;
}

bool tracks_has(const struct track_set *tracks, uint64_t uuid)
{
	return find(tracks, uuid);
}

void tracks_forget_unused(struct track_set *tracks, size_t bytes)
{
	MAP_FOR_EACH(struct described_track, track, &tracks->by_uuid) {
		bool is_used = track->users.has_more;

		if (tracks->bytes <= bytes)
			return;
		for (size_t i = 0; !is_used && i < MOST_USERS; i++)
			is_used = is_current(tracks, track->users.some[i]);
		if (!is_used)
			forget(tracks, track);
	}
}

void tracks_trim(struct track_set *tracks, size_t bytes)
{
	while (tracks->bytes > bytes)
		forget(tracks, map_first(&tracks->by_uuid));
}

void tracks_write(const struct track_set *tracks, struct sequence *sequence, uint64_t time_ns)
{
	MAP_FOR_EACH(struct described_track, track, &tracks->by_uuid) {
		const struct user_bytes *descriptor = &track->descriptor;
		uint8_t *out = sequence_reserve(sequence, descriptor->size + 4 * WIRE_MAX_VARINT);

		if (!out)
			return;
		if (time_ns)
			out = wire_put_number(out, FIELD_TracePacket_timestamp_clock_id,
					      BUILTIN_CLOCK__BUILTIN_CLOCK_BOOTTIME);
		out = wire_put_number(out, FIELD_TracePacket_timestamp, time_ns);
		out = wire_put_bytes(out, FIELD_TracePacket_track_descriptor, descriptor->data,
				     descriptor->size);
		sequence_commit(sequence, out, 0);
	}
}
