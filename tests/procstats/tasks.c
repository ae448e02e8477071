#include <stdio.h>

#include "base/clock.h"
#include "procstats/learn.h"
#include "tests/support/test.h"

#define STEP_NS (100 * NS_PER_US)
#define LIFE_NS (10 * STEP_NS)
#define FIRST_NS NS_PER_S

static void add(fact_list *facts, struct fact fact, const char *command)
{
	if (command)
		fact.command = command_new(span_of_text(command), false);
	if (fact.reporter == REPORTER_EVENTS)
		fact.mentioned_ns = fact.time_ns;
	fact_list_add(facts, &fact);
}

enum {
	HAS_FTRACE = 1,
	HAS_CONNECTOR = 2,
	HAS_READING = 4
};

/* One process from fork to free, as the given witnesses tell it. */
static void add_life(fact_list *facts, int32_t pid, uint64_t at_ns, unsigned witnesses)
{
	char path[32];
	char line[32];

	snprintf(path, sizeof(path), "path%llu", (unsigned long long)at_ns);
	snprintf(line, sizeof(line), "line%llu", (unsigned long long)at_ns);
#define FACT(step, what, who, ...)                         \
	((struct fact){ .time_ns = at_ns + (step)*STEP_NS, \
			.kind = FACT_##what,               \
			.reporter = (who),                 \
			.tid = pid,                        \
			.tgid = pid,                       \
			__VA_ARGS__ })
	if (witnesses & HAS_CONNECTOR) {
		add(facts, FACT(0, BORN, REPORTER_CONNECTOR, .ppid = 1), NULL);
		add(facts, FACT(3, EXECUTED, REPORTER_CONNECTOR), NULL);
		add(facts, FACT(5, EXITED, REPORTER_CONNECTOR), NULL);
	}
	if (witnesses & HAS_FTRACE) {
		add(facts, FACT(1, BORN, REPORTER_EVENTS, .creator = 1), NULL);
		add(facts, FACT(2, EXECUTED, REPORTER_EVENTS), path);
		add(facts, FACT(6, FREED, REPORTER_EVENTS), NULL);
	}
	if (witnesses & HAS_READING)
		add(facts, FACT(4, READ, 0), line);
#undef FACT
}

static void learn_all(struct tasks *tasks, fact_list *facts)
{
	fact_list_sort(facts);
	for (size_t i = 0; i < facts->count; i++)
		learn_fact(tasks, &facts->items[i]);
	fact_list_clear(facts);
	for (size_t i = 0; i < tasks->due.count; i++)
		tasks->due.items[i]->is_due = false;
	tasks->due.count = 0;
}

/* Witnesses fail at random, and for odd seeds ftrace reports only after all the others. */
TEST_LOOP(lives_of_a_few_pids_never_mix, 6)
{
	enum {
		LIVES = 300
	};
	struct tasks tasks = TASKS_INIT;
	fact_list facts = { 0 };
	fact_list late = { 0 };
	unsigned witnesses[LIVES];
	int32_t pids[LIVES];
	uint64_t seed = _i + 1;

	for (size_t i = 0; i < LIVES; i++) {
		pids[i] = 100 + (int32_t)(test_random(&seed) % 3);
		witnesses[i] = (test_random(&seed) % 3 + 1) | (test_random(&seed) & HAS_READING);
		witnesses[i] |= _i % 2 ? HAS_CONNECTOR : 0;
		add_life(&facts, pids[i], FIRST_NS + i * LIFE_NS, witnesses[i] & ~HAS_FTRACE);
		add_life(_i % 2 ? &late : &facts, pids[i], FIRST_NS + i * LIFE_NS,
			 witnesses[i] & HAS_FTRACE);
	}
	learn_all(&tasks, &facts);
	learn_all(&tasks, &late);

	size_t count = 0;
	TASKS_FOR_EACH(task, &tasks)
		count += task->tid != 1;
	ck_assert_uint_eq(count, LIVES);
	for (size_t i = 0; i < LIVES; i++) {
		unsigned long long at_ns = FIRST_NS + i * LIFE_NS;
		const struct task *task = tasks_at(&tasks, pids[i], at_ns + 4 * STEP_NS);
		const char *expected = witnesses[i] & HAS_READING  ? test_format("line%llu", at_ns)
				       : witnesses[i] & HAS_FTRACE ? test_format("path%llu", at_ns)
								   : "";

		ck_assert_str_eq(task->command ? task->command->text : "", expected);
		ck_assert(at_ns + 2 * STEP_NS < task->stamp_ns &&
			  task->stamp_ns < at_ns + 6 * STEP_NS);
	}
	tasks_clear(&tasks);
	ck_assert_uint_eq(tasks.bytes, 0);
}

/* Returns the most memory that the table held. */
static size_t churn(struct tasks *tasks, uint64_t lives, uint64_t lives_in_buffer)
{
	size_t peak = 0;

	for (uint64_t i = 0; i < lives; i++) {
		fact_list facts = { 0 };
		uint64_t at_ns = FIRST_NS + i * LIFE_NS;

		add_life(&facts, 100 + (int32_t)(i % 5000), at_ns, ~0U);
		learn_all(tasks, &facts);
		tasks_sweep(tasks, at_ns - MIN(at_ns, lives_in_buffer * LIFE_NS), at_ns);
		peak = MAX(peak, tasks->bytes);
	}
	return peak;
}

TEST(memory_stays_flat_under_churn)
{
	struct tasks tasks = TASKS_INIT;

	ck_assert_uint_lt(churn(&tasks, 20000, 500), 400 * KIB);
	ck_assert_uint_eq(tasks.evicted_until_ns, 0);
	for (int32_t life = 19500; life < 20000; life++)
		ck_assert_ptr_nonnull(tasks_newest(&tasks, 100 + life % 5000));
	tasks_clear(&tasks);
}

TEST(the_limit_takes_the_oldest_and_says_so)
{
	struct tasks tasks = TASKS_INIT;

	tasks.byte_limit = 256 * KIB;
	ck_assert_uint_le(churn(&tasks, 4000, 1000000), tasks.byte_limit);
	ck_assert_uint_gt(tasks.evicted_until_ns, FIRST_NS);
	ck_assert_ptr_null(tasks_newest(&tasks, 100));
	ck_assert_ptr_nonnull(tasks_newest(&tasks, 100 + 3600));
	tasks_clear(&tasks);
}
