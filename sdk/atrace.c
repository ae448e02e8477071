/* The function behind the macros of <tracetap/atrace.h>. */
#include "sdk/categories.h"
#include "sdk/fast_path.h"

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
static __attribute__((noinline)) void write_on_track(const struct tracetap_category *category,
						     char phase, const char *name, uint64_t number,
						     uint32_t slots)
{
	struct tracetap_track track = { .name = name ?: "", .id = phase == 'C' ? 0 : number };
	struct sdk_event event = { .category = category, .name = name, .track = &track };

	if (phase == 'C') {
		event.type = ENUM_TrackEvent_TYPE_COUNTER;
		event.counter = COUNTER_INT;
		event.value = number;
	} else {
		event.type = phase == 'S' ? TRACETAP_TYPE_BEGIN : TRACETAP_TYPE_END;
	}
	event_write(event, slots);
}

void tracetap_atrace(uint32_t tags, char phase, const char *name, int64_t number)
{
	const struct tracetap_category *category = NULL;
	uint32_t slots = slots_of(tags, &category);
	struct sdk_event event = { .category = category, .name = name };

	if (!slots)
		return;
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
	case 'C':
		write_on_track(category, phase, name, (uint64_t)number, slots);
		return;
	default:
		return;
	}
	event_write(event, slots);
}

void tracetap_atrace_event(uint32_t tags, enum tracetap_type type, const char *name,
			   const struct tracetap_option *options)
{
	const struct tracetap_category *category = NULL;
	uint32_t slots = slots_of(tags, &category);

	if (slots && type >= TRACETAP_TYPE_BEGIN && type <= TRACETAP_TYPE_INSTANT)
		tracetap_event_write(&(struct sdk_event){ .type = type,
							  .category = category,
							  .name = name,
							  .options = options },
				     slots);
}
