#include <inttypes.h>
#include <traceevent/kbuffer.h>

#include "kernel/decode/decoder_state.h"
#include "tests/decode/fixture.h"

static const struct kernel kernels[] = {
	{ 8, 4096 }, { 4, 4096 }, { 8, 16384 }, { 4, 16384 }, { 8, 65536 }, { 4, 65536 },
};

static const struct task idle = { "swapper/0", 0, 120 };
static const struct task worker = { "sixteen-letters!", 4194304, -1 };

TEST(fast_varints_are_the_same_as_plain_ones)
{
	uint64_t state = 1;

	for (unsigned i = 0; i < 200000; i++) {
		uint64_t edge = (UINT64_C(1) << i % 64) + i / 64 % 3 - 1;
		uint64_t value = i < 192 ? edge : test_random(&state) >> i % 64;
		uint8_t fast[WIRE_MAX_VARINT + VARINT_OVERRUN];
		uint8_t plain[WIRE_MAX_VARINT];
		ptrdiff_t size = wire_put_varint(plain, value) - plain;

		if (put_varint(fast, value) - fast != size ||
		    memcmp(fast, plain, (size_t)size) != 0)
			ck_abort_msg("%" PRIx64, value);
		if (put_short_varint(fast, value) - fast != size ||
		    memcmp(fast, plain, (size_t)size) != 0)
			ck_abort_msg("%" PRIx64, value);
	}
}

TEST_LOOP(the_busiest_events_decode_on_every_layout, ARRAY_SIZE(kernels))
{
	struct fixture f;

	fixture_init(&f, kernels[_i]);
	fixture_add_busy_events(&f);
	pages_add_waking(&f.pages, 1000, 0, &worker, 3);
	pages_add_switch(&f.pages, 1200, &idle, 256, &worker);
	pages_add_syscall(&f.pages, 1300, 7, (uint64_t[]){ 257, 0, 1, 128, 0xffffffff, 5, 6 }, 7);
	pages_add_syscall(&f.pages, 5000000000, 7, (uint64_t[]){ 257, (uint64_t)-2 }, 2);
	pages_add_marker(&f.pages, 5000000001, 0, "B|7|draw\n");
	pages_add_switch(&f.pages, 5000000002, &worker, 1, &idle);
	ck_assert_str_eq(
		fixture_events(&f),
		"1300 7 sys_enter id=257 args=0 args=1 args=128 args=4294967295 args=5 args=6\n"
		"5000000000 7 sys_exit id=257 ret=-2\n"
		"5000000001 0 print buf=B|7|draw\\0a\n"
		"1200 - switch state=256 to sixteen-letters! 4194304 -1\n"
		"5000000002 - switch state=1 to swapper/0 0 120\n"
		"1000 - waking sixteen-letters! 4194304 -1 cpu=3 flags=1\n");
	ck_assert_uint_eq(f.cpu.events_written, 6);
	ck_assert_uint_eq(f.cpu.last_event_ns, 5000000002);
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
}

enum sched_route {
	BY_CONSTANT_OFFSETS,
	BY_VARIABLE_OFFSETS,
	ONE_BY_ONE
};

static struct span decode_random_scheduling(uint64_t state, enum sched_route route)
{
	struct task tasks[40] = { idle, worker };
	const struct task *running = &idle;
	struct fixture f;
	uint64_t time = 1;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	fixture_decode(&f);
	for (size_t kind = 0; kind < COMPACT_KINDS; kind++) {
		struct sched_pattern *pattern = &f.decoder->sched_patterns[kind];

		ck_assert(pattern->head && !pattern->is_unusual);
		pattern->is_unusual = route == BY_VARIABLE_OFFSETS;
		pattern->head = route == ONE_BY_ONE ? 0 : pattern->head;
	}
	for (size_t i = 2; i < ARRAY_SIZE(tasks); i++)
		tasks[i] = (struct task){ { 'a' + i % 9 }, 1 << i % 22, 100 + (int)i };
	for (unsigned i = 0; i < 10000; i++) {
		const struct task *task = &tasks[test_random(&state) % ARRAY_SIZE(tasks)];
		uint64_t detail = (UINT64_C(1) << test_random(&state) % 33) - i % 2;

		time += test_random(&state) >> (40 + i % 24);
		if (test_random(&state) % 20 == 0) /* as if a switch had been left out */
			running = &idle;
		if (test_random(&state) % 2) {
			pages_add_switch(&f.pages, time, running, detail, task);
			running = task;
		} else {
			pages_add_waking(&f.pages, time, running->pid, task, (unsigned)detail);
		}
	}
	fixture_decode(&f);
	ck_assert_uint_eq(f.cpu.events_written, 10000);

