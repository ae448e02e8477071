#include "tests/support/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "tests/support/test.h"

#define FORMAT_ARGUMENTS(format)                                     \
	({                                                           \
		va_list args;                                        \
		char *text;                                          \
		va_start(args, format);                              \
		ck_assert_int_ge(vasprintf(&text, format, args), 0); \
		va_end(args);                                        \
		(const char *)test_keep(text);                       \
	})

static int capture_file(void)
{
	int fd = memfd_create("output", MFD_CLOEXEC);

	ck_assert_int_ge(fd, 0);
	/* A memfd's offset is not locked, so parallel writers would overwrite each other. */
	fcntl(fd, F_SETFL, O_APPEND);
	return fd;
}

static struct job spawn(const char *command)
{
	struct job job = { .out_fd = capture_file(), .err_fd = capture_file() };

	job.pid = fork();
	if (job.pid == 0) {
		/* Check ends a test's group with SIGKILL, which would leave tracefs instances. */
		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(job.out_fd, STDOUT_FILENO);
		dup2(job.err_fd, STDERR_FILENO);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(127);
	}
	ck_assert_int_gt(job.pid, 0);
	return job;
}

static const char *take_output(int *fd)
{
	const char *text = test_read_file(test_format("/proc/self/fd/%d", *fd), NULL);

	fd_cleanup(fd);
	return text;
}

struct outcome job_wait(struct job *job)
{
	int status;

	ck_assert_int_eq(TEMP_FAILURE_RETRY(waitpid(job->pid, &status, 0)), job->pid);
	return (struct outcome){
		.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
		.out = take_output(&job->out_fd),
		.err = take_output(&job->err_fd),
	};
}

struct job job_start(const char *format, ...)
{
	return spawn(test_format("exec %s", FORMAT_ARGUMENTS(format)));
}

struct outcome shell(const char *format, ...)
{
	struct job job = spawn(FORMAT_ARGUMENTS(format));

	return job_wait(&job);
}

const char *shell_ok(const char *format, ...)
{
	const char *command = FORMAT_ARGUMENTS(format);
	struct outcome outcome = shell("%s", command);

	ck_assert_msg(outcome.status == 0, "%.500s: exit %d: %.4000s", command, outcome.status,
		      outcome.err);
	return outcome.out;
}

struct job recording_start(const char *format, ...)
{
	int ready[2];
	char status = 1;

	ck_assert_int_eq(pipe(ready), 0);
	fcntl(ready[0], F_SETFD, FD_CLOEXEC);
	struct job job =
		job_start("tracetap --notify-fd %d %s", ready[1], FORMAT_ARGUMENTS(format));
	close(ready[1]);
	if (read(ready[0], &status, 1) != 1 || status != 0)
		ck_abort_msg("tracetap did not start: %.4000s", job_wait(&job).err);
	close(ready[0]);
	return job;
}

struct job recording_start_config(const char *config)
{
	const char *buffers = strstr(config, "buffers") ? "" : "buffers { size_kb: 65536 }";

	test_write_file("config.pbtxt", test_format("%s\n%s\n", buffers, config));
	return recording_start("-c config.pbtxt -o trace.pftrace");
}

void recording_pause(const struct job *job)
{
	siginfo_t info;

	kill(job->pid, SIGSTOP);
	ck_assert_int_eq(waitid(P_PID, job->pid, &info, WSTOPPED), 0);
}

const char *recording_stop(struct job *job)
{
	kill(job->pid, SIGTERM);

	struct outcome outcome = job_wait(job);
	ck_assert_msg(outcome.status == 0, "tracetap: exit %d: %.4000s", outcome.status,
		      outcome.err);
	return outcome.err;
}
