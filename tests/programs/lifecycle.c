/* Starts, renames and ends processes and threads in the ways that are hard to name. */
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"

#define UNSUPPORTED 77

static char self[4096];

static void announce(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file || fclose(file))
		err(1, "%s", path);
}

static _Noreturn void become(const char *name, const char *mode, const char *argument)
{
	execl(self, name, mode, argument, NULL);
	err(1, "exec");
}

static void reap(pid_t pid)
{
	int status;

	if (pid < 0 || waitpid(pid, &status, 0) != pid || status)
		errx(1, "a child failed");
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 * KIB);
	if (pthread_create(&thread, &attributes, run, argument))
		errx(UNSUPPORTED, "no more threads");
	pthread_attr_destroy(&attributes);
	return thread;
}

static long count_in(char **arguments)
{
	return strtol(arguments[0] ?: "0", NULL, 10);
}

/* nap MICROSECONDS */
static void nap(char **arguments)
{
	usleep((useconds_t)count_in(arguments));
}

/* short COUNT: processes called brief-0, brief-1 and so on, of about 1 ms each. */
static void short_processes(char **arguments)
{
	for (long i = 0; i < count_in(arguments); i++) {
		char name[32];
		pid_t pid = fork();

		snprintf(name, sizeof(name), "brief-%ld", i);
		if (pid == 0)
			become(name, "nap", "300");
		reap(pid);
	}
}

static void *take_name(void *name)
{
	prctl(PR_SET_NAME, name);
	return NULL;
}

/* threads COUNT: one after the other, each called "fleeting". */
static void short_threads(char **arguments)
{
	for (long i = 0; i < count_in(arguments); i++)
		pthread_join(start_thread(take_name, "fleeting"), NULL);
}

static void *park(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* crowd COUNT FILE: creates the file once it has that many more threads, and stays. */
static void crowd(char **arguments)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (long i = 0; i < count_in(arguments); i++)
		start_thread(park, NULL);
	announce(arguments[1]);
	park(NULL);
}

static void *exec_successor(void *unused)
{
	become("successor", "nap", "20000");
	return unused;
}

static void exec_from_thread(char **arguments)
{
	(void)arguments;
	pthread_join(start_thread(exec_successor, NULL), NULL);
}

/* rename NAME */
static void rename_self(char **arguments)
{
	usleep(20000);
	take_name(arguments[0]);
}

static void fork_only(char **arguments)
{
	pid_t pid;

	(void)arguments;
	usleep(20000);
	if ((pid = fork()) == 0)
		_exit(0);
	reap(pid);
}

/* zombie FILE: creates the file once it has a dead child, and stays without reaping it. */
static void zombie(char **arguments)
{
	siginfo_t info;
	pid_t pid = fork();

	if (pid == 0) {
		take_name("un (dead) \xff");
		_exit(0);
	}
	if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT))
		err(1, "wait");
	announce(arguments[0]);
	park(NULL);
}

/* reuse MICROSECONDS: runs life-0, life-1 and life-2 under one pid, with pauses between them. */
static void reuse(char **arguments)
{
	pid_t pid = 0;

	for (int life = 0; life < 3; life++) {
		struct clone_args request = {
			.exit_signal = SIGCHLD,
			.set_tid = pid ? (uintptr_t)&pid : 0,
			.set_tid_size = pid != 0,
		};
		char name[] = { 'l', 'i', 'f', 'e', '-', (char)('0' + life), '\0' };
		long child = syscall(SYS_clone3, &request, sizeof(request));

		if (child < 0)
			err(UNSUPPORTED, "clone3");
		if (child == 0)
			become(name, "nap", "20000");
		reap(pid = (pid_t)child);
		nap(arguments);
	}
}

/* nested PROGRAM ARGUMENTS: runs it as pid 1 of a new pid namespace, with a /proc to match. */
static void nested(char **arguments)
{
	if (unshare(CLONE_NEWPID))
		err(UNSUPPORTED, "unshare");
	pid_t pid = fork();
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (unshare(CLONE_NEWNS) || mount("none", "/", "", MS_REC | MS_PRIVATE, NULL) ||
		    mount("proc", "/proc", "proc", 0, NULL))
			err(1, "mount /proc");
		execvp(arguments[0], arguments);
		err(1, "%s", arguments[0]);
	}
	reap(pid);
}

/* offline PROGRAM ARGUMENTS: runs it in a network namespace, which has no process connector. */
static void offline(char **arguments)
{
	if (unshare(CLONE_NEWNET))
		err(UNSUPPORTED, "unshare");
	execvp(arguments[0], arguments);
	err(1, "%s", arguments[0]);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} modes[] = {
		{ "nap", nap },
		{ "short", short_processes },
		{ "threads", short_threads },
		{ "crowd", crowd },
		{ "exec-from-thread", exec_from_thread },
		{ "rename", rename_self },
		{ "fork-only", fork_only },
		{ "zombie", zombie },
		{ "reuse", reuse },
		{ "nested", nested },
		{ "offline", offline },
	};

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		err(1, "/proc/self/exe");
	if (argc < 2)
		return usleep(20000);
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run(argv + 2);
			_exit(0);
		}
	}
	errx(2, "no mode is called %s", argv[1]);
}
