#include "ftrace/marker_owners.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/pid_namespace.h"

#define MOST_TASKS 32768 /* in each table; the oldest make way */
#define MOST_ANCESTORS 64
#define KTHREADD 2

struct task_birth {
	uint64_t time_ns;
	int32_t creator;
	bool is_thread;
};

struct owner_answer {
	int32_t written_pid, host_pid;
};

struct task_lineage {
	int32_t tgid; /* 0: the task is gone */
	int32_t parent;
	bool is_in_namespace;
};

void marker_owners_init(struct marker_owners *owners)
{
	*owners = (struct marker_owners){ pid_namespace_is_initial(), MAP_OF(struct task_birth),
					  MAP_OF(struct owner_answer) };
}

void marker_owners_clear(struct marker_owners *owners)
{
	map_clear(&owners->births, NULL);
	map_clear(&owners->answers, NULL);
}

static void *put_task(struct map *tasks, int32_t tid)
{
	if (map_count(tasks) >= MOST_TASKS)
		map_remove(tasks, map_first(tasks));
	return map_put(tasks, &tid, sizeof(tid), NULL);
}

void marker_owners_learn(struct marker_owners *owners, const struct task_change *changes,
			 size_t count)
{
	for (const struct task_change *change = changes; count--; change++) {
		if (change->kind != TASK_NEW_PROCESS && change->kind != TASK_NEW_THREAD)
			continue;
		struct task_birth *birth = put_task(&owners->births, change->tid);
		if (!birth || birth->time_ns >= change->time_ns)
			continue;
		*birth = (struct task_birth){ change->time_ns, change->actor,
					      change->kind == TASK_NEW_THREAD };

		struct owner_answer *stale =
			map_find(&owners->answers, &change->tid, sizeof(change->tid));
		if (stale)
			map_remove(&owners->answers, stale);
	}
}

static struct task_lineage read_status(int32_t tid)
{
	char path[32];
	char text[4 * KIB];

	snprintf(path, sizeof(path), "/proc/%d/status", tid);
	if (file_read_into(AT_FDCWD, path, text, sizeof(text)) < 0)
		return (struct task_lineage){ 0 };

	const char *tgid = strstr(text, "\nTgid:\t");
	const char *parent = strstr(text, "\nPPid:\t");
	const char *levels = strstr(text, "\nNSpid:\t");
	if (!tgid || !parent)
		return (struct task_lineage){ 0 };
	if (levels)
		levels += strlen("\nNSpid:\t");
	return (struct task_lineage){ atoi(tgid + strlen("\nTgid:")),
				      atoi(parent + strlen("\nPPid:")),
				      levels && levels[strcspn(levels, "\t\n")] == '\t' };
}

/* Neither the host's init nor a kernel thread has others write markers in its name. */
static bool cannot_be_meant(int32_t pid, struct task_lineage named)
{
	return pid <= KTHREADD || named.parent == KTHREADD;
}

/* Its living ancestors and the pid itself are all that is left to go by. */
static int32_t judge_gone_writer(const struct marker_owners *owners, int32_t tid, int32_t pid)
{
	int32_t process = 0;
	int32_t task = tid;

	for (size_t i = 0; i < MOST_ANCESTORS && task != pid; i++) {
		const struct task_birth *birth = map_find(&owners->births, &task, sizeof(task));
		struct task_lineage status = i ? read_status(task) : (struct task_lineage){ 0 };

		if (!process && (status.tgid || !birth || !birth->is_thread))
			process = status.tgid ?: task;
		if (status.is_in_namespace)
			return process;
		if (status.tgid || !birth)
			break;
		task = birth->creator;
	}
	if (!process || (task == pid && pid > KTHREADD))
		return pid;

	struct task_lineage named = read_status(pid);
	bool never_was = !named.tgid && !map_find(&owners->births, &pid, sizeof(pid)) &&
			 map_find(&owners->births, &process, sizeof(process));
	return cannot_be_meant(pid, named) || never_was ? process : pid;
}

bool marker_owners_know(const struct marker_owners *owners, int32_t tid, int32_t pid)
{
	const struct owner_answer *answer = map_find(&owners->answers, &tid, sizeof(tid));

	return !owners->sees_host || (answer && answer->written_pid == pid);
}

int32_t marker_owners_find(struct marker_owners *owners, int32_t tid, int32_t pid)
{
	struct owner_answer *answer = map_find(&owners->answers, &tid, sizeof(tid));

	if (answer && answer->written_pid == pid)
		return answer->host_pid;
	if (!owners->sees_host || tid <= 0)
		return pid;

	struct task_lineage writer = read_status(tid);
	int32_t host_pid = !writer.tgid		    ? judge_gone_writer(owners, tid, pid)
			   : writer.is_in_namespace ? writer.tgid
						    : pid;
	if ((answer = put_task(&owners->answers, tid)))
		*answer = (struct owner_answer){ pid, host_pid };
	return host_pid;
}
