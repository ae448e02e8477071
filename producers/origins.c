#include "producers/origins.h"

#include <stdlib.h>

#include "base/clock.h"

#define MOST_TRACK_BYTES (4 * MIB)
/* So many stay in any case, for programs that describe their few tracks only once. */
#define KEPT_TRACK_BYTES (32 * KIB)
#define INTERNED_WORTH_CLEARING MIB
#define MOST_ENDED_THREADS 32768
#define MANY_ENDED_THREADS 1024 /* for one producer */
#define LEAST_SWEEP 16

static bool is_current(const struct track_set *tracks, struct track_user user)
{
	const struct origin *origin = CONTAINER_OF(tracks, struct origin, tracks);
	const struct producer_thread *thread =
		map_find(&origin->origins->threads, &user.sequence_id, sizeof(user.sequence_id));

	return thread && thread->clears == user.clears;
}

static void use_tracks_as(const struct producer_thread *thread)
{
	thread->origin->tracks.user = (struct track_user){ thread->sequence.id, thread->clears };
}

/* Events on a sequence's default track do not name it. */
static void use_default_tracks(struct origin *origin)
{
	struct producer_thread *thread;

	LIST_FOREACH(thread, &origin->threads, in_origin) {
		use_tracks_as(thread);
		tracks_use(&origin->tracks, thread->state.default_track);
	}
}

static void forget_unused_tracks(struct origin *origin)
{
	if (origin->tracks.bytes <= KEPT_TRACK_BYTES)
		return;
	use_default_tracks(origin);
	tracks_forget_unused(&origin->tracks, KEPT_TRACK_BYTES);
}

static void trim_tracks(struct origin *origin)
{
	forget_unused_tracks(origin);
	if (origin->tracks.bytes <= MOST_TRACK_BYTES / 2)
		return;
	tracks_trim(&origin->tracks, MOST_TRACK_BYTES / 2);
	/* One of them may yet be used again. After a clear, it is described again first. */
	if (origin->ask_for_clear)
		origin->ask_for_clear(origin->context);
}

/* Packets leave in runs of one sequence. */
static struct producer_thread *find_thread(struct origins *origins, uint32_t sequence_id)
{
	if (!origins->last_retired || origins->last_retired->sequence.id != sequence_id)
		origins->last_retired =
			map_find(&origins->threads, &sequence_id, sizeof(sequence_id));
	return origins->last_retired;
}

static void retire(void *context, uint32_t sequence_id, struct span bytes)
{
	struct origins *origins = context;
	struct producer_thread *thread = find_thread(origins, sequence_id);
	struct producer_packet packet;

	if (!thread || !packet_read(&packet, bytes))
		return;

	struct origin *origin = thread->origin;
	thread->clears += packet.clears_state;
	use_tracks_as(thread);
	origins->is_incomplete |= !state_fold(&thread->state, &origin->tracks, &packet);
	if (origin->tracks.bytes > MOST_TRACK_BYTES)
		trim_tracks(origin);
	if (thread->state.interned_data.size < INTERNED_WORTH_CLEARING) {
		thread->has_asked_for_clear = false;
	} else if (!thread->has_asked_for_clear && origin->ask_for_clear) {
		thread->has_asked_for_clear = true;
		origin->ask_for_clear(origin->context);
	}
}

void origins_init(struct origins *origins, struct writer *writer, struct notes *notes)
{
	*origins = (struct origins){
		.writer = writer,
		.notes = notes,
		.threads = MAP_OF(struct producer_thread),
	};
	writer_on_retire(writer, retire, origins);
}

static size_t origin_size(const struct origins *origins)
{
	return sizeof(struct origin) +
	       writer_buffer_count(origins->writer) * sizeof(struct buffer_share);
}

static void forget_origin_if_unused(struct origin *origin)
{
	if (origin->ask_for_clear || origin->threads.first)
		return;
	LIST_REMOVE(&origin->origins->all, origin, in_origins);
	tracks_trim(&origin->tracks, 0);
	account_refund(origin->tracks.account, origin_size(origin->origins));
	free(origin);
}

static void forget_thread(struct origins *origins, struct producer_thread *thread)
{
	struct origin *origin = thread->origin;

	origins->last_retired = NULL;
	origins->ended_count--;
	origin->ended_count--;
	LIST_REMOVE(&origin->threads, thread, in_origin);
	state_clear(&thread->state, origin->tracks.account);
	account_remove(origin->tracks.account, &origins->threads, thread);
	forget_origin_if_unused(origin);
}

/* Of ended threads that still have packets in a buffer, from producers with over `least`. */
static void forget_excess(struct origins *origins, size_t least)
{
	MAP_FOR_EACH(struct producer_thread, thread, &origins->threads) {
		if (origins->ended_count <= MOST_ENDED_THREADS)
			return;
		if (thread->has_ended && thread->origin->ended_count > least) {
			origins->is_incomplete = true;
			forget_thread(origins, thread);
		}
	}
}

