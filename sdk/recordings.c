#include "sdk/recordings.h"

#include <errno.h>

#include "sdk/barrier.h"
#include "sdk/categories.h"
#include "sdk/memory.h"
#include "sdk/threads.h"

struct sdk_recording tracetap_recordings[MAX_RECORDINGS];
uint32_t tracetap_recordings_live;

static uint32_t last_serial;

static uint32_t next_serial(void)
{
	return ++last_serial ?: ++last_serial;
}

/* track_event takes the low slots first, so its buffer gets the events that both kinds enable. */
static int free_slot(enum recording_kind kind)
{
	uint32_t unused = ~recordings_live() & ((1U << MAX_RECORDINGS) - 1);

	if (!unused)
		return -ENOSPC;
	return kind == RECORDING_TRACK_EVENT ? __builtin_ctz(unused) : 31 - __builtin_clz(unused);
}

static bool asks_for_atrace(struct span ftrace_config)
{
	return wire_find(ftrace_config, FIELD_FtraceConfig_atrace_categories).number ||
	       wire_find(ftrace_config, FIELD_FtraceConfig_atrace_categories_prefer_sdk).number ||
	       wire_find(ftrace_config, FIELD_FtraceConfig_atrace_apps).number;
}

int tracetap_recording_prepare(uint64_t instance_id, struct span config, struct sdk_pool *pool)
{
	bool atrace = span_is(wire_find(config, FIELD_DataSourceConfig_name).bytes, "linux.ftrace");
	enum recording_kind kind = atrace ? RECORDING_ATRACE : RECORDING_TRACK_EVENT;
	struct span events = wire_find(config, FIELD_DataSourceConfig_track_event_config).bytes;
	struct span own =
		atrace ? wire_find(config, FIELD_DataSourceConfig_ftrace_config).bytes : events;
	int slot = free_slot(kind);

	if (atrace && !asks_for_atrace(own))
		return -ENODATA;
	if (!pool || slot < 0)
		return -ENOSPC;

	uint8_t *copy = tracetap_memory_map(-1, own.size + 1, 0);
	if (!copy)
		return -ENOSPC;
	if (own.size)
		memcpy(copy, own.data, own.size);
	tracetap_memory_unmap((void *)tracetap_recordings[slot].config.data,
			      tracetap_recordings[slot].config.size + 1);
	tracetap_recordings[slot] = (struct sdk_recording){
		.epoch = next_serial(),
		.serial = next_serial(),
		.buffer = (uint32_t)wire_find(config, FIELD_DataSourceConfig_target_buffer).value,
		.pool = pool,
		.samples_thread_time =
			wire_find(events, FIELD_TrackEventConfig_enable_thread_time_sampling).value,
		.drops_arguments =
			wire_find(events, FIELD_TrackEventConfig_filter_debug_annotations).value,
		.kind = kind,
		.instance_id = instance_id,
		.session_id = wire_find(config, FIELD_DataSourceConfig_tracing_session_id).value,
		.config = span_of(copy, own.size),
	};
	return slot;
}

static void set_live(uint32_t slots)
{
	SLOT_FOR_EACH(slot, slots) {
		uint32_t twins = 0;

		SLOT_FOR_EACH(other, slots)
			if (tracetap_recordings[other].session_id ==
			    tracetap_recordings[slot].session_id)
				twins |= 1U << other;
		__atomic_store_n(&tracetap_recordings[slot].twins, twins, __ATOMIC_RELAXED);
	}
	__atomic_store_n(&tracetap_recordings_live, slots, __ATOMIC_SEQ_CST);
	tracetap_categories_refresh();
}

void tracetap_recording_start(unsigned slot)
{
	set_live(recordings_live() | 1U << slot);
}

uint32_t tracetap_recording_find(uint64_t instance_id)
{
	SLOT_FOR_EACH(slot, recordings_live())
		if (tracetap_recordings[slot].instance_id == instance_id)
			return 1U << slot;
	return 0;
}

void tracetap_recordings_clear_state(uint32_t slots)
{
	SLOT_FOR_EACH(slot, slots)
		__atomic_store_n(&tracetap_recordings[slot].epoch, next_serial(), __ATOMIC_RELEASE);
}

static bool close_writers(unsigned slot)
{
	struct sdk_writer *last = NULL;
	bool unreported = tracetap_threads_turned_away();
	bool all_closed = true;

	/* One chunk stays open to the end, to report for the threads that never got one. */
	for (struct sdk_thread *thread = tracetap_threads_first(); thread; thread = thread->next) {
		struct sdk_writer *writer = &thread->writers[slot];

		if (!tracetap_thread_await(thread))
			all_closed = false;
		else if (writer->recording_serial != tracetap_recordings[slot].serial)
			continue;
		else if (!last && writer->cursor)
			last = writer;
		else if (!tracetap_writer_close(writer))
			unreported = true;
	}
	if (last && unreported)
		tracetap_writer_note_loss(last);
	if (last)
		tracetap_writer_close(last);
	return all_closed;
}

bool tracetap_recordings_stop(uint32_t slots)
{
	bool all_closed = true;

	set_live(recordings_live() & ~slots);
	if (slots && tracetap_threads_first())
		tracetap_runtime_unlocked(tracetap_barrier_heavy);
	SLOT_FOR_EACH(slot, slots)
		all_closed &= close_writers(slot);
	return all_closed;
}

bool tracetap_recordings_have_drops(void)
{
	for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++)
		if (__atomic_load_n(&tracetap_recordings[slot].dropped, __ATOMIC_RELAXED))
			return true;
	return false;
}

static uint32_t take_drops(unsigned slot)
{
	return __atomic_exchange_n(&tracetap_recordings[slot].dropped, 0, __ATOMIC_RELAXED);
}

uint8_t *tracetap_put_drops(uint8_t *out, uint64_t buffer, uint32_t events)
{
	uint8_t *body = wire_begin(out, FIELD_CommitDataRequest_tracetap_drops, 1);

	out = wire_put_number(body, FIELD_CommitDataRequest_Drops_target_buffer, buffer);
	out = wire_put_number(out, FIELD_CommitDataRequest_Drops_events, events);
	wire_end(body, out, 1);
	return out;
}

uint8_t *tracetap_recordings_put_drops(uint8_t *out)
{
	for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++) {
		uint32_t count = take_drops(slot);

		if (count)
			out = tracetap_put_drops(out, tracetap_recordings[slot].buffer, count);
	}
	return out;
}

void tracetap_recordings_forget(void)
{
	for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++)
		take_drops(slot);
	set_live(0);
}
