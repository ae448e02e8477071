/* --profile and --stacks, on programs without frame pointers. */
#include <signal.h>
#include <unistd.h>

#include "tests/live/stacks_support.h"

/* Emulated CPUs take turns, so the recorder may not run at all during a short scene. */
static int scene_ms(int ms)
{
	return getenv("TEST_IN_GUEST") ? 5 * ms : ms;
}

static const char *profile_of(const char *command)
{
	test_need_unwinder();
	shell_ok("tracetap -o " TRACE " --profile=999 --only-command -- %s", command);
	return folded(TRACE, "cpu");
}

TEST(a_profile_names_every_frame_up_to_the_start)
{
	const char *lines = profile_of("stack_actor spin 200");

	assert_all_match(lines, ";spin_leaf", "^stack_actor;_start;.*;main;spin_outer;spin_leaf");
	ck_assert_int_ge(weight_of(lines, ";spin_leaf"), 50);
	ck_assert_int_eq(weight_of(lines, "^(stack_actor|tracetap);"), weight_of(lines, "."));
	ck_assert_str_eq(
		trace_report(TRACE,
			     ".functions.cpu.functions[] | select(.name == \"spin_outer\")"
			     "| [.total_ns > 10 * .self_ns, (.file | test(\"/stack_actor$\"))]"),
		"[true,true]");
	assert_contains(shell_ok("tracetap report " TRACE), "spin_leaf < spin_outer < main\n");
	assert_contains(shell_ok("tracetap dump --event sample " TRACE),
			";main;spin_outer;spin_leaf");
	ck_assert_int_eq(
		trace_query_number(
			TRACE, "select count(*) from perf_sample where callsite_id is not null"),
		weight_of(lines, "."));
	ck_assert_int_eq(
		trace_query_number(
			TRACE,
			"select count(distinct build_id) from stack_profile_frame f "
			"join stack_profile_mapping m on f.mapping = m.id "
			"where f.name = 'spin_leaf' and rel_pc > 0 and length(build_id) >= 16"),
		1);
	/* An emulated CPU may not keep up with this rate. */
	if (!getenv("TEST_IN_GUEST"))
		trace_assert_imports_cleanly(TRACE);
}

TEST(stacks_pass_through_a_signal_frame)
{
	assert_all_match(profile_of("stack_actor signal 100"), ";spin_leaf",
			 ";main;interrupted;.*;on_signal;spin_outer;spin_leaf");
}

TEST(stacks_pass_through_the_vdso)
{
	profile_of("stack_actor vdso 150");
	ck_assert_str_eq(trace_dump(TRACE,
				    "[.[].fields | select(.offsets // \"\" | contains(\"[vdso]\"))"
				    "| .stack | contains(\";main;\")] | unique"),
			 "[true]");
}

TEST(stacks_pass_through_the_plt)
{
	static const char in_plt[] = ";stack_actor\\+0x[0-9a-f]+$";
	const char *lines = profile_of("stack_actor plt 300");

	ck_assert_int_eq(weight_of(lines, "truncated.*(stack_actor\\+|mutexattr)"), 0);
	/* Some processors never take an interrupt at the PLT's one jump. */
	if (!weight_of(lines, in_plt))
		test_skip("no sample fell into the PLT");
	ck_assert_int_eq(
		weight_of(lines, test_format(";(_dl_init|__libc_start_main)(;.*)?%s", in_plt)),
		weight_of(lines, in_plt));
}

TEST(a_library_that_was_loaded_and_closed_is_named)
{
	assert_all_match(profile_of("stack_actor dlopen 100"), ";adler32_z",
			 ";main;use_loaded_library;adler32_z");
}

TEST(a_stack_that_outgrows_its_copy_is_marked_and_its_memory_stays_out)
{
	const char *lines = profile_of("stack_actor spin-deep 100");
	size_t size;
	const char *bytes = test_read_file(TRACE, &size);

	/* arm64 saves a return address at the near end of its frame, so one more is within reach.
	 */
	assert_all_match(
		lines, ";spin_leaf",
		test_format("^stack_actor;\\[truncated\\];%sbelow_large_frame;spin_outer;spin_leaf",
			    unwind_native == &unwind_arm64 ? "(spin_deep;)?" : ""));
	ck_assert_ptr_null(memmem(bytes, size, "SECRET", 6));
	ck_assert_int_eq(atoll(trace_report(TRACE, ".functions.cpu.truncated_samples")),
			 weight_of(lines, "truncated"));
	ck_assert_int_eq(trace_query_number(TRACE, "select count(unwind_error) from perf_sample"),
			 weight_of(lines, "truncated"));
}

