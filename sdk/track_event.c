/* The functions behind the macros of <tracetap/track_event.h>. */
#include "sdk/fast_path.h"

static inline uint32_t slots_of(const struct tracetap_category *category)
{
	if (!TRACETAP_ENABLED(*category))
		return 0;

	uint32_t state = __atomic_load_n(&category->state_, __ATOMIC_ACQUIRE);
	return state & TRACETAP_NOT_STARTED_ ? 0 : state;
}

void tracetap_event(const struct tracetap_category *category, enum tracetap_type type,
		    const char *name, const struct tracetap_option *options)
{
	struct sdk_event event = {
		.type = type, .category = category, .name = name, .options = options
	};

	if (type >= TRACETAP_TYPE_BEGIN && type <= TRACETAP_TYPE_INSTANT)
		event_write(event, slots_of(category));
}

static void write_counter(const struct tracetap_category *category,
			  const struct tracetap_track *track, enum counter_kind kind,
			  uint64_t value, const struct tracetap_option *options)
{
	struct sdk_event event = {
		.type = ENUM_TrackEvent_TYPE_COUNTER,
		.counter = kind,
		.category = category,
		.track = track,
		.options = options,
		.value = value,
	};

	if (track)
		event_write(event, slots_of(category));
}

void tracetap_counter(const struct tracetap_category *category, const struct tracetap_track *track,
		      int64_t value, const struct tracetap_option *options)
{
	write_counter(category, track, COUNTER_INT, (uint64_t)value, options);
}

void tracetap_counter_double(const struct tracetap_category *category,
			     const struct tracetap_track *track, double value,
			     const struct tracetap_option *options)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	write_counter(category, track, COUNTER_DOUBLE, bits, options);
}

void tracetap_counter_add(const struct tracetap_category *category, struct tracetap_track *track,
			  int64_t increment, const struct tracetap_option *options)
{
	if (track)
		write_counter(
			category, track, COUNTER_INCREMENTAL,
			(uint64_t)__atomic_add_fetch(&track->total, increment, __ATOMIC_RELAXED),
			options);
}

void tracetap_describe_thread(const char *name, unsigned flags)
{
	struct sdk_thread *thread = tracetap_thread_self ?: tracetap_thread_attach();

	if (!thread || !thread_enter(thread))
		return;

	struct span text = clip(name, sizeof(thread->name) - 1);
	*(char *)mempcpy(thread->name, text.data, text.size) = '\0';
	thread->flags = flags;
	tracetap_thread_read_name(thread);
	SLOT_FOR_EACH(slot, recordings_live())
		thread->writers[slot].epoch = 0;
	thread_leave(thread);
	tracetap_write_descriptors();
}
