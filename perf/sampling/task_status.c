#include "perf/sampling/task_status.h"

#include <string.h>

#include "base/cleanup.h"

struct task_path task_path(int32_t tid, const char *file)
{
	struct task_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", tid, file);
	return path;
}

bool task_status_read(int32_t tid, struct task_status *status)
{
	AUTO_FILE FILE *file = fopen(task_path(tid, "status").text, "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	*status = (struct task_status){ 0 };
	while (file && getline(&line, &capacity, file) > 0) {
		const char *last = strrchr(line, '\t');
		unsigned long number = last ? strtoul(last, NULL, 10) : 0;

		if (strncmp(line, "Tgid:", 5) == 0)
			status->pid = status->own_pid = (int32_t)number;
		else if (strncmp(line, "Uid:", 4) == 0)
			status->uid = number;
		else if (strncmp(line, "NStgid:", 7) == 0)
			status->own_pid = (int32_t)number;
	}
	return status->pid;
}