	struct span bytes = fixture_bytes(&f);
	fixture_finish(&f);
	return bytes;
}

TEST_LOOP(runs_of_scheduling_give_the_same_bytes_as_single_events, 4)
{
	struct span plain = decode_random_scheduling(_i / 2, ONE_BY_ONE);
	struct span fast = decode_random_scheduling(_i / 2, _i % 2 ? BY_VARIABLE_OFFSETS
								   : BY_CONSTANT_OFFSETS);

	ck_assert_uint_eq(fast.size, plain.size);
	ck_assert(memcmp(fast.data, plain.data, plain.size) == 0);
}

/* One in `rarity` takes more than a byte, and may be negative. */
static int32_t random_narrow_value(uint64_t *state, unsigned rarity)
{
	return test_random(state) % rarity ? (int32_t)(test_random(state) % 0x80)
					   : (int32_t)test_random(state) >> test_random(state) % 25;
}

TEST_LOOP(compact_columns_hold_values_of_every_width, 24)
{
	const unsigned rarity = (unsigned[]){ 1, 10, 300, 100000 }[_i % 4];
	struct task tasks[20] = { { "" } }; /* the first looks like an empty slot of the cache */
	const struct task *running = tasks;
	const char *switches = "";
	const char *wakings = "";
	uint64_t state = _i;
	uint64_t time = 0;
	struct fixture f;
	struct record record;

	fixture_init(&f, kernels[_i % ARRAY_SIZE(kernels)]);
	fixture_add_busy_events(&f);
	for (size_t i = 1; i < ARRAY_SIZE(tasks); i++)
		tasks[i] = (struct task){ { 'a' + i },
					  random_narrow_value(&state, 2),
					  random_narrow_value(&state, rarity) };
	for (int i = 0; i < 200 + _i; i++) {
		const struct task *task = &tasks[i ? test_random(&state) % ARRAY_SIZE(tasks) : 0];
		int32_t detail = random_narrow_value(&state, rarity);
		uint8_t flags = (uint8_t)random_narrow_value(&state, rarity);

		time += 1 + (test_random(&state) >> (34 + i % 30));
		if (test_random(&state) % 2) {
			pages_add_switch(&f.pages, time, running, (uint64_t)detail, task);
			running = task;
			switches = test_format("%s%" PRIu64 " - switch state=%d to %s %d %d\n",
					       switches, time, detail, task->comm, task->pid,
					       task->prio);
			continue;
		}
		record_begin(&record, ID_WAKING, running->pid);
		record.data[2] = flags;
		record_add_task(&record, task);
		record_add_number(&record, (uint64_t)detail, 4);
		pages_add(&f.pages, time, &record);
		wakings = test_format("%s%" PRIu64 " - waking %s %d %d cpu=%d flags=%u\n", wakings,
				      time, task->comm, task->pid, task->prio, detail, flags);
	}
	ck_assert(strcmp(fixture_events(&f), test_format("%s%s", switches, wakings)) == 0);
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
}

/* Enough to fill several blocks, with other events and changes of thread in between. */
static struct span decode_random_syscalls(uint64_t state, bool in_runs)
{
	struct fixture f;
	uint64_t time = 1;
	int32_t pid = 7;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	fixture_decode(&f);

	struct syscall_patterns *patterns = &f.decoder->syscall_patterns;
	ck_assert(patterns->enter_head && patterns->exit_head);
	if (!in_runs)
		patterns->enter_head = patterns->exit_head = 0;
	for (unsigned i = 0; i < 20000; i++) {
		uint64_t choice = test_random(&state);
		uint64_t words[7];

		for (size_t word = 0; word < ARRAY_SIZE(words); word++)
			words[word] =
				i % 50 ? test_random(&state) >> (choice >> word) % 64 : UINT64_MAX;
		time += test_random(&state) >> (i % 500 ? 40 + i % 24 : 8);
		if (i % 9 == 0)
			pid = (int32_t)(test_random(&state) >> (32 + i % 32));
		if (choice % 31 == 0)
			pages_add_switch(&f.pages, time, &idle, 1, &worker);
		else if (choice % 31 == 1)
			pages_add_marker(&f.pages, time, pid, "E|7\n");
		else
			pages_add_syscall(&f.pages, time, pid, words, choice >> 63 ? 7 : 2);
	}
	fixture_decode(&f);
	ck_assert_uint_eq(f.cpu.events_written, 20000);
	ck_assert_uint_eq(f.cpu.last_event_ns, time);

