/* Looking into traces: through protobuf-c, through our reader, and through Perfetto's trace
 * processor. */
#pragma once

#include "base/array.h"
#include "base/macros.h"
#include "base/span.h"
#include "protos/trace.pb-c.h"

/* Lasts until the test ends. Compressed packets are expanded. Damage fails the test. */
struct trace_file {
	ARRAY(TracePacket *) packets;
};

struct trace_file *trace_parse(struct span bytes);
struct trace_file *trace_load(const char *path);

#define TRACE_FOR_EACH(packet, trace)                                         \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                      \
	for (TracePacket **packet##_at = (trace)->packets.items, *packet;     \
	     (trace)->packets.count &&                                        \
	     packet##_at < (trace)->packets.items + (trace)->packets.count && \
	     ((packet) = *packet##_at);                                       \
	     packet##_at++)

/* Kernel events of all kinds, compact ones included. */
uint64_t trace_count_events(const struct trace_file *trace);
uint64_t trace_count_markers(const struct trace_file *trace, const char *prefix);
/* The last entry for this pid, or NULL. */
const ProcessTree__Process *trace_find_process(const struct trace_file *trace, int32_t pid);

/* What `jq -j -c FILTER` makes of `report --json`, and of the array of `dump --json`'s events. */
const char *trace_report(const char *path, const char *filter, ...) PRINTF_LIKE(2, 3);
const char *trace_dump(const char *path, const char *filter, ...) PRINTF_LIKE(2, 3);

/*
 * These end the test's own part, so they come last in it. The rest is a second result, which is a
 * skip if trace_processor_shell is not on PATH. A test with nothing before them needs the program.
 */
const char *trace_query(const char *path, const char *sql); /* CSV rows without the header */
long long trace_query_number(const char *path, const char *sql);
/* The import has no error or data-loss statistic. */
void trace_assert_imports_cleanly(const char *path);
