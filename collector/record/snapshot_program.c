#include "collector/record/snapshot_program.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/directory.h"

/* Programs that hang must not pile up without end. */
#define MOST_RUNNING 32

static bool is_runnable(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return false;
	errno = EACCES;
	return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool is_on_path(const char *name)
{
	char path[PATH_MAX];

	for (const char *at = getenv("PATH") ?: "/bin:/usr/bin";; at++) {
		int size = (int)strcspn(at, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", size, at, size ? "/" : "", name);
		if (is_runnable(path))
			return true;
		at += size;
		if (!*at)
			return false;
	}
}

/* Whoever reads the recorder's output through a pipe must not have to wait for the program too. */
static void leave_descriptors(int kept_fd)
{
	AUTO_DIR DIR *listing = directory_open(AT_FDCWD, "/proc/self/fd");
	struct stat status;

	for (const struct dirent *entry; (entry = directory_next(listing, "[0-9]*"));) {
		int fd = atoi(entry->d_name);

		if (fd > STDERR_FILENO && fd != kept_fd && fd != dirfd(listing))
			close(fd);
	}

	AUTO_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (fstat(STDERR_FILENO, &status) < 0 || S_ISFIFO(status.st_mode))
		dup2(null_fd, STDERR_FILENO);
	dup2(null_fd, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
}

static void complain(int fd, const struct error *err)
{
	send(fd, err->text, strlen(err->text), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool spawn(int fd, const char *name, char *path, unsigned running)
{
	posix_spawnattr_t attributes;
	struct error err;
	sigset_t none;
	pid_t pid;

	if (running == MOST_RUNNING) {
		error_say(&err, EBUSY, "%s was not run for %s: %d earlier runs have not ended",
			  name, path, MOST_RUNNING);
		complain(fd, &err);
		return false;
	}
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	int code = posix_spawnp(&pid, name, NULL, &attributes,
				(char *[]){ (char *)name, path, NULL }, environ);
	posix_spawnattr_destroy(&attributes);
	if (code) {
		error_set(&err, code, "run %s", name);
		complain(fd, &err);
	}
	return !code;
}

static unsigned reap(int fd, const char *name)
{
	unsigned count = 0;
	struct error err;

	for (int status; waitpid(-1, &status, WNOHANG) > 0; count++) {
		if (WIFSIGNALED(status))
			error_say(&err, EIO, "%s was killed by signal %d", name, WTERMSIG(status));
		else
			error_say(&err, EIO, "%s exited with status %d", name, WEXITSTATUS(status));
		if (status)
			complain(fd, &err);
	}
	return count;
}

static _Noreturn void serve(int fd, const char *name)
{
	struct signalfd_siginfo info;
	unsigned running = 0;
	sigset_t children;

	prctl(PR_SET_NAME, "tracetap-run");
	/* Ctrl-C ends the recording, and not the upload of its last snapshot. */
	setsid();
	leave_descriptors(fd);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);

	struct pollfd fds[] = { { fd, POLLIN },
				{ signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC), POLLIN } };
	for (;;) {
		char path[PATH_MAX] = "";

		poll(fds, ARRAY_SIZE(fds), -1);
		while (read(fds[1].fd, &info, sizeof(info)) > 0)
			;
		running -= reap(fd, name);

		ssize_t size = recv(fd, path, sizeof(path) - 1, MSG_DONTWAIT);
		if (size == 0)
			_exit(EXIT_SUCCESS);
		if (size > 0)
			running += spawn(fd, name, path, running);
	}
}

int snapshot_program_fork(struct snapshot_program *program, const char *name, struct error *err)
{
	int ends[2];

	if (strchr(name, '/') ? !is_runnable(name) : !is_on_path(name))
		return error_say(
			err, errno, "--on-snapshot: cannot run '%s': %s%s", name, strerror(errno),
			strchr(name, ' ') ? "; it takes one program and no arguments" : "");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, errno, "--on-snapshot");
	AUTO_FD int ours = ends[0];
	AUTO_FD int theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_set(err, errno, "--on-snapshot");
	if (pid == 0) {
		close(ours);
		serve(theirs, name);
	}
	program->fd = fd_take(&ours);
	return 0;
}

static void on_complaint(void *context, uint32_t events)
{
	struct snapshot_program *program = context;
	struct error err;
	ssize_t size = recv(program->fd, err.text, sizeof(err.text), MSG_DONTWAIT);

	if (size > 0)
		notes_add(program->notes, NOTE_WARNING, "--on-snapshot: %.*s", (int)size, err.text);
	else if (events & EPOLLHUP)
		watch_cancel(&program->watch);
}

int snapshot_program_watch(struct snapshot_program *program, struct loop *loop, struct notes *notes,
			   struct error *err)
{
	program->notes = notes;
	program->watch = (struct watch){ .ready = on_complaint, .context = program };
	return program->fd < 0 ? 0 : watch_start(&program->watch, loop, program->fd, EPOLLIN, err);
}

void snapshot_program_run(struct snapshot_program *program, const char *path)
{
	if (program->fd >= 0 &&
	    send(program->fd, path, strlen(path), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		notes_add(program->notes, NOTE_WARNING, "--on-snapshot: nothing was run for %s: %s",
			  path, strerror(errno));
}

void snapshot_program_release(struct snapshot_program *program)
{
	watch_cancel(&program->watch);
	fd_cleanup(&program->fd);
}