	struct span bytes = fixture_bytes(&f);
	fixture_finish(&f);
	return bytes;
}

TEST_LOOP(runs_of_system_calls_give_the_same_bytes_as_single_events, 4)
{
	struct span plain = decode_random_syscalls(_i, false);
	struct span fast = decode_random_syscalls(_i, true);

	ck_assert_uint_gt(plain.size, 2 * BLOCK_SIZE);
	ck_assert_uint_eq(fast.size, plain.size);
	ck_assert(memcmp(fast.data, plain.data, plain.size) == 0);
}

TEST(a_run_of_system_calls_mentions_each_thread_and_stops_at_a_torn_record)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	for (int32_t pid = 7; pid <= 10; pid++)
		pages_add_syscall(&f.pages, (uint64_t)pid, pid, (uint64_t[]){ 1, 2 }, 2);
	pages_at(&f.pages, 0)[8] -= 4;
	ck_assert_str_eq(fixture_events(&f), "7 7 sys_exit id=1 ret=2\n"
					     "8 8 sys_exit id=1 ret=2\n"
					     "9 9 sys_exit id=1 ret=2\n"
					     "lost\n");

	struct seen seen = decoder_seen(f.decoder);
	ck_assert_uint_eq(seen.tid_count, 3);
	ck_assert_mem_eq(seen.tids, ((int32_t[]){ 7, 8, 9 }), 3 * sizeof(int32_t));
	ck_assert_uint_eq(f.cpu.pages_damaged, 1);
	fixture_finish(&f);
}

TEST(scheduling_is_verbose_on_request)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.compact_sched = false;
	fixture_add_busy_events(&f);
	pages_add_switch(&f.pages, 10, &idle, 2, &worker);
	ck_assert_str_eq(
		fixture_events(&f),
		"10 0 sched_switch prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=2 "
		"next_comm=sixteen-letters! next_pid=4194304 next_prio=-1\n");
	fixture_finish(&f);
}

TEST(wakings_without_switches_are_verbose)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "sched/sched_waking", ID_WAKING,
		    "char comm[16]:16;pid_t pid:-4;int prio:-4;int target_cpu:-4;", NULL);
	pages_add_waking(&f.pages, 10, 9, &idle, 1);
	ck_assert_str_eq(fixture_events(&f),
			 "10 9 sched_waking comm=swapper/0 pid=0 prio=120 target_cpu=1\n");
	fixture_finish(&f);
}

static void add_random_record(struct pages *pages, uint64_t *state, uint64_t *time)
{
	char text[700] = "";
	uint64_t choice = test_random(state) % 16;

	*time += test_random(state) >> (choice == 0 ? 30 : 45);
	if (choice == 1 && pages->count) {
		pages_make_room(pages, 8, *time);
		pages_add_time(pages, 31, *time);
		pages->time = *time;
	} else if (choice == 2 && pages->count) {
		/* A discarded event, whose time still counts. */
		pages_make_room(pages, 16, *time);
		pages_add_word(pages, 29 | 77 << 5);
		pages_add_bytes(pages, (uint32_t[]){ 12, 1, 2 }, 12);
		pages->time += 77;
		*time += 77;
	} else {
		memset(text, 'a' + (int)choice,
		       test_random(state) % (choice < 6 ? sizeof(text) : 40));
		pages_add_marker(pages, *time, (int32_t)(test_random(state) % 3), text);
	}
}

