#include "ftrace/pid_filter.h"

#include <signal.h>

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/pid_namespace.h"

#define MOST_SCANS 4

int pid_filter_check(const struct source_options *options, struct error *err)
{
	if (options_limit_threads(options) && !pid_namespace_is_initial())
		return error_say(err, EINVAL,
				 "the kernel filters by the host's pids, and this is a container's "
				 "pid namespace; run tracetap on the host");
	for (size_t i = 0; i < options->pid_count; i++)
		if (options->pids[i] <= 0 || (kill(options->pids[i], 0) < 0 && errno == ESRCH))
			return error_say(err, ESRCH, "there is no process %d", options->pids[i]);
	return 0;
}

/* Prints a thread's id unless it is `known` already. */
static bool list_thread(struct map *known, uint32_t tid, FILE *out)
{
	bool added;

	if (!map_put(known, &tid, sizeof(tid), &added))
		return false;
	return !added || fprintf(out, "%u ", tid) > 0;
}

static bool list_process(struct map *known, int32_t pid, FILE *out)
{
	AUTO_DIR DIR *threads = directory_open(AT_FDCWD, tracefs_path("/proc/%d/task", pid).text);
	bool is_listed = list_thread(known, pid, out);

	for (const struct dirent *entry; is_listed && (entry = directory_next(threads, "[1-9]*"));)
		is_listed = list_thread(known, atoi(entry->d_name), out);
	return is_listed;
}

struct thread_listing {
	struct map *known;
	FILE *out;
	bool is_whole;
};

static void list_member(void *context, int32_t tid)
{
	struct thread_listing *listing = context;

	listing->is_whole &= list_thread(listing->known, (uint32_t)tid, listing->out);
}

static bool list_cgroup(struct map *known, const char *directory, FILE *out)
{
	struct thread_listing listing = { known, out, true };
	char pid_max[16] = "32768";

	/* An empty filter lets everything through, so it gets the number least likely to be used.
	 */
	file_read_into(AT_FDCWD, "/proc/sys/kernel/pid_max", pid_max, sizeof(pid_max));
	list_member(&listing, atoi(pid_max) - 1);
	cgroup_visit(directory, &(struct cgroup_visitor){ NULL, list_member, &listing });
	return listing.is_whole;
}

/* The wanted threads that are not yet `known`, as a new string. NULL: out of memory. */
static char *list_new_threads(struct map *known, const struct ftrace_plan *plan,
			      const struct source_options *options)
{
	AUTO_FREE char *list = NULL;
	size_t size;
	FILE *out = open_memstream(&list, &size);
	bool is_whole = out;

	for (size_t i = 0; is_whole && i < plan->tids.count; i++)
		is_whole = list_thread(known, plan->tids.items[i], out);
	for (size_t i = 0; is_whole && i < options->pid_count; i++)
		is_whole = list_process(known, options->pids[i], out);
	if (is_whole && options->cgroup)
		is_whole = list_cgroup(known, options->cgroup, out);
	return out && fclose(out) == 0 && is_whole ? TAKE(list) : NULL;
}

int pid_filter_apply(struct held_instance *instance, enum pid_filter_target target,
		     const struct ftrace_plan *plan, const struct source_env *env,
		     struct error *err)
{
	const struct source_options *options = env->options;
	const char *path = target == FILTER_EVENTS ? "set_event_pid" : "set_ftrace_pid";
	const char *follow =
		target == FILTER_EVENTS ? "options/event-fork" : "options/function-fork";
	struct map known = MAP_OF(char);
	int result = 0;

	if (options_limit_threads(options) && !tracefs_has(instance->dir, follow))
		notes_add(env->notes, NOTE_SHORTFALL,
			  "the %s of new threads and children are not recorded: following them "
			  "needs Linux %s",
			  target == FILTER_EVENTS ? "events" : "function calls",
			  target == FILTER_EVENTS ? "4.7" : "4.12");
	else if (options_limit_threads(options) && instance_require(instance, follow, "1", err) < 0)
		return -err->code;
	/* A thread that is not yet listed may start another, so look again until none is new. */
	for (int scan = 0; scan < MOST_SCANS && result == 0; scan++) {
		AUTO_FREE char *list = list_new_threads(&known, plan, options);

		if (list && !list[0])
			break;
		result = list ? instance_add(instance, path, list) : -ENOMEM;
	}
	map_clear(&known, NULL);
	return result < 0 ? error_set(err, -result, "filter by thread with %s", path) : 0;
}
