/* -d, -D, --notify-fd and systemd's readiness, and a job that was written for perfetto. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "tests/live/cli_support.h"

/* So that a recording ends even if its test fails. */
#define BOUNDED "duration_ms: 170000 "
#define START_TRIGGER                                                              \
	"trigger_config { trigger_mode: START_TRACING trigger_timeout_ms: 170000 " \
	"triggers { name: 'go' } } "

static void prepare(const char *fields)
{
	test_need_kernel();
	serials_configure(fields);
	/* Background recordings become our children, so their exit status can be read. */
	ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

static pid_t pid_in(const char *printed)
{
	pid_t pid = atoi(printed);

	ck_assert_int_gt(pid, 0);
	ck_assert_str_eq(printed, test_format("%d\n", pid));
	return pid;
}

static void await_success(pid_t pid)
{
	int status;

	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	ck_assert_int_eq(status, 0);
}

static void finish(pid_t pid)
{
	kill(pid, SIGTERM);
	await_success(pid);
}

static const char *const background_flags[] = { "-d", "--background", "-D", "--background-wait" };

TEST_LOOP(the_background_lets_go_of_its_caller_and_misses_nothing, ARRAY_SIZE(background_flags))
{
	prepare(BOUNDED);
	/* The substitution ends only when nothing holds its pipe. */
	pid_t pid = pid_in(
		shell_ok("echo $(tracetap %s -c config.pbtxt -o t 2>&1)", background_flags[_i]));

	serials_emit(10);
	ck_assert_int_eq(getsid(pid), pid);
	ck_assert_str_eq(shell_ok("readlink /proc/%d/cwd", pid), "/\n");
	finish(pid);
	serials_assert_range("t", 1, 10);
}

TEST(in_the_background_a_log_file_still_gets_the_summary)
{
	prepare(BOUNDED);
	finish(pid_in(shell_ok("tracetap -d -c config.pbtxt -o t 2>log")));
	assert_contains(test_read_file("log", NULL), "tracetap: wrote ");
}

TEST_LOOP(a_failed_start_reaches_the_caller, ARRAY_SIZE(background_flags))
{
	prepare(BOUNDED);
	struct outcome outcome =
		shell("tracetap %s -c config.pbtxt -o absent/t", background_flags[_i]);

	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(outcome.out, "");
	assert_contains(outcome.err, "absent/t: No such file");
}

TEST(lower_d_returns_while_the_start_is_held)
{
	prepare(BOUNDED START_TRIGGER);
	pid_t pid = pid_in(shell_ok("tracetap -d -c config.pbtxt -o t"));

	serials_emit(2);
	shell_ok("tracetap trigger go");
	serials_emit(3);
	finish(pid);
	serials_assert_range("t", 3, 5);
}

TEST(upper_d_returns_only_once_it_has_started)
{
	prepare(BOUNDED START_TRIGGER);
	struct job starter = job_start("tracetap -D -c config.pbtxt -o t");

	test_wait_until(strstr(shell_ok("tracetap list"), "waiting"));
	ck_assert_int_eq(waitpid(starter.pid, NULL, WNOHANG), 0);
	shell_ok("tracetap trigger go");

	struct outcome outcome = job_wait(&starter);
	ck_assert_int_eq(outcome.status, 0);
	finish(pid_in(outcome.out));
}

TEST(the_duration_and_readiness_start_with_the_events)
{
	uint64_t launched_ns = clock_boot_ns();
	uint64_t started_ns = 0;
	uint64_t disabled_ns = 0;
	struct job job = serials_record(
		"-o t -t 300ms", "cmd_trace_start_delay { min_delay_ms: 500 max_delay_ms: 500 }");
	uint64_t ready_ns = clock_boot_ns();

	ck_assert_int_eq(job_wait(&job).status, 0);

	const struct trace_file *trace = trace_load("t");
	TRACE_FOR_EACH(packet, trace) {
		if (packet->service_event && packet->service_event->all_data_sources_started)
			started_ns = packet->timestamp;
		if (packet->service_event && packet->service_event->tracing_disabled)
			disabled_ns = packet->timestamp;
	}
	ck_assert_uint_ge(started_ns, launched_ns + 500 * NS_PER_MS);
	ck_assert_uint_ge(ready_ns, started_ns);
	ck_assert_uint_ge(disabled_ns, started_ns + 300 * NS_PER_MS);
}

TEST_LOOP(notify_fd_gets_one_byte_and_is_closed, 2)
{
	prepare(BOUNDED);
	/* od ends only when the recording has closed the pipe, and so has the command. */
	const char *printed = shell_ok("tracetap %s --notify-fd 3 -c config.pbtxt -o t %s "
				       "3>&1 >pid | od -An -tu1",
				       _i ? "-D" : "-d", _i ? "-- sleep 170" : "");

	ck_assert_str_eq(printed, "   0\n");
	shell_ok("tracetap stop");
	kill(pid_in(test_read_file("pid", NULL)), SIGTERM);
	ck_assert_int_gt(wait(NULL), 0);
}

TEST(notify_fd_hears_of_a_failed_start)
{
	prepare("");
	ck_assert_str_eq(
		shell_ok("tracetap --notify-fd 3 -c config.pbtxt -o absent/t 3>&1 | od -An -tu1"),
		"   1\n");
	ck_assert_str_eq(shell_ok("tracetap --notify-fd 3 -c absent -o t 3>&1 | od -An -tu1"),
			 "   1\n");
}

TEST(systemd_hears_of_readiness_and_the_command_cannot_speak_for_it)
{
	struct sockaddr_un address = { AF_UNIX, "notify" };
	AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char message[32] = "";

	prepare("");
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_lacks(shell_ok("NOTIFY_SOCKET=$PWD/notify tracetap -c config.pbtxt -o t -- env"),
		     "NOTIFY_SOCKET");
	ck_assert_int_gt(recv(fd, message, sizeof(message) - 1, MSG_DONTWAIT), 0);
	ck_assert_str_eq(message, "READY=1");
}

/* Every line but the first of the script runs unchanged with the perfetto command. */
TEST(a_perfetto_cron_job_needs_only_the_new_name)
{
	prepare("");
	test_write_file(
		"job",
		"set -e; perfetto=$1\n"
		"$perfetto --version >/dev/null\n"
		"$perfetto -o light.pftrace -t 200ms -b 32mb -s 10m -a app sched freq am gfx "
		"sched/sched_switch\n"
		"cat >nightly.conf <<END\n"
		"buffers: { size_kb: 8192 fill_policy: RING_BUFFER }\n"
		"data_sources: { config { name: \"linux.ftrace\" ftrace_config {\n"
		"  ftrace_events: \"sched/sched_switch\" } } }\n"
		"data_sources: { config { name: \"linux.process_stats\" } }\n"
		"write_into_file: true flush_period_ms: 30000 duration_ms: 170000\n"
		"unique_session_name: \"nightly\"\n"
		"END\n"
		"$perfetto --is_detached=nightly || [ $? = 2 ]\n"
		"$perfetto --txt -c nightly.conf -o detached.pftrace --detach=nightly\n"
		"$perfetto --is_detached=nightly\n"
		"$perfetto --query --long | grep -q nightly\n"
		"$perfetto --attach=nightly --stop\n"
		"pid=$($perfetto --background-wait --txt --config - --out waited.pftrace "
		"--no-guardrails --alert-id 1 --config-id 2 --config-uid 3 <nightly.conf)\n"
		"$perfetto --clone-by-name nightly -o clone.pftrace\n"
		"echo $pid >pid\n");
	/* cron gives no terminal and next to no environment. */
	shell_ok("env -i PATH=\"$PATH\" TRACETAP_RUNTIME_DIR=\"$TRACETAP_RUNTIME_DIR\" "
		 "PERFETTO_PRODUCER_SOCK_NAME=\"$PERFETTO_PRODUCER_SOCK_NAME\" sh job tracetap");
	finish(pid_in(test_read_file("pid", NULL)));

	static const char *const traces[] = { "light", "detached", "waited", "clone" };
	for (size_t i = 0; i < ARRAY_SIZE(traces); i++)
		ck_assert_uint_gt(
			trace_count_events(trace_load(test_format("%s.pftrace", traces[i]))), 0);
	for (size_t i = 0; i < ARRAY_SIZE(traces); i++)
		trace_assert_imports_cleanly(test_format("%s.pftrace", traces[i]));
}
