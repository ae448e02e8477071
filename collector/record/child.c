#include "collector/record/child.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/libc.h"

static _Noreturn void run_when_released(int gate_fd, char **command, struct child_streams taken)
{
	char go;

	if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
		_exit(EXIT_FAILURE);
	if (taken.err)
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
	if (taken.out)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(command[0], command);

	int code = errno;
	send(gate_fd, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? 127 : 126);
}

int child_fork(struct child *child, char **command, struct child_streams taken, struct error *err)
{
	int gate[2];

	/* If it was inherited as ignored, the exit status would be thrown away. */
	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
		return error_set(err, errno, "run %s", command[0]);
	AUTO_FD int ours = gate[0];
	AUTO_FD int theirs = gate[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_set(err, errno, "run %s", command[0]);
	if (pid == 0) {
		close(ours);
		run_when_released(theirs, command, taken);
	}
	*child = (struct child){ .pid = pid, .gate_fd = fd_take(&ours), .program = command[0] };
	return 0;
}

int child_release(struct child *child, struct error *err)
{
	AUTO_FD int gate_fd = fd_take(&child->gate_fd);
	int code;

	/* A successful exec closes the other end. */
	send(gate_fd, "", 1, MSG_NOSIGNAL);
	child->failed_to_run =
		TEMP_FAILURE_RETRY(read(gate_fd, &code, sizeof(code))) == sizeof(code);
	return child->failed_to_run ? error_set(err, code, "run %s", child->program) : 0;
}

static bool reap(struct child *child, int flags)
{
	int status;

	if (child->pid && !child->has_exited &&
	    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, flags)) == child->pid) {
		child->has_exited = true;
		child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	return child->has_exited;
}

bool child_poll(struct child *child)
{
	return reap(child, WNOHANG);
}

void child_wait(struct child *child)
{
	if (child->pid)
		fd_cleanup(&child->gate_fd);
	reap(child, 0);
}