static void sweep(struct origins *origins)
{
	MAP_FOR_EACH(struct producer_thread, thread, &origins->threads)
		if (thread->has_ended &&
		    !buffer_holds(thread->buffer, &thread->share->lane, thread->last_position))
			forget_thread(origins, thread);
	forget_excess(origins, MANY_ENDED_THREADS);
	forget_excess(origins, 0);
	origins->sweep_at = origins->ended_count + map_count(&origins->threads) / 4 + LEAST_SWEEP;
}

void origins_introduce(struct origins *origins)
{
	struct origin *origin;

	sweep(origins);
	LIST_FOREACH(origin, &origins->all, in_origins) {
		forget_unused_tracks(origin);
		tracks_write(&origin->tracks, &origin->sequence, origin->newest_nested_ns);
	}
	MAP_FOR_EACH(struct producer_thread, thread, &origins->threads)
		state_write(&thread->state, &thread->origin->tracks, &thread->sequence);
	if (origins->is_incomplete)
		notes_add(origins->notes, NOTE_SHORTFALL,
			  "some application events lack names, because there were too many to "
			  "remember; set incremental_state_config.clear_period_ms");
}

void origins_clear(struct origins *origins)
{
	if (!origins->writer)
		return;
	writer_on_retire(origins->writer, NULL, NULL);
	MAP_FOR_EACH(struct producer_thread, thread, &origins->threads)
		forget_thread(origins, thread);
}

struct origin *origin_begin(struct origins *origins, struct account *account, int32_t pid)
{
	struct origin *origin = calloc(1, origin_size(origins));

	if (!origin || !account_charge(account, origin_size(origins))) {
		free(origin);
		return NULL;
	}
	origin->origins = origins;
	origin->tracks.account = account;
	origin->tracks.is_current = is_current;
	origin->pid = pid;
	sequence_init_as(&origin->sequence, origins->writer, 0, account->uid, pid);
	LIST_PREPEND(&origins->all, origin, in_origins);
	return origin;
}

void origin_end(struct origin *origin)
{
	struct writer *writer = origin->origins->writer;

	for (size_t i = 0; i < writer_buffer_count(writer); i++)
		buffer_leave(writer_buffer(writer, i), &origin->shares[i].lane);
	origin->ask_for_clear = NULL;
	forget_origin_if_unused(origin);
}

struct producer_thread *thread_begin(struct origin *origin, unsigned buffer)
{
	struct origins *origins = origin->origins;
	struct sequence sequence;

	sequence_init_as(&sequence, origins->writer, buffer, origin->tracks.account->uid,
			 origin->pid);

	struct producer_thread *thread = account_put(origin->tracks.account, &origins->threads,
						     &sequence.id, sizeof(sequence.id));
	if (!thread)
		return NULL;
	thread->sequence = sequence;
	thread->origin = origin;
	thread->buffer = writer_buffer(origins->writer, buffer);
	thread->share = &origin->shares[buffer];
	LIST_PREPEND(&origin->threads, thread, in_origin);
	return thread;
}

/* Readers map a container's ids as of a descriptor's time, so its threads must exist by then. */
static void notice_nested(struct producer_thread *thread, struct span track)
{
	struct span described = wire_find(track, FIELD_TrackDescriptor_thread).bytes;
	int32_t pid = (int32_t)wire_find(described, FIELD_ThreadDescriptor_pid).value;
	int32_t tid = (int32_t)wire_find(described, FIELD_ThreadDescriptor_tid).value;

	if (!pid || pid == thread->origin->pid || tid == thread->nested_tid)
		return;
	thread->nested_tid = tid;
	thread->origin->newest_nested_ns = clock_boot_ns();
}

bool thread_write(struct producer_thread *thread, const struct producer_packet *packet,
		  struct span bytes, uint32_t events)
{
	if (packet->payload_field == FIELD_TracePacket_track_descriptor)
		notice_nested(thread, packet->payload);
	thread->counts_deltas =
		fast_path_learn(&thread->origin->fast_path, packet) || thread->counts_deltas;
	if (!sequence_append(&thread->sequence, &thread->share->lane, bytes, events))
		return false;
	thread->last_position = buffer_position(thread->buffer, &thread->share->lane);
	return true;
}

uint32_t thread_write_run(struct producer_thread *thread, struct span *fragments, uint32_t most)
{
	if (thread->counts_deltas)
		return 0;

	struct packet_run run = sequence_begin_run(&thread->sequence, &thread->share->lane);
	fast_path_fill_run(&thread->origin->fast_path, fragments, most, &run);
	sequence_end_run(&thread->sequence, &thread->share->lane, &run);
	if (run.events)
		thread->last_position = buffer_position(thread->buffer, &thread->share->lane);
	return run.events;
}

void thread_end(struct producer_thread *thread)
{
	struct origins *origins = thread->origin->origins;

	thread->has_ended = true;
	thread->origin->ended_count++;
	if (++origins->ended_count >= origins->sweep_at)
		sweep(origins);
}
