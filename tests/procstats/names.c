#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "procstats/proc.h"
#include "tests/procstats/fake.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static struct fake fake;

static void set_up(void)
{
	fake_init(&fake, MIB);
	fake_process(1, 0, "init", "/sbin/init", "");
	fake_process(10, 1, "bash", "-bash", "");
}

static size_t count_of(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

/* The timestamp of the last entry with this first argument. */
static uint64_t stamp_of(const char *program)
{
	struct trace_file *trace = rig_trace(&fake.rig, NULL);
	uint64_t stamp = 0;

	TRACE_FOR_EACH(packet, trace)
		for (size_t i = 0; packet->process_tree && i < packet->process_tree->n_processes;
		     i++)
			if (strcmp(packet->process_tree->processes[i]->cmdline[0], program) == 0)
				stamp = packet->timestamp;
	return stamp;
}

TEST(a_mentioned_thread_brings_its_process_and_ancestors_once)
{
	set_up();
	fake_process(20, 10, "server", "./server||--port|80", "");
	fake_thread(21, 20, "worker", "");
	fake_process(30, 1, "bystander", "bystander", "");
	fake_start(&fake);
	fake_mention(&fake, 21);
	fake_mention(&fake, 21);
	fake_entries(&fake);
	fake_mention(&fake, 20);
	ck_assert_str_eq(fake_entries(&fake), "T 21 in 20\n"
					      "P 20<10 ./server||--port|80\nT 20 in 20\n"
					      "P 10<1 -bash\nT 10 in 10\n"
					      "P 1<0 /sbin/init\nT 1 in 1\n");
	fake_mention(&fake, 99);
	rig_stop(&fake.rig);
	ck_assert_str_eq(rig_notes(&fake.rig), "3 processes named, 1 pid unnamed\n");
	rig_finish(&fake.rig);
}

TEST(a_scan_names_everything_and_on_demand_can_be_off)
{
	ProcessStatsConfig__Quirks quirk = PROCESS_STATS_CONFIG__QUIRKS__DISABLE_ON_DEMAND;

	set_up();
	fake_thread(11, 10, "a) (b", "");
	fake.config.scan_all_processes_on_start = true;
	fake.config.record_thread_names = true;
	fake.config.skip_main_thread_message = true;
	fake.config.quirks = &quirk;
	fake.config.n_quirks = 1;
	ck_assert(!procstats_source_type.wants_task_changes(&fake.rig.entry, 1));
	fake_start(&fake);
	fake_process(20, 1, "late", "late", "");
	fake_mention(&fake, 20);

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 1<0 /sbin/init\n");
	assert_contains(entries, "P 10<1 -bash\n");
	assert_contains(entries, "T 11 in 10 a) (b\n");
	assert_lacks(entries, "T 10 ");
	assert_lacks(entries, "late");
	rig_finish(&fake.rig);
}

TEST_LOOP(odd_processes_come_out_right, 9)
{
	static const struct {
		int32_t ppid;
		const char *name, *arguments, *more, *expected;
	} cases[] = {
		{ 2, "kworker/u8:1-events_unbound", "", "Kthread:\t1\n",
		  "<2 kworker/u8:1-events_unbound (comm) (kernel)" },
		{ 2, "kswapd0", "", "", "<2 kswapd0 (comm) (kernel)" },
		{ 1, "zombie", "", "Kthread:\t0\n", "<1 zombie (comm)" },
		{ 1, "a\\\\b\\nPPid:\t7", "", "", "<1 a\\b\nPPid:\t7 (comm)" },
		{ 1, "x", "caf\xc3\xa9|\xff\xfe", "", "<1 caf\xc3\xa9|\\xff\\xfe" },
		{ 1, "my (odd) tool", "/opt/my (odd) tool", "", "<1 /opt/my (odd) tool|" },
		{ 1, "nginx", "nginx: worker process||||", "", "<1 nginx: worker process" },
		{ 1, "dead one", "", "", "<1 dead one|" },
		{ 1, "boxed", "boxed", "NSpid:\t20\t7\t1\n", "<1 boxed ns7 ns1" },
	};

	set_up();
	fake_process(20, cases[_i].ppid, cases[_i].name, cases[_i].arguments, cases[_i].more);
	fake_start(&fake);
	fake_mention(&fake, 20);
	assert_contains(fake_entries(&fake), test_format("P 20%s\n", cases[_i].expected));
	rig_finish(&fake.rig);
}

TEST(a_huge_command_line_is_cut)
{
	set_up();
	fake_process(20, 1, "ld", test_format("ld|%0*d", 100000, 7), "");
	fake_start(&fake);
	fake_mention(&fake, 20);
	fake_entries(&fake);
	const ProcessTree__Process *process = trace_find_process(rig_trace(&fake.rig, NULL), 20);
	ck_assert_uint_eq(strlen(process->cmdline[1]), PROC_COMMAND_LIMIT - 3);
	rig_finish(&fake.rig);
}

TEST(tracepoints_alone_name_what_is_gone)
{
	set_up();
	fake_thread(11, 10, "helper", "");
	fake_start(&fake);

	struct task_change changes[] = {
		{ 4, TASK_FREED, 20 },
		{ 3, TASK_EXECUTED, 20, 20, "", "/bin/true" },
		{ 2, TASK_RENAMED, 20, 20, "true" },
		{ 1, TASK_NEW_PROCESS, 20, 11, "helper" },
		{ 1, TASK_NEW_PROCESS, 21, 10, "bash" },
		{ 2, TASK_FREED, 21 },
		{ 1, TASK_NEW_THREAD, 22, 11, "helper" },
		{ 2, TASK_FREED, 22 },
	};
	uint64_t now_ns = clock_boot_ns();
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		changes[i].time_ns = now_ns - (10 - changes[i].time_ns) * NS_PER_MS;
	fake.rig.type->on_seen(fake.rig.source, &(struct seen){ changes, 2 });
	fake.rig.type->on_seen(fake.rig.source,
			       &(struct seen){ changes + 2, 6, .complete_until_ns = now_ns });

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 20<10 /bin/true\n");
	assert_contains(entries, "P 21<10 -bash\n");
	assert_contains(entries, "T 22 in 10\n");
	ck_assert_uint_eq(count_of(entries, "P 20<"), 1);
	ck_assert_uint_gt(stamp_of("/bin/true"), changes[1].time_ns);
	ck_assert_uint_lt(stamp_of("/bin/true"), changes[0].time_ns);
	rig_finish(&fake.rig);
}

TEST(each_life_of_a_pid_is_stamped_within_it)
{
	set_up();
	fake_start(&fake);
	uint64_t first_ns = fake_change(&fake, TASK_NEW_PROCESS, 20, 10, "bash");
	fake_change(&fake, TASK_EXECUTED, 20, 20, "/bin/first");
	uint64_t freed_ns = fake_change(&fake, TASK_FREED, 20, 0, "");
	fake_entries(&fake);
	uint64_t second_ns = fake_change(&fake, TASK_NEW_PROCESS, 20, 1, "init");
	fake_process(20, 1, "second", "second|--flag", "");
	fake_change(&fake, TASK_EXECUTED, 20, 20, "/bin/second");

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 20<10 /bin/first\n");
	assert_contains(entries, "P 20<1 second|--flag\n");
	ck_assert(first_ns < stamp_of("/bin/first") && stamp_of("/bin/first") < freed_ns);
	ck_assert_uint_gt(stamp_of("second"), second_ns);
	rig_finish(&fake.rig);
}

TEST(a_pid_reused_before_the_lookup_stays_unnamed)
{
	long long ticks = (long long)(clock_boot_ns() / NS_PER_S + 60) * sysconf(_SC_CLK_TCK);

	set_up();
	fake_process(20, 1, "usurper", "usurper", "");
	fake_file(20, "stat",
		  test_format("20 (usurper) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 %lld 0", ticks));
	fake_start(&fake);
	fake_mention(&fake, 20);
	assert_lacks(fake_entries(&fake), "usurper");
	rig_finish(&fake.rig);
}

TEST(a_rename_is_followed_by_a_new_entry)
{
	set_up();
	fake_process(20, 1, "db", "db|-D", "");
	fake_thread(21, 20, "db", "");
	fake.config.record_thread_names = true;
	fake_start(&fake);
	fake_mention(&fake, 21);
	fake_entries(&fake);
	fake_process(20, 1, "db-main", "db: idle", "");
	uint64_t renamed_ns = fake_change(&fake, TASK_RENAMED, 20, 20, "db-main");
	fake_change(&fake, TASK_RENAMED, 21, 21, "db-writer");

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 20<1 db: idle\nT 20 in 20 db-main\n");
	assert_contains(entries, "T 21 in 20 db-writer\n");
	ck_assert_uint_gt(stamp_of("db: idle"), renamed_ns);
	rig_finish(&fake.rig);
}

TEST(a_containers_proc_never_names_a_host_pid)
{
	set_up();
	shell_ok("mkdir proc/1/ns && ln -s 'pid:[4026532999]' proc/1/ns/pid");
	fake.config.scan_all_processes_on_start = true;
	fake.config.proc_stats_poll_ms = 100;
	fake_start(&fake);
	fake_mention(&fake, 10);
	fake_change(&fake, TASK_NEW_PROCESS, 20, 10, "host");
	fake_change(&fake, TASK_EXECUTED, 20, 20, "/bin/host");

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 20<0 /bin/host\n");
	assert_lacks(entries, "bash");
	assert_lacks(entries, "init");
	assert_contains(rig_notes(&fake.rig), "pid namespace");
	ck_assert(fake.rig.notes.has_shortfall);
	rig_finish(&fake.rig);
}

TEST(a_pid_filter_leaves_other_processes_out)
{
	static const int32_t pids[] = { 20 };

	set_up();
	fake_process(20, 10, "chosen", "chosen", "");
	fake.rig.options.pids = pids;
	fake.rig.options.pid_count = 1;
	fake.config.scan_all_processes_on_start = true;
	fake.config.proc_stats_poll_ms = 100;
	fake_start(&fake);
	ck_assert_str_eq(fake_entries(&fake), "P 20<10 chosen\nT 20 in 20\n");
	rig_finish(&fake.rig);
}

TEST(a_wrapped_ring_still_names_what_it_mentions)
{
	set_up();
	fake_process(20, 10, "old", "old", "");
	fake_process(30, 10, "server", "server", "");
	fake_thread(31, 30, "server", "");
	fake_start(&fake);
	fake_mention(&fake, 20);
	fake_mention(&fake, 31);
	fake_entries(&fake);
	fake_remove(30);
	for (int snapshot = 0; snapshot < 4; snapshot++) {
		fake_wrap_ring(&fake);
		fake_mention(&fake, 31);

		const char *entries = fake_entries(&fake);
		assert_contains(entries, "T 31 in 30\n");
		assert_contains(entries, "P 30<10 server\n");
		assert_contains(entries, "P 10<1 -bash\n");
		assert_lacks(entries, "old");
	}
	rig_finish(&fake.rig);
}

TEST(pieces_that_take_turns_get_a_name_once_each)
{
	static const struct {
		uint64_t file;
		bool gets_name;
	} turns[] = { { 2, true },  { 1, true }, { 2, false }, { 3, true },
		      { 1, false }, { 0, true }, { 3, false } };

	set_up();
	fake_process(20, 10, "server", "server", "");
	writer_stop_keeping_names(fake.rig.env.writer);
	fake_start(&fake);
	fake_mention(&fake, 20);
	for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
		fake.rig.file = turns[i].file;
		ck_assert_int_eq(!!strstr(fake_entries(&fake), "P 20<10 server\n"),
				 turns[i].gets_name);
	}
	rig_finish(&fake.rig);
}

