#include "report/summary/cpu_holders.h"

#include <stdlib.h>

#define FEWEST_KEPT 32768

enum {
	TURN_UNKNOWN,
	TURN_IDLE,
	TURN_FIRST_THREAD
};

struct queue_move {
	int64_t time;
	uint32_t serial;
	uint16_t from;
};

static struct diagnostics *diagnostics_of(const struct cpu_holders *holders)
{
	return &holders->focus->replay->reader->diagnostics;
}

void cpu_holders_init(struct cpu_holders *holders, const struct focus *focus)
{
	size_t count = focus->replay->reader->facts.cpus.count;

	*holders = (struct cpu_holders){ focus, calloc(count + 1, sizeof(struct timeline)),
					 .most = FEWEST_KEPT };
	if (diagnostics_check_memory(diagnostics_of(holders), holders->turns))
		holders->cpu_count = count;
}

void cpu_holders_clear(struct cpu_holders *holders)
{
	for (size_t i = 0; i < holders->cpu_count; i++)
		timeline_clear(&holders->turns[i]);
	free(holders->turns);
	free(holders->moves.items);
	free(holders->tally.items);
}

void cpu_holders_switch(struct cpu_holders *holders, const struct step *step)
{
	if (step->event->cpu >= holders->cpu_count)
		return;

	struct timeline *turns = &holders->turns[step->event->cpu];
	uint32_t turn = step->other->tid ? TURN_FIRST_THREAD + step->other->serial : TURN_IDLE;
	if (step->follows_gap && turns->count)
		turns->changes[turns->count - 1].value = TURN_UNKNOWN;
	/* Under a filter, any number of unseen turns may follow that of an untraced thread. */
	if (!focus_sees_turns(holders->focus, step->other))
		turn = TURN_UNKNOWN;
	if (UNLIKELY(!timeline_add(turns, step->event->time, turn)))
		diagnostics_check_memory(diagnostics_of(holders), false);
	holders->count++;
}

void cpu_holders_move(struct cpu_holders *holders, const struct thread *thread, uint16_t from,
		      int64_t time)
{
	diagnostics_check_memory(
		diagnostics_of(holders),
		ARRAY_PUSH(&holders->moves, (struct queue_move){ time, thread->serial, from }));
	holders->count++;
}

static size_t count_moves_until(const struct cpu_holders *holders, int64_t time)
{
	return PARTITION_POINT(holders->moves.count, i, holders->moves.items[i].time <= time);
}

/* With a `sign` of -1 this takes back what it has added. Returns the turn with the most time. */
static uint32_t tally_queue(struct cpu_holders *holders, uint16_t cpu, struct period period,
			    int sign, uint32_t best)
{
	struct timeline *turns = cpu < holders->cpu_count ? &holders->turns[cpu] : NULL;
	uint32_t index = turns ? timeline_find(turns, period.last) : TIMELINE_NONE;
	int64_t *tally = holders->tally.items;

	for (; period.last > period.first; index--) {
		bool is_kept = index != TIMELINE_NONE;
		int64_t start =
			is_kept ? MAX(timeline_time(turns, index), period.first) : period.first;
		uint32_t turn = is_kept ? turns->changes[index].value : TURN_UNKNOWN;

		tally[turn] += sign * (period.last - start);
		if (tally[turn] > tally[best])
			best = turn;
		period.last = start;
	}
	return best;
}

static uint32_t tally_wait(struct cpu_holders *holders, const struct cpu_wait *wait, int sign)
{
	uint32_t best = TURN_UNKNOWN;
	uint16_t cpu = wait->cpu;
	int64_t end = wait->end;

	for (size_t i = count_moves_until(holders, end);
	     i > 0 && holders->moves.items[i - 1].time > wait->start; i--) {
		const struct queue_move *move = &holders->moves.items[i - 1];

		if (move->serial != wait->thread->serial)
			continue;
		best = tally_queue(holders, cpu, (struct period){ move->time, end }, sign, best);
		cpu = move->from;
		end = move->time;
	}
	return tally_queue(holders, cpu, (struct period){ wait->start, end }, sign, best);
}

struct cpu_holder cpu_holders_find(struct cpu_holders *holders, const struct cpu_wait *wait)
{
	const struct task_table *tasks = &holders->focus->replay->tasks;
	struct cpu_holder holder = { 0 };

	while (holders->tally.count < TURN_FIRST_THREAD + tasks->threads.count)
		if (!diagnostics_check_memory(diagnostics_of(holders),
					      ARRAY_PUSH(&holders->tally, 0)))
			return holder;

	uint32_t best = tally_wait(holders, wait, 1);
	if (best != TURN_UNKNOWN)
		holder = (struct cpu_holder){
			best == TURN_IDLE ? &tasks->idle
					  : tasks->threads.items[best - TURN_FIRST_THREAD],
			(uint64_t)holders->tally.items[best]
		};
	tally_wait(holders, wait, -1);
	return holder.thread == wait->thread ? (struct cpu_holder){ 0 } : holder;
}

static void forget_before(struct cpu_holders *holders, int64_t time)
{
	size_t spent = count_moves_until(holders, time);

	holders->moves.count -= spent;
	if (spent)
		memmove(holders->moves.items, holders->moves.items + spent,
			holders->moves.count * sizeof(struct queue_move));
	holders->count = holders->moves.count;
	for (struct timeline *turns = holders->turns; turns < holders->turns + holders->cpu_count;
	     turns++) {
		uint32_t first = timeline_find(turns, time);

		if (first && first != TIMELINE_NONE)
			diagnostics_check_memory(diagnostics_of(holders),
						 timeline_drop_before(turns, first));
		holders->count += turns->count;
	}
}

void cpu_holders_trim(struct cpu_holders *holders, int64_t now)
{
	const struct task_table *tasks = &holders->focus->replay->tasks;
	int64_t oldest = now;

	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];

		if (thread_is_runnable(thread->state) && focus_sees_turns(holders->focus, thread))
			oldest = MIN(oldest, thread->state_since);
	}
	forget_before(holders, oldest);
	while (holders->count > LIMIT_KEPT_TURNS / 2 && oldest < now)
		forget_before(holders, oldest += (now - oldest + 1) / 2);
	holders->most = MAX(2 * holders->count, MAX(FEWEST_KEPT, tasks->threads.count));
}
