/* The function behind the macros of <tracetap/atrace.h>. */
#include "sdk/categories.h"
#include "sdk/event.h"

/* An event with several tags goes wherever one is on, under the first that is. */
static uint32_t slots_of(uint32_t tags, const struct tracetap_category **first)
{
	uint32_t slots = 0;

	for (tags &= ATRACE_TAG_VALID_MASK; tags; tags &= tags - 1) {
		const struct tracetap_category *category =
			&tracetap_atrace_categories[__builtin_ctz(tags)];

		if (!slots)
			*first = category;
		slots |= __atomic_load_n(&category->state_, __ATOMIC_ACQUIRE);
	}
	return slots & TRACETAP_NOT_STARTED_ ? 0 : slots;
}

/* Asynchronous slices and counters have a track in the process, named as they are. */
static void write_on_track(struct event *event, uint64_t id, uint32_t slots)
{
	struct tracetap_track track = { .name = event->name ?: "", .id = id };

	event->track = &track;
	tracetap_event_write(event, slots);
	event->track = NULL;
}

void tracetap_atrace(uint32_t tags, char phase, const char *name, int64_t number)
{
	struct event event = { .name = name };
	uint32_t slots = slots_of(tags, &event.category);

	switch (phase) {
	case 'B':
		event.type = TRACETAP_TYPE_BEGIN;
		break;
	case 'E':
		event.type = TRACETAP_TYPE_END;
		break;
	case 'I':
		event.type = TRACETAP_TYPE_INSTANT;
		break;
	case 'S':
	case 'F':
		event.type = phase == 'S' ? TRACETAP_TYPE_BEGIN : TRACETAP_TYPE_END;
		write_on_track(&event, (uint64_t)number, slots);
		return;
	case 'C':
		event.type = ENUM_TrackEvent_TYPE_COUNTER;
		event.counter = COUNTER_INT;
		event.value = (uint64_t)number;
		write_on_track(&event, 0, slots);
		return;
	default:
		return;
	}
	tracetap_event_write(&event, slots);
}
