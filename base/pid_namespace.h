/* Kernel events carry the pids of the initial namespace, which a container cannot see. */
#pragma once

#include <stdbool.h>

/* Whether this process is numbered as kernel events are. */
bool pid_namespace_is_initial(void);
/* The same for the tasks that a mount of /proc shows. */
bool pid_namespace_is_initial_in(int proc_root);