TEST_LOOP(random_pages_read_as_libtraceevent_reads_them, ARRAY_SIZE(kernels))
{
	struct fixture f;
	unsigned word_size = kernels[_i].word_size;
	struct kbuffer *kbuffer = kbuffer_alloc(word_size == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
						KBUFFER_ENDIAN_LITTLE);
	uint64_t state = (uint64_t)_i;
	uint64_t time = 0;
	char *expected;
	size_t size;
	FILE *out = open_memstream(&expected, &size);

	fixture_init(&f, kernels[_i]);
	fixture_add_busy_events(&f);
	for (int i = 0; i < 3000; i++)
		add_random_record(&f.pages, &state, &time);
	for (size_t i = 0; i < f.pages.count; i++) {
		unsigned long long at;

		kbuffer_load_subbuffer(kbuffer, pages_at(&f.pages, i));
		for (uint8_t *record = kbuffer_read_event(kbuffer, &at); record;
		     record = kbuffer_next_event(kbuffer, &at))
			fprintf(out, "%llu %u print buf=%s\n", at, load32(record + 4),
				record + 8 + word_size);
	}
	fclose(out);
	ck_assert_uint_gt(size, 200000);
	ck_assert(strcmp(fixture_events(&f), test_keep(expected)) == 0);
	ck_assert_uint_eq(f.cpu.pages_damaged, 0);
	kbuffer_free(kbuffer);
	fixture_finish(&f);
}

TEST(padding_and_zeroes_end_a_page)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	pages_add_marker(&f.pages, 1, 1, "a");
	pages_add_bytes(&f.pages, (uint32_t[]){ 29, 0xffffffff, 0xffffffff }, 12);
	pages_turn(&f.pages, 2);
	pages_add_marker(&f.pages, 2, 1, "b");
	pages_add_bytes(&f.pages, (uint32_t[]){ 0, 0, 0 }, 12);
	pages_turn(&f.pages, 3);
	ck_assert_str_eq(fixture_events(&f), "1 1 print buf=a\n2 1 print buf=b\n");
	ck_assert_uint_eq(f.cpu.pages_damaged, 0);
	fixture_finish(&f);
}

static const uint32_t damage[][2] = {
	{ 28, 0 },		/* an event longer than the page's data */
	{ 0, 0xfffffffc },	/* the same with an explicit length */
	{ 0, 4 },		/* an event without an id */
	{ 29 | 32, 0 },		/* padding that goes nowhere */
	{ 29 | 32, 0x1000000 }, /* and too far */
};

TEST_LOOP(damage_costs_only_the_rest_of_its_page, ARRAY_SIZE(damage))
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	pages_add_marker(&f.pages, 1, 1, "before");
	pages_add_bytes(&f.pages, damage[_i], 8);
	pages_add_marker(&f.pages, 2, 1, "behind");
	pages_turn(&f.pages, 3);
	pages_add_marker(&f.pages, 3, 1, "next");
	ck_assert_str_eq(fixture_events(&f), "1 1 print buf=before\nlost\n3 1 print buf=next\n");
	ck_assert_uint_eq(f.cpu.pages_damaged, 1);
	fixture_finish(&f);
}

TEST(a_length_beyond_the_page_is_damage)
{
	struct fixture f;

	fixture_init(&f, KERNEL_32);
	fixture_add_busy_events(&f);
	pages_add_marker(&f.pages, 1, 1, "a");
	memcpy(f.pages.bytes + 8, &(uint32_t){ 4085 }, 4);
	ck_assert_str_eq(fixture_events(&f), "lost\n");
	ck_assert_uint_eq(f.cpu.pages_damaged, 1);
	fixture_finish(&f);
}

TEST(unknown_and_short_records_are_counted)
{
	struct fixture f;
	struct record record;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	record_begin(&record, 60000, 1);
	pages_add(&f.pages, 1, &record);
	record_begin(&record, 3, 1);
	pages_add(&f.pages, 2, &record);
	record_begin(&record, ID_EXIT, 1);
	record_add_number(&record, 42, 8);
	pages_add(&f.pages, 3, &record);
	record.size = 4;
	pages_add(&f.pages, 4, &record);
	ck_assert_str_eq(fixture_events(&f), "3 1 sys_exit id=42\n");
	ck_assert_uint_eq(decoder_stats(f.decoder)->records_unknown, 2);
	ck_assert_uint_eq(decoder_stats(f.decoder)->records_short, 2);
	ck_assert_uint_eq(decoder_stats(f.decoder)->fields_damaged, 1);
	fixture_finish(&f);
}

TEST(a_header_without_a_layout_is_refused)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.header_page.size /= 2;
	ck_assert_ptr_null(decoder_new(&f.options, &f.sequence, &f.err));
	assert_contains(f.err.text, "header_page");
	fixture_finish(&f);
}