TEST(short_lived_programs_are_named_after_their_deletion)
{
	test_write_file("run",
			"for i in $(seq 12); do\n"
			"  cp \"$(command -v stack_actor)\" brief; ./brief spin 4; rm brief\n"
			"done\n");

	const char *lines = profile_of("sh run");
	assert_all_match(lines, "^brief;.*;spin_leaf",
			 "^brief;_start;.*;main;spin_outer;spin_leaf");
	ck_assert_int_gt(weight_of(lines, "^brief;.*;spin_leaf"), 12);
}

/* ftrace may tell of a thread's end before its samples have been unwound. */
TEST(the_threads_of_late_samples_do_not_count_as_unnamed)
{
	test_need_kernel();
	test_run_alone();
	test_write_file("run", "for i in $(seq 300); do seq 100000 >/dev/null; done; sleep 0.3");

	const char *said = shell_ok("tracetap -o " TRACE " --profile=999 --only-command "
				    "sched/sched_process_exit -- sh run 2>&1");
	assert_contains(said, " processes named, ");
	/* The pid filter lets through the freeing of a stranger, if it interrupts our command. */
	ck_assert_int_le(atoi(strstr(said, " named, ") + strlen(" named, ")), 2);
}

TEST(a_program_deleted_before_the_recording_is_named)
{
	test_need_unwinder();
	shell_ok("cp \"$(command -v stack_actor)\" gone");

	struct job actor = job_start("./gone spin 60000");
	test_wait_until(shell("grep -q /gone /proc/%d/maps", actor.pid).status == 0);
	unlink("gone");
	test_wait_until(shell("tracetap -q -o " TRACE " -t 200ms --profile=999 --pid %d &&"
			      "tracetap report --folded cpu " TRACE " | grep -q spin_leaf",
			      actor.pid)
				.status == 0);
	kill(actor.pid, SIGKILL);
	job_wait(&actor);
	assert_all_match(folded(TRACE, "cpu"), ";spin_leaf", "^gone;.*;main;spin_outer;spin_leaf");
	ck_assert_int_eq(weight_of(folded(TRACE, "cpu"), "^gone;"),
			 weight_of(folded(TRACE, "cpu"), "."));
}

/* Its program and its /tmp exist only inside, and its pid there is another. */
TEST(a_containers_program_and_generated_code_are_named)
{
	test_write_file("run", "actor=$(command -v stack_actor)\n"
			       "exec 3<\"$actor\"\n"
			       "mount -t tmpfs -o size=256m none /tmp\n"
			       "cat <&3 >/tmp/inside; chmod +x /tmp/inside\n"
			       "/tmp/inside jit $1\n");

	test_need_unwinder();
	/* Its files can be reached only while it lives, and an emulator may run no other CPU
	 * meanwhile. */
	shell_ok("%s tracetap -o " TRACE " --profile=%d --only-command -- "
		 "unshare -mpf --mount-proc sh -e run %d",
		 getenv("TEST_IN_GUEST") ? "taskset -c 0" : "", getenv("TEST_IN_GUEST") ? 99 : 999,
		 scene_ms(200));

	const char *lines = folded(TRACE, "cpu");
	ck_assert_msg(weight_of(lines, "^inside;.*;main;run_generated_code;JS:count down:fast") >
			      30,
		      "%s", lines);
	ck_assert_int_eq(weight_of(lines, "\\[anon\\]"), 0);
}

TEST(blocks_are_weighed_by_their_length)
{
	test_need_unwinder();
	shell_ok("tracetap -o " TRACE " --stacks --only-command -- stack_actor sleep 400");

	const char *lines = folded(TRACE, "blocked");
	long long main_us = weight_of(lines, "^stack_actor;.*;main;sleep_in_two_threads;sleep_"
					     "outer;sleep_leaf;.*nanosleep.*schedule");
	long long thread_us = weight_of(lines, "^napper;.*;sleeping_thread;sleep_leaf;");
	long long whole_us = atoll(trace_report(TRACE, ".trace.duration_ns")) / 1000;

	/* A thread's timer starts a little before it leaves the CPU. */
	ck_assert_msg(main_us > 350000 && main_us <= whole_us, "%s", lines);
	ck_assert_msg(thread_us > 150000 && thread_us <= whole_us, "%s", lines);
	ck_assert_str_eq(
		trace_report(TRACE,
			     ".functions.blocked.paths[0].stack | index(\"sleep_outer\") > 0"),
		"true");
	assert_contains(shell_ok("tracetap report " TRACE), "Functions blocked");
	ck_assert_int_eq(trace_query_number(TRACE, "select count(*) from stack_sample"),
			 atoll(trace_dump(TRACE, "map(select(.event == \"blocked\")) | length")));
	trace_assert_imports_cleanly(TRACE);
}

