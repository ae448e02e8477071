#include "collector/session/memory_guard.h"

#include "base/libc.h"
#include "base/memory.h"
#include "base/units.h"

#define SMALLEST_CEILING (2 * BLOCK_SIZE)
#define TIGHT_PERIOD_MS 100
#define USUAL_PERIOD_MS 1000
#define ROOMY_PERIOD_MS 10000

static uint64_t reserve_of(const struct memory_room *room)
{
	return MIN(MAX(room->total / 16, 4 * MIB), 64 * MIB);
}

static uint64_t size_asked(const struct memory_guard *guard, size_t buffer)
{
	return (uint64_t)guard->env->plan->config->buffers[buffer]->size_kb * KIB;
}

/*
 * The buffers get half of what would be free without them. The rest is for names, for a snapshot
 * that is being written, and for programs that grow between two looks.
 */
static uint64_t find_budget(const struct memory_guard *guard, const struct memory_room *room)
{
	struct writer *writer = guard->env->writer;
	uint64_t free_bytes = MIN(room->available, UINT64_MAX / 2);

	for (size_t i = 0; i < writer_buffer_count(writer); i++)
		free_bytes += writer_buffer(writer, i)->held;
	return (free_bytes - MIN(free_bytes, reserve_of(room))) / 2;
}

/* Returns whether a buffer is at a lowered ceiling. */
static bool set_ceilings(const struct memory_guard *guard, uint64_t budget)
{
	struct writer *writer = guard->env->writer;
	double share = MIN((double)budget / (double)guard->env->plan->buffers_size, 1);
	bool is_felt = false;

	for (size_t i = 0; i < writer_buffer_count(writer); i++) {
		uint64_t asked = size_asked(guard, i);
		uint64_t ceiling =
			MIN(asked, MAX((uint64_t)((double)asked * share), SMALLEST_CEILING));

		is_felt |= ceiling < asked && writer_buffer(writer, i)->held + BLOCK_SIZE > ceiling;
		writer_set_ceiling(writer, i, ceiling);
	}
	return is_felt;
}

static uint64_t period_ms(const struct memory_guard *guard, uint64_t budget)
{
	uint64_t asked = guard->env->plan->buffers_size;

	return budget < 64 * MIB && budget < 8 * asked ? TIGHT_PERIOD_MS
	       : budget < MAX(8 * asked, 1024 * MIB)   ? USUAL_PERIOD_MS
						       : ROOMY_PERIOD_MS;
}

static void look(void *context)
{
	struct memory_guard *guard = context;
	struct memory_room room = memory_measure("");
	uint64_t budget = find_budget(guard, &room);

	if (set_ceilings(guard, budget)) {
#ifdef __GLIBC__
		memory_give_back();
#endif
		if (!guard->has_warned)
			notes_add(guard->env->notes, NOTE_WARNING,
				  "%s is running out, so the buffers hold less than was asked for",
				  room.limit);
		guard->has_warned = true;
	}
	guard->is_exhausted = room.available < reserve_of(&room);
	if (guard->is_exhausted)
		tell_of_change(guard->listener);
	timer_every(&guard->timer, guard->env->loop, period_ms(guard, budget));
}

int memory_guard_init(struct memory_guard *guard, const struct session_env *env,
		      struct change_listener listener, struct error *err)
{
	struct memory_room room = memory_measure("");

	*guard = (struct memory_guard){ env, listener, { .fire = look, .context = guard } };
	if (room.available < MEMORY_LEAST_TO_RECORD)
		return error_say(err, ENOMEM, "only %s of %s is left, and recording needs %s",
				 units_size(room.available).text, room.limit,
				 units_size(MEMORY_LEAST_TO_RECORD).text);

	uint64_t budget = MAX(find_budget(guard, &room), SMALLEST_CEILING);
	set_ceilings(guard, budget);
	guard->limit = room.total;
	guard->is_roomy = period_ms(guard, budget) == ROOMY_PERIOD_MS;
	guard->has_warned = budget < env->plan->buffers_size;
	if (guard->has_warned)
		notes_add(
			env->notes, NOTE_WARNING,
			"the buffers total %s, but only %s of %s is left; they will hold about %s",
			units_size(env->plan->buffers_size).text, units_size(room.available).text,
			room.limit, units_size(budget).text);
	return 0;
}

void memory_guard_start(struct memory_guard *guard)
{
	/* The kernel's buffers, which have been made since, matter only where memory is short. */
	timer_after(&guard->timer, guard->env->loop,
		    guard->is_roomy ? ROOMY_PERIOD_MS : TIGHT_PERIOD_MS);
}

void memory_guard_cancel(struct memory_guard *guard)
{
	timer_cancel(&guard->timer);
}
