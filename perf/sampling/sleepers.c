#include "perf/sampling/sleepers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "perf/sampling/record_clock.h"
#include "perf/sampling/sleeping_stack.h"

#define EXITING_NS (2 * NS_PER_S)
/* Shorter blocks will mostly be over before their stacks could be read. */
#define LEAST_DEEPENED_NS NS_PER_MS
#define MOST_DEEPENED_AT_ONCE 64

struct sleeper {
	int32_t pid, tid;
	uint64_t since_ns;
	struct call_stack *stack;     /* the sampled one, or NULL */
	struct unwind_cursor *cursor; /* while that is still to be deepened */
	struct call_stack *read_stack;
	uint64_t read_ns;
};

struct sleepers sleepers_make(struct sample_batch *batch, uint8_t sampler,
			      const uint64_t *boot_offset_ns)
{
	return (struct sleepers){ MAP_OF(struct sleeper), MAP_OF(uint64_t), 0, batch,
				  boot_offset_ns,	  sampler };
}

static void release_sleeper(void *value)
{
	struct sleeper *sleeper = value;

	call_stack_release(sleeper->stack);
	call_stack_release(sleeper->read_stack);
	free(sleeper->cursor);
}

void sleepers_clear(struct sleepers *sleepers)
{
	map_clear(&sleepers->by_tid, release_sleeper);
	map_clear(&sleepers->exited, NULL);
}

static struct sleeper *find(const struct sleepers *sleepers, int32_t tid)
{
	return map_find(&sleepers->by_tid, &tid, sizeof(tid));
}

static void forget(struct sleepers *sleepers, struct sleeper *sleeper)
{
	if (!sleeper)
		return;
	sleepers->cut_count -= sleeper->cursor != NULL;
	release_sleeper(sleeper);
	map_remove(&sleepers->by_tid, sleeper);
}

bool sleepers_expect_return(struct sleepers *sleepers, int32_t tid, uint64_t time_ns)
{
	uint64_t *heard_ns = map_find(&sleepers->exited, &tid, sizeof(tid));

	if (heard_ns)
		*heard_ns = time_ns;
	return !heard_ns;
}

/* A thread that is here already was sampled twice, by an event of its own and an inherited one. */
static struct sleeper *put(struct sleepers *sleepers, const struct sample_record *thread,
			   struct call_stack *stack)
{
	forget(sleepers, find(sleepers, thread->tid));

	struct sleeper *sleeper =
		stack ? map_put(&sleepers->by_tid, &thread->tid, sizeof(thread->tid), NULL) : NULL;
	if (sleeper) {
		*sleeper = (struct sleeper){ thread->pid, thread->tid, thread->time_ns };
	} else {
		call_stack_release(stack);
		sleepers->batch->losses.in_queue++;
	}
	return sleeper;
}

void sleepers_add(struct sleepers *sleepers, const struct sample_record *thread,
		  struct call_stack *stack, const struct unwind_cursor *cursor)
{
	struct sleeper *sleeper = put(sleepers, thread, stack);

	if (!sleeper)
		return;
	sleeper->stack = stack;
	if (stack->cut == STACK_PAST_COPY && (sleeper->cursor = malloc(sizeof(*cursor)))) {
		*sleeper->cursor = *cursor;
		sleepers->cut_count++;
	}
}

void sleepers_add_found(struct sleepers *sleepers, const struct sample_record *thread,
			struct call_stack *stack, uint64_t read_ns)
{
	struct sleeper *sleeper = put(sleepers, thread, stack);

	if (sleeper) {
		sleeper->read_stack = stack;
		sleeper->read_ns = read_ns;
		(void)ARRAY_PUSH(&sleepers->batch->sleepers, thread->tid);
	}
}

static void report(const struct sleepers *sleepers, struct sleeper *sleeper, uint64_t time_ns)
{
	struct call_stack *stack = sleeper->read_stack && time_ns > sleeper->read_ns
					   ? sleeper->read_stack
					   : sleeper->stack;
	struct profile_sample sample = {
		.time_ns = time_ns + *sleepers->boot_offset_ns,
		.blocked_ns = time_ns - sleeper->since_ns,
		.stack = stack,
		.pid = sleeper->pid,
		.tid = sleeper->tid,
		.sampler = sleepers->sampler,
	};

	if (!stack || time_ns <= sleeper->since_ns)
		return;
	if (ARRAY_PUSH(&sleepers->batch->samples, sample))
		RETAIN(stack);
	else
		sleepers->batch->losses.in_queue++;
	sleeper->since_ns = time_ns;
}

void sleepers_wake(struct sleepers *sleepers, int32_t tid, uint64_t time_ns)
{
	struct sleeper *sleeper = find(sleepers, tid);

	if (sleeper)
		report(sleepers, sleeper, time_ns);
	forget(sleepers, sleeper);
}

void sleepers_cancel(struct sleepers *sleepers, int32_t tid)
{
	forget(sleepers, find(sleepers, tid));
}

void sleepers_note_exit(struct sleepers *sleepers, int32_t tid, uint64_t time_ns)
{
	uint64_t *heard_ns = map_put(&sleepers->exited, &tid, sizeof(tid), NULL);

	if (heard_ns)
		*heard_ns = time_ns;
	sleepers_cancel(sleepers, tid);
}

void sleepers_note_birth(struct sleepers *sleepers, int32_t tid)
{
	uint64_t *heard_ns = map_find(&sleepers->exited, &tid, sizeof(tid));

	if (heard_ns)
		map_remove(&sleepers->exited, heard_ns);
	sleepers_cancel(sleepers, tid);
}

void sleepers_abandon(struct sleepers *sleepers)
{
	sleepers->batch->losses.blocks += map_count(&sleepers->by_tid);
	map_clear(&sleepers->by_tid, release_sleeper);
	sleepers->cut_count = 0;
}

void sleepers_deepen(struct sleepers *sleepers, struct stack_walker *walker, uint64_t now_ns)
{
	unsigned done = 0;

	for (struct sleeper *sleeper = map_first(&sleepers->by_tid);
	     sleeper && sleepers->cut_count && done < MOST_DEEPENED_AT_ONCE;
	     sleeper = map_next(sleeper)) {
		struct sample_record thread = { sleeper->pid, sleeper->tid, now_ns };

		if (!sleeper->cursor || sleeper->since_ns + LEAST_DEEPENED_NS > now_ns)
			continue;
		sleeper->read_stack =
			sleeping_stack_extend(walker, sleeper->stack, &thread, sleeper->cursor);
		sleeper->read_ns = record_clock_ns();
		free(TAKE(sleeper->cursor));
		sleepers->cut_count--;
		done++;
	}
}

void sleepers_report(struct sleepers *sleepers, uint64_t now_ns, uint64_t least_ns)
{
	MAP_FOR_EACH(struct sleeper, sleeper, &sleepers->by_tid)
		if (sleeper->since_ns + least_ns <= now_ns)
			report(sleepers, sleeper, now_ns);
}

void sleepers_sweep(struct sleepers *sleepers, uint64_t now_ns)
{
	MAP_FOR_EACH(uint64_t, heard_ns, &sleepers->exited)
		if (*heard_ns + EXITING_NS < now_ns)
			map_remove(&sleepers->exited, heard_ns);
}