TEST(preemption_is_not_blocking)
{
	test_need_unwinder();
	shell_ok("tracetap -o " TRACE " --stacks --only-command -- taskset -c 0 sh -c "
		 "'stack_actor spin 100 & stack_actor spin 100; wait'");

	const char *lines = folded(TRACE, "blocked");
	ck_assert_int_eq(weight_of(lines, ";spin_leaf"), 0);
	ck_assert_int_gt(weight_of(lines, "^sh;.*wait"), 100000);
	ck_assert_int_eq(weight_of(lines, "do_task_dead"), 0);
}

TEST(a_long_sleep_has_its_whole_stack_however_large)
{
	test_need_unwinder();
	shell_ok("tracetap -o " TRACE " --stacks --only-command -- stack_actor sleep-deep 700");
	ck_assert_int_gt(weight_of(folded(TRACE, "blocked"),
				   ";main;sleep_deep;below_large_frame;sleep_outer;sleep_leaf;"),
			 600000);
}

TEST(a_process_that_hung_before_the_recording_has_its_stack)
{
	test_need_unwinder();

	struct job actor = job_start("stack_actor hang >said");
	test_wait_until(
		shell("grep -q waiting said && grep -q '^State:.S' /proc/%d/status", actor.pid)
			.status == 0);
	shell_ok("tracetap -o " TRACE " -t 300ms --stacks --pid %d", actor.pid);
	kill(actor.pid, SIGKILL);
	job_wait(&actor);

	const char *lines = folded(TRACE, "blocked");
	assert_all_match(lines, ".", "^stack_actor;.*;wait_for_ever;.*pause.*;");
	ck_assert_int_gt(weight_of(lines, "."), 250000);
}

TEST(every_block_is_sampled_or_counted_as_lost)
{
	test_need_unwinder();
	test_run_alone();

	struct job recording = recording_start_config(
		"data_sources { config { name: 'linux.perf' perf_event_config { ring_buffer_pages: "
		"16"
		" timebase { counter: SW_CONTEXT_SWITCHES period: 1 name: 'blocked' }"
		" callstack_sampling { scope { target_cmdline: 'stack_actor' } } } } }");
	recording_pause(&recording);
	shell_ok("taskset -c 0 stack_actor ping-pong 500");
	kill(recording.pid, SIGCONT);

	const char *messages = recording_stop(&recording);
	assert_contains(messages, "linux.perf's rings filled up");
	assert_lacks(messages, " 0 lost");
	ck_assert_str_eq(trace_report(TRACE, ".trust.complete"), "false");
}

TEST(each_piece_of_a_rotating_recording_has_its_own_frames)
{
	test_need_unwinder();
	shell_ok("tracetap -o piece.pftrace --rotate-time 200ms --profile=999 --stacks "
		 "--only-command "
		 "-- stack_actor spin %d",
		 scene_ms(600));

	char *pieces = test_format("%s", shell_ok("ls piece*"));
	int with_samples = 0;
	for (char *piece; (piece = strtok_r(pieces, "\n", &pieces));) {
		assert_lacks(trace_report(piece, ".trust.problems"), "stacks");
		with_samples += strstr(shell("tracetap report --folded cpu %s", piece).out,
				       ";main;spin_outer;spin_leaf") != NULL;
	}
	ck_assert_int_ge(with_samples, 2);
}

TEST(a_wrapped_ring_keeps_the_frames_of_its_samples)
{
	test_need_unwinder();
	test_run_alone();
	assert_contains(shell("tracetap -o " TRACE " -b 64kb --stacks --only-command -- "
			      "taskset -c 0 stack_actor ping-pong 4000")
				.err,
			"wrapped");
	ck_assert_int_gt(weight_of(folded(TRACE, "blocked"), ";main;ping_pong;.*read;.*pipe_read"),
			 0);
	assert_lacks(trace_report(TRACE, ".trust.problems"), "stacks");
	ck_assert_int_eq(
		trace_query_number(TRACE, "select count(*) - count(callsite_id) from stack_sample"),
		0);
}

TEST(a_missing_library_costs_only_stacks_and_probes)
{
	const char *recorder = "LD_LIBRARY_PATH=. tracetap -o " TRACE " -t 50ms";

	test_need_kernel();
	test_write_file("libdw.so.1", "");
	assert_lacks(shell_ok("%s 2>&1", recorder), "libdw");

	struct outcome outcome = shell("%s --strict --profile sched/sched_switch", recorder);
	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "libdw.so.1");
	outcome = shell("%s --probe stack_actor:main", recorder);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "libdw.so.1");
}

TEST(misuse_is_explained)
{
	assert_contains(shell("tracetap -o t --profile 999").err, "--profile=999");
	assert_contains(shell("tracetap -o t --profile=0").err, "from 1 to");
	test_need_kernel();
	shell_ok("tracetap -o " TRACE " -t 50ms");

	struct outcome outcome = shell("tracetap report --folded blocked " TRACE);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "record with --stacks");
}
