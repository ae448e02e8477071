/* Programs and recorders that start, stop, fork, stall and crash. */
#include "tests/sdk/recorder.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"

#define SMALL_MEMORY "producers { producer_name: 'sdk_actor' shm_size_kb: 32 page_size_kb: 4 }"

TEST_BOTH(program_first_and_three_recordings)
{
	struct job actor = job_start("sdk_actor mark=unseen touch=up "
				     "until=on mark=take0 touch=0 until=off mark=unseen touch=off0 "
				     "until=on mark=take1 touch=1 until=off mark=unseen touch=off1 "
				     "until=on mark=take2 touch=2 until=off touch=off2");

	await_file("up");
	for (int take = 0; take < 3; take++) {
		struct recorder recorder = recorder_start(_i, TRACK_EVENTS);

		await_file(test_format("%d", take));
		recorder_stop(&recorder);
		ck_assert_str_eq(events_in(TRACE), test_format("plain/take%d ", take));
		await_file(test_format("off%d", take));
	}
	actor_finish(&actor);
	trace_assert_imports_cleanly(TRACE);
}

TEST(two_recordings_at_once)
{
	struct recorder first = recorder_start_to(TRACED, TRACK_EVENTS, "first");
	struct recorder second = recorder_start_to(TRACED, TRACK_EVENTS, "second");
	struct job actor = job_start("sdk_actor mark=both touch=up await=go mark=one");

	await_file("up");
	recorder_stop(&first);
	touch("go");
	actor_finish(&actor);
	recorder_stop(&second);
	ck_assert_str_eq(events_in("first"), "plain/both ");
	ck_assert_str_eq(events_in("second"), "plain/both plain/one ");
}

static void record_running_threads(int kind, const char *first_steps)
{
	struct job actor = job_start("sdk_actor %s spin=done", first_steps);

	for (int nonempty = 0; nonempty < 4;) {
		struct recorder recorder = recorder_start(kind, TRACK_EVENTS);

		usleep(20000);
		recorder_stop(&recorder);
		assert_lacks(events_in(TRACE), "?");
		ck_assert_uint_eq(gaps_in(TRACE), 0);
		nonempty += *events_in(TRACE) != '\0';
	}
	touch("done");
	actor_finish(&actor);
}

TEST_BOTH(recordings_come_and_go_under_running_threads)
{
	record_running_threads(_i, "");
}

TEST_LOOP(a_sandbox_may_refuse_membarrier_before_or_after_the_start, 2)
{
	record_running_threads(TRACETAP, _i ? "init sandbox" : "sandbox");
}

TEST_BOTH(program_outlives_a_killed_recorder)
{
	struct recorder recorder = recorder_start(_i, TRACK_EVENTS);
	struct job actor = job_start("sdk_actor slices=10 touch=up until=off slices=10 touch=off "
				     "until=on mark=again");

	await_file("up");
	kill(recorder.service, SIGKILL);
	job_wait(&recorder.job);
	await_file("off");
	recorder = recorder_start(TRACETAP, TRACK_EVENTS);
	actor_finish(&actor);
	recorder_stop(&recorder);
	ck_assert_str_eq(events_in(TRACE), "plain/again ");
}

TEST_BOTH(events_survive_a_crash)
{
	struct recorder recorder = recorder_start(_i, TRACK_EVENTS);

	ck_assert_int_eq(shell("exec sdk_actor slices=1000 threads=40 mark=last die").status,
			 128 + SIGKILL);
	recorder_stop(&recorder);

	const char *events = events_in(TRACE);
	ck_assert_uint_eq(count_in(events, "/slice "), 1000);
	ck_assert_uint_eq(count_in(events, "/work "), 40 * 50);
	ck_assert_uint_eq(count_in(events, "/last "), 1);
	trace_assert_imports_cleanly(TRACE);
}

TEST_BOTH(many_threads)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor threads=100 turns=100");
	ck_assert_uint_eq(count_in(events_in(TRACE), "/work "), 200 * 50);
	assert_rows("select count(*), min(slices), max(slices), min(shortest) >= 0 from (select "
		    "count(*) as slices, min(dur) as shortest from slice group by track_id)",
		    "200,50,50,1");
}

TEST_BOTH(fork_and_exec)
{
	/* ThreadSanitizer otherwise refuses a new thread in the child of a threaded program. */
	setenv("TSAN_OPTIONS", "die_after_fork=0", 1);
	recorder_run(_i, TRACK_EVENTS, "sdk_actor mark=parent threads=2 fork mark=both exec=after");
	ck_assert_uint_eq(count_in(events_in(TRACE), "/both "), 2);
	trace_assert_imports_cleanly(TRACE);
	assert_rows("select group_concat(name, '+') from (select s.name, upid from slice s join "
		    "thread_track k on s.track_id = k.id join thread t using (utid) where "
		    "is_main_thread order by ts) group by upid order by 1",
		    "both+after parent+both+after");
}

