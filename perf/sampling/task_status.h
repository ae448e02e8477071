/* What /proc says about a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returned by value, so that task_path(...).text can stand in a call. */
struct task_path {
	char text[48];
};

struct task_path task_path(int32_t tid, const char *file);

struct task_status {
	int32_t pid;
	int32_t own_pid; /* in its innermost pid namespace */
	uid_t uid;	 /* with which it makes files */
};

bool task_status_read(int32_t tid, struct task_status *status);
