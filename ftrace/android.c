#include "ftrace/android.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define EXIT_CHECK_MS 10

char *android_find_atrace(void)
{
	AUTO_FREE char *places = NULL;

	if (asprintf(&places, "/system/bin:%s", getenv("PATH") ?: "") < 0) {
		places = NULL;
		return NULL;
	}
	for (char *rest = places, *place; (place = strsep(&rest, ":"));) {
		char *path;

		if (place[0] != '/' || asprintf(&path, "%s/atrace", place) < 0)
			continue;
		if (access(path, X_OK) == 0)
			return path;
		free(path);
	}
	return NULL;
}

/* The pid, or -errno. The program's output goes to `output`, never into a trace on stdout. */
static pid_t spawn(char *const *argv, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	pid_t pid;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	int code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ?:
		   posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) ?:
		   posix_spawn(&pid, argv[0], &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code ? -code : pid;
}

/* Adds what can be read now to the end of `said`, and drops what does not fit. */
static void gather(int fd, char *said, size_t size)
{
	char part[4 * KIB];
	ssize_t got = read(fd, part, sizeof(part));
	size_t used = strlen(said);

	if (got > 0)
		snprintf(said + used, size - used, "%.*s", (int)got, part);
}

static int run(char *const *argv, uint64_t timeout_ms, struct error *err)
{
	uint64_t deadline_ns = clock_boot_ns() + timeout_ms * NS_PER_MS;
	char said[256] = "";
	int status = 0;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_set(err, errno, "run %s", argv[0]);
	AUTO_FD int from_child = ends[0];
	AUTO_FD int to_parent = ends[1];
	pid_t pid = spawn(argv, to_parent);
	if (pid < 0)
		return error_set(err, -pid, "run %s", argv[0]);

	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (clock_boot_ns() > deadline_ns) {
			kill(pid, SIGKILL);
			waitpid(pid, NULL, 0);
			return error_say(err, ETIMEDOUT, "%s %s did not finish in time", argv[0],
					 argv[1]);
		}
		poll(&(struct pollfd){ from_child, POLLIN }, 1, EXIT_CHECK_MS);
		gather(from_child, said, sizeof(said));
	}
	gather(from_child, said, sizeof(said));
	if (status == 0)
		return 0;
	return error_say(err, EIO, "%s %s failed: %.*s", argv[0], argv[1], (int)strcspn(said, "\n"),
			 said);
}

static char *join_apps(const struct name_set *apps)
{
	char *joined = NULL;
	size_t size;
	FILE *out = open_memstream(&joined, &size);

	if (!out)
		return NULL;
	NAME_SET_FOR_EACH(app, apps)
		fprintf(out, "%s%s", ftell(out) ? "," : "", app);
	fclose(out);
	return joined;
}

int android_start_atrace(const struct ftrace_plan *plan, uint64_t timeout_ms, struct error *err)
{
	const struct name_set *categories = &plan->atrace_categories;
	AUTO_FREE char **argv = calloc(name_set_count(categories) + 6, sizeof(*argv));
	AUTO_FREE char *apps = join_apps(&plan->atrace_apps);
	size_t count = 0;

	if (!argv || !apps)
		return error_no_memory(err);
	argv[count++] = (char *)plan->atrace_program;
	argv[count++] = "--async_start";
	argv[count++] = "--only_userspace";
	if (apps[0]) {
		argv[count++] = "-a";
		argv[count++] = apps;
	}
	NAME_SET_FOR_EACH(category, categories)
		argv[count++] = category;
	return run(argv, timeout_ms, err);
}

int android_stop_atrace(const struct ftrace_plan *plan, uint64_t timeout_ms, struct error *err)
{
	char *argv[] = { (char *)plan->atrace_program, "--async_stop", "--only_userspace", NULL };

	return run(argv, timeout_ms, err);
}
