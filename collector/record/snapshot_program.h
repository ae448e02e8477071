/*
 * --on-snapshot. A small process that is forked before the recording runs the program, so that the
 * program inherits nothing of the recorder's and no exec can delay a drain.
 */
#pragma once

#include "base/loop.h"
#include "base/notes.h"

struct snapshot_program {
	int fd; /* to that process; -1 if there is none */
	struct watch watch;
	struct notes *notes;
};

#define SNAPSHOT_PROGRAM_INIT ((struct snapshot_program){ .fd = -1 })

/* Before any thread starts or any signal is blocked. Fails if the program cannot be found. */
int snapshot_program_fork(struct snapshot_program *program, const char *name, struct error *err);
/* Failures become notes. */
int snapshot_program_watch(struct snapshot_program *program, struct loop *loop, struct notes *notes,
			   struct error *err);
void snapshot_program_run(struct snapshot_program *program, const char *path);
/* What was asked for still runs, and is not waited for. */
void snapshot_program_release(struct snapshot_program *program);
