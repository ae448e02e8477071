/* Gathers what decoding a buffer's pages takes, while the kernel that wrote them still runs. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/tracefs.h"
#include "protos/builder.h"

#define CRASH_FORMAT_VERSION 1

struct boot_id {
	char text[40];
};

struct boot_id boot_id_now(void);

/* All of these add fields of a CrashFile. A file that cannot be read is left out. */
void crash_context_begin(struct builder *context, struct tracefs_instance *dir);
/* `path` is "GROUP/NAME". `planned` may be NULL, and `alias` too, or another such path. */
void crash_context_add_event(struct builder *context, struct tracefs_instance *dir,
			     const char *path, const char *alias,
			     const struct planned_event *planned);
/* The records of markers and tracers, which no event enables. */
void crash_context_add_records(struct builder *context, struct tracefs_instance *dir);
void crash_context_add_all_events(struct builder *context, struct tracefs_instance *dir);
/* What holds only for pages of this boot. */
void crash_context_add_boot(struct builder *context, struct tracefs_instance *top,
			    const struct ftrace_plan *plan);