TEST_BOTH(stalled_recorder_costs_only_marked_loss)
{
	struct recorder recorder = recorder_start(_i, TRACK_EVENTS SMALL_MEMORY);
	struct job actor = job_start("sdk_actor begin=outer begin=ends_unseen touch=up await=go "
				     "slices=100000 end begin=begins_unseen touch=flooded "
				     "await=again end mark=resumed end");

	await_file("up");
	kill(recorder.service, SIGSTOP);
	touch("go");
	await_file("flooded");
	kill(recorder.service, SIGCONT);
	/* The answer to a flush follows the commits, so the memory is free again after it. */
	if (_i == TRACED)
		shell_ok("perfetto --clone 1 -o flushed");
	else
		shell_ok("tracetap snapshot -o flushed %d", recorder.service);
	touch("again");
	actor_finish(&actor);
	recorder_stop(&recorder);

	assert_lacks(events_in(TRACE), "?");
	ck_assert_uint_ge(gaps_in(TRACE), 1);
	assert_rows("select name, depth, min(dur) >= 0 from slice group by 1, 2 order by 1",
		    "ends_unseen,1,1 outer,0,1 resumed,1,1 slice,2,1");
}

TEST_BOTH(loss_just_before_exit_is_reported)
{
	struct recorder recorder = recorder_start(_i, TRACK_EVENTS SMALL_MEMORY);
	struct job actor = job_start("sdk_actor init touch=up await=go slices=100000");

	await_file("up");
	kill(recorder.service, SIGSTOP);
	touch("go");
	actor_finish(&actor);
	kill(recorder.service, SIGCONT);
	recorder_stop(&recorder);
	ck_assert_uint_gt(count_in(events_in(TRACE), "/slice "), 500);
	ck_assert_int_gt(
		trace_query_number(TRACE,
				   "select sum(value) from stats where severity = 'data_loss'"),
		0);
}

TEST_BOTH(signal_handlers_write_or_mark_a_loss)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor mark=first alarms=10 mark=last");

	const char *events = events_in(TRACE);
	assert_lacks(events, "?");
	assert_contains(events, "/last ");
	ck_assert(count_in(events, "/alarm ") >= 10 || gaps_in(TRACE) > 0);
}

static size_t clears_in(const char *path)
{
	struct trace_file *trace = trace_load(path);
	size_t clears = 0;

	TRACE_FOR_EACH(packet, trace)
		clears += packet->trace_packet_defaults && packet->sequence_flags & 1;
	return clears;
}

TEST_BOTH(state_is_cleared_on_request)
{
	for (int marks = 8, clears = 0; clears < 3; marks *= 2) {
		recorder_run(_i, TRACK_EVENTS "incremental_state_config { clear_period_ms: 100 }",
			     test_format("sdk_actor $(yes 'mark=x nap' | head -%d)", marks));
		ck_assert_uint_eq(count_in(events_in(TRACE), "plain/x "), marks);
		clears = (int)clears_in(TRACE);
	}
}

static void assert_names_are_kept(const char *path, int sum)
{
	ck_assert_int_eq(rename(path, TRACE), 0);
	assert_rows(
		"select s.name, t.name, p.name, extract_arg(p.arg_set_id, "
		"'chrome.process_label[0]') from slice s join thread_track k on s.track_id = k.id "
		"join thread t using (utid) join process p using (upid) group by 1, 2",
		"slice,sdk_actor,sdk_actor,kept");
	assert_rows(
		"select name, cast(max(value) as int) from counter join process_counter_track k "
		"on track_id = k.id",
		test_format("sum,%d", sum));
	/* A file may begin in the middle of a slice. */
	assert_rows("select name from stats where value > 0 and severity in ('error', 'data_loss') "
		    "and name != 'misplaced_end_event'",
		    "");
}

/* Little enough is written that the library never declares its names a second time. */
TEST(snapshots_of_a_wrapped_ring_have_names)
{
	struct recorder recorder = recorder_start(TRACETAP, "buffers { size_kb: 32 }" TRACK_EVENTS);
	struct job actor = job_start("sdk_actor label=kept add $(for take in 1 2 3 4; do "
				     "echo slices=1000 add touch=$take await=go$take; done)");

	for (int take = 1; take <= 4; take++) {
		await_file(test_format("%d", take));
		/* Flushed first, since a ring stretches for what a snapshot's own flush brings. */
		shell_ok("tracetap flush && tracetap snapshot -o snapshot && touch go%d", take);

		size_t count = count_in(events_in("snapshot"), "plain/slice ");
		ck_assert(count > 100 && count < 1000);
		assert_lacks(events_in("snapshot"), "?");
	}
	actor_finish(&actor);
	recorder_stop(&recorder);
	assert_names_are_kept("snapshot", 5);
}

