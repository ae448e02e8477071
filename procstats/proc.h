/* Reading /proc. `root` is a descriptor of it. All but the parsers may block. */
#pragma once

#include "base/macros.h"
#include "procstats/fact.h"

/* Longer command lines are cut. */
#define PROC_COMMAND_LIMIT (64 * KIB)
/* Holds a status file, unless the process is in many hundreds of groups. */
#define PROC_TEXT_SIZE (16 * KIB)

/* Beyond status. Each takes a lock that a stuck process may hold. */
enum proc_part {
	PROC_COMMAND = 1,
	PROC_START_TIME = 2,
};

/* Fills in a FACT_READ; `parts` apply to a main thread. False: there is no such task. */
bool proc_read_task(int root, int32_t tid, unsigned parts, struct fact *fact);
/* The same for a process that just called exec and may be about to end. */
bool proc_read_new_program(int root, int32_t pid, unsigned parts, struct fact *fact);

/* Reads NUMBER/NAME under `dir` with one system call, and adds a NUL. False: gone, or empty. */
bool proc_read_file(int dir, int32_t number, const char *name, char *text, size_t size);

/* Visits the numbered entries of a directory. Each existed just before `listed_ns`. */
typedef void (*proc_visitor)(void *context, int dir, int32_t number, uint64_t listed_ns);
void proc_list(int root, const char *path, proc_visitor visit, void *context);

struct proc_times {
	uint64_t user_ns, kernel_ns, start_ns;
};

/* False if `fact` got no tgid. A name longer than a comm, as kernel threads have, is in `name`. */
bool proc_parse_status(const char *text, struct fact *fact, char *name, size_t name_size);
void proc_parse_name(const char *status, char *name, size_t name_size);
bool proc_parse_stat(const char *text, struct proc_times *times);
/* What follows a key such as "\nVmRSS:", or NULL. */
const char *proc_find_value(const char *text, const char *key);