TEST(an_unattended_scan_drops_processes_that_ended)
{
	set_up();
	fake_process(20, 1, "brief", "brief", "");
	fake.rig.trace_config.n_data_sources = 0;
	fake.config.scan_all_processes_on_start = true;
	fake_start(&fake);
	fake_remove(20);
	fake_wrap_ring(&fake);

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 10<1 -bash\n");
	assert_lacks(entries, "brief");
	rig_finish(&fake.rig);
}

TEST(after_a_clear_names_come_again_when_mentioned)
{
	set_up();
	fake_process(20, 1, "other", "other", "");
	fake_start(&fake);
	fake_mention(&fake, 10);
	fake_mention(&fake, 20);
	fake_entries(&fake);
	fake_remove(10);
	fake.rig.type->clear_state(fake.rig.source);
	fake_mention(&fake, 10);

	const char *entries = fake_entries(&fake);
	ck_assert_uint_eq(count_of(entries, "-bash"), 2);
	ck_assert_uint_eq(count_of(entries, "other"), 1);
	rig_finish(&fake.rig);
}

TEST(a_stuck_process_costs_only_its_own_command_line)
{
	set_up();
	fake_process(20, 1, "stuck", "", "");
	ck_assert(!unlink("proc/20/cmdline") && !mkfifo("proc/20/cmdline", 0600));
	fake_start(&fake);
	fake_mention(&fake, 20);
	fake_mention(&fake, 10);

	const char *entries = fake_entries(&fake);
	assert_contains(entries, "P 20<1 stuck (comm)\n");
	assert_contains(entries, "P 10<1 -bash\n");
	assert_contains(rig_notes(&fake.rig), "reading /proc/20 hangs");
	rig_finish(&fake.rig);
}

