/* linux.process_stats on a /proc made of plain files, fed with made-up kernel events. */
#pragma once

#include "procstats/source.h"
#include "tests/support/rig.h"

struct fake {
	struct rig rig;
	ProcessStatsConfig config;
	DataSourceConfig source, ftrace;
	TraceConfig__DataSource ftrace_block, *blocks[1];
};

/* Makes "proc" in the current directory. Then the test may adjust the config and the rig. */
void fake_init(struct fake *fake, size_t buffer_size);
void fake_start(struct fake *fake);

/* `arguments` are separated by '|'. `more` is added to status. */
void fake_process(int32_t pid, int32_t ppid, const char *name, const char *arguments,
		  const char *more);
void fake_thread(int32_t tid, int32_t pid, const char *name, const char *more);
void fake_file(int32_t pid, const char *name, const char *text);
void fake_remove(int32_t pid);

/* Each is one complete batch. `text` is the comm, or the path of an exec. */
void fake_mention(struct fake *fake, int32_t tid);
uint64_t fake_change(struct fake *fake, enum task_change_kind kind, int32_t tid, int32_t actor,
		     const char *text);

/* Pushes all that was written out of a ring of 1 MiB. */
void fake_wrap_ring(struct fake *fake);

/* Flushes, and gives a line for each entry: "P pid<ppid arguments" or "T tid in tgid name". */
const char *fake_entries(struct fake *fake);
