/* What the live tests of linux.ftrace share. Other programs may be tracing at the same time. */
#pragma once

#include <stdlib.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define FTRACE_TRACE "trace.pftrace"

/* A config of one linux.ftrace block with these fields. */
const char *ftrace_config(const char *fields);
/* Records it into FTRACE_TRACE. */
struct job ftrace_record(const char *format, ...) PRINTF_LIKE(1, 2);
/* Runs it for a moment, for what tracetap says. */
struct outcome ftrace_try(const char *flags, const char *fields);

void ftrace_pin_to_cpu(int cpu);
bool ftrace_can_copy_markers(void);

/* Writes instants to the top-level trace_marker. Each write must succeed. */
void ftrace_write_markers(const char *name, int count);
uint64_t ftrace_count_markers(const struct trace_file *trace, const char *name);
/* The test's own, in FTRACE_TRACE, as the trace processor finds them. */
long long ftrace_count_own_slices(const char *pattern);

/* Calls getppid, which FTRACE_CALLS records as two events. */
#define FTRACE_CALLS "syscall_events: 'sys_getppid' "
void ftrace_make_calls(int count);
/* A `cpu` or `tid` of -1 stands for all. */
uint64_t ftrace_count_calls(const struct trace_file *trace, int cpu, int tid);

const FtraceStats *ftrace_find_stats(const struct trace_file *trace, FtraceStats__Phase phase);
/* The settings of the top level or an instance, as text to compare. */
const char *ftrace_settings(const char *dir);
/* The paths of a recorder's instances, one to a line. */
const char *ftrace_instances_of(pid_t pid);
/* A file of a recording's only instance. */
const char *ftrace_read_own(const struct job *recording, const char *file);
/* Makes an instance that is removed when the test ends, and returns its name. */
const char *ftrace_make_instance(void);
