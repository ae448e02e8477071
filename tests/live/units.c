/* The shipped systemd units and cron job, with their commands run as systemd and cron would. */
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/live/serials.h"

/* A command of a file in packaging/, with its paths moved into the test's directory. */
static const char *command_in(const char *file, const char *start)
{
	return shell_ok("sed -z 's/\\\\\\n//g' '%s' | sed -n -e 's|/usr/bin/tracetap|tracetap|' "
			"-e 's|/usr/share/tracetap|%s|' -e 's|/var/log/tracetap|log|g' "
			"-e 's/[%%\\\\]%%/%%/g' -e 's/^%s//p' | tr -d '\\n'",
			test_source_path(test_format("packaging/%s", file)), test_source_path("."),
			start);
}

TEST(the_flight_recorder_notifies_and_saves_on_reload)
{
	const char *unit = "systemd/tracetap-flight-recorder.service";
	struct sockaddr_un address = { AF_UNIX, "notify" };
	int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char message[32] = "";

	test_need_kernel();
	shell_ok("mkdir log");
	ck_assert_int_eq(bind(manager, (struct sockaddr *)&address, sizeof(address)), 0);
	struct job job =
		job_start("env NOTIFY_SOCKET=$PWD/notify %s", command_in(unit, "ExecStart="));
	test_wait_until(recv(manager, message, sizeof(message) - 1, MSG_DONTWAIT) > 0);
	ck_assert_str_eq(message, "READY=1");

	shell_ok("MAINPID=%d; %s", job.pid, command_in(unit, "ExecReload="));
	recording_stop(&job);
	ck_assert_uint_gt(trace_count_events(trace_load("log/flight.pftrace.0")), 0);
	ck_assert_uint_gt(trace_count_events(trace_load("log/flight.pftrace")), 0);
}

TEST_LOOP(the_timer_and_the_cron_job_write_a_dated_sample, 2)
{
	test_need_kernel();
	shell_ok("mkdir log && %s -t 100ms",
		 _i ? command_in("tracetap.cron", "17 .* root ")
		    : command_in("systemd/tracetap-sample.service", "ExecStart="));

	const char *path = shell_ok("printf %%s log/sample-2*-*-*-????.pftrace");
	ck_assert_uint_gt(trace_count_events(trace_load(path)), 0);
}

TEST(systemd_accepts_the_units)
{
	test_need_program("systemd-analyze");
	shell_ok("for unit in '%s'/*; do "
		 "sed \"s|/usr/bin/tracetap|$(command -v tracetap)|\" \"$unit\" >${unit##*/}; done",
		 test_source_path("packaging/systemd"));

	struct outcome outcome = shell("systemd-analyze verify --man=no ./tracetap-*");
	ck_assert_int_eq(outcome.status, 0);
	assert_lacks(outcome.err, "tracetap-");
}
