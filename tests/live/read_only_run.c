/* Control without a writable /run, in a network namespace of the test's own. */
#include <sched.h>
#include <sys/mount.h>

#include "collector/control/socket.h"
#include "tests/live/serials.h"

static void take_run_away(void)
{
	test_need_kernel();
	if (unshare(CLONE_NEWNET) < 0)
		test_skip("no network namespace can be made");
	ck_assert_int_eq(mount("none", "/run", "tmpfs", MS_RDONLY, NULL), 0);
	unsetenv("TRACETAP_RUNTIME_DIR");
}

TEST(list_snapshot_and_names_work)
{
	take_run_away();
	struct job job = serials_record("-o t --name one --strict", "");
	unsigned last = serials_emit(10);

	assert_contains(shell_ok("tracetap list"), test_format("%d  one", job.pid));
	assert_contains(shell("tracetap -c config.pbtxt -t 1ms -o u --name one").err,
			"already running");
	shell_ok("tracetap -c config.pbtxt -t 1ms -o u --name two && tracetap snapshot -o s one");
	serials_assert_range("s", 1, last);
	shell_ok("tracetap stop one && tracetap -c config.pbtxt -t 1ms -o u --name one");
	ck_assert_int_eq(job_wait(&job).status, 0);
}

TEST(another_users_socket_is_not_taken_for_a_recording)
{
	take_run_away();
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	ck_assert_int_eq(control_bind(fd, -1, CONTROL_ABSTRACT "1-1" CONTROL_SUFFIX), 0);
	ck_assert_int_eq(seteuid(65534), 0);
	ck_assert_int_eq(listen(fd, 8), 0);
	ck_assert_int_eq(seteuid(0), 0);
	ck_assert_str_eq(shell_ok("tracetap list --json"), "[]\n");
}