TEST(fields_without_effect_get_one_warning)
{
	set_up();
	fake.config.resolve_process_fds = true;
	fake.config.scan_smaps_rollup = true;
	fake_start(&fake);
	ck_assert_uint_eq(count_of(rig_notes(&fake.rig), "resolve_process_fds has no effect"), 1);
	assert_contains(rig_notes(&fake.rig),
			"scan_smaps_rollup has no effect: it needs proc_stats");
	ck_assert(!fake.rig.notes.has_shortfall);
	rig_finish(&fake.rig);
}

/* Events that were lost or reordered leave histories that no kernel could have made. */
TEST_LOOP(any_history_gives_a_well_formed_trace, 3)
{
	uint64_t seed = _i + 1;

	set_up();
	fake_start(&fake);
	for (int batch = 0; batch < 400; batch++) {
		struct task_change changes[20];
		int32_t tid = 1 + (int32_t)(test_random(&seed) % 40);
		uint64_t now_ns = clock_boot_ns();

		for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
			changes[i] = (struct task_change){
				.time_ns = now_ns - test_random(&seed) % (5 * NS_PER_MS),
				.kind = test_random(&seed) % (TASK_FREED + 1),
				.tid = (int32_t)(test_random(&seed) % 40),
				.actor = (int32_t)(test_random(&seed) % 40),
				.comm = "name",
				.path = "/bin/path",
			};
		fake.rig.type->on_seen(
			fake.rig.source,
			&(struct seen){ changes, ARRAY_SIZE(changes), &tid, 1,
					.complete_until_ns = batch % 3 ? now_ns : 0 });
		if (batch % 50 == 25) {
			rig_flush(&fake.rig, FLUSH_PERIODIC);
			fake_wrap_ring(&fake);
		}
	}
	const char *entries = fake_entries(&fake);
	assert_contains(entries, "/bin/path");
	assert_lacks(entries, "P 0<");
	assert_lacks(entries, " in 0");
	rig_finish(&fake.rig);
}