TEST(rotated_pieces_have_names_and_every_event_once)
{
	struct recorder recorder =
		recorder_start_to(TRACETAP, TRACK_EVENTS, "piece.pftrace --rotate-size 64kb");
	const char *last = NULL;
	size_t pieces = 0;
	size_t count = 0;

	shell_ok("sdk_actor label=kept add slices=6000 add slices=1");
	assert_contains(recorder_stop(&recorder), " 0 lost");
	for (char *list = (char *)shell_ok("ls -v piece*"), *path;
	     (path = strsep(&list, "\n")) && *path; pieces++) {
		const char *events = events_in(path);

		assert_lacks(events, "?");
		count += count_in(events, "plain/slice ");
		last = *events ? path : last;
	}
	ck_assert_uint_ge(pieces, 4);
	ck_assert_uint_eq(count, 6001);
	ck_assert_ptr_nonnull(last);
	assert_names_are_kept(last, 2);
}

TEST_BOTH(trigger_just_before_exit)
{
	struct recorder recorder = recorder_start(
		_i, TRACK_EVENTS "trigger_config { trigger_mode: STOP_TRACING "
				 "trigger_timeout_ms: 60000 triggers { name: 'stop' } }");

	ck_assert_str_eq(shell_ok("sdk_actor mark=cause trigger=stop"), "0\n");
	actor_finish(&recorder.job);
	ck_assert_str_eq(events_in(TRACE), "plain/cause ");
}

TEST(without_a_recorder)
{
	ck_assert_str_eq(shell_ok("sdk_actor categories tracks threads=3 trigger=x trigger="),
			 test_format("%d\n%d\n", -ENOTCONN, -EINVAL));
}

static int bind_socket(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

TEST(finds_a_socket_in_a_new_directory_that_listens_late)
{
	setenv("PERFETTO_PRODUCER_SOCK_NAME", "a/b/socket", 1);

	struct job actor = job_start("sdk_actor init touch=up await=done");
	await_file("up");
	shell_ok("mkdir -p a/b");

	AUTO_FD int listener = bind_socket("a/b/socket");
	usleep(100000);
	ck_assert_int_eq(listen(listener, 1), 0);

	AUTO_FD int connection = accept(listener, NULL, NULL);
	ck_assert_int_ge(connection, 0);
	touch("done");
	actor_finish(&actor);
}

TEST(silent_recorder_delays_only_the_start)
{
	AUTO_FD int listener = bind_socket(getenv("PERFETTO_PRODUCER_SOCK_NAME"));

	ck_assert_int_eq(listen(listener, 1), 0);
	shell_ok("sdk_actor slices=1000 threads=3");
}

TEST(nonsense_from_the_recorder_is_harmless)
{
	AUTO_FD int listener = bind_socket(getenv("PERFETTO_PRODUCER_SOCK_NAME"));
	uint64_t seed = 1;

	ck_assert_int_eq(listen(listener, 1), 0);

	struct job actor = job_start("sdk_actor spin=done");
	for (int round = 0; round < 4; round++) {
		AUTO_FD int connection = accept(listener, NULL, NULL);

		for (int i = 0; i < 200; i++) {
			uint8_t frame[4 + 60] = { 60, 0, 0, 0, 0x10, 2 + i % 3, 0x32, 56 };

			for (size_t at = 8; at < sizeof(frame); at++)
				frame[at] = (uint8_t)test_random(&seed) % 64;
			send(connection, frame, sizeof(frame), MSG_NOSIGNAL | MSG_DONTWAIT);
		}
	}
	touch("done");
	actor_finish(&actor);
}

static long library_wake_ups(pid_t pid)
{
	return atol(shell_ok("cd /proc/%d/task; for task in *; do "
			     "if [ \"$(cat $task/comm)\" = libtracetap ]; then "
			     "sed -n 's/^voluntary_ctxt_switches://p' $task/status; fi; done",
			     pid));
}

static bool sleeps_undisturbed(pid_t pid)
{
	long before = library_wake_ups(pid);

	usleep(1100000);
	return before > 0 && library_wake_ups(pid) == before;
}

TEST_LOOP(idle_library_does_not_wake, 2)
{
	struct recorder recorder = { 0 };

	if (_i)
		recorder = recorder_start(TRACETAP, TRACK_EVENTS);

	struct job actor = job_start("sdk_actor mark=x touch=up await=done");
	await_file("up");
	ck_assert(sleeps_undisturbed(actor.pid) || sleeps_undisturbed(actor.pid));
	touch("done");
	actor_finish(&actor);
	if (_i)
		recorder_stop(&recorder);
}
