#include "tests/support/trace_file.h"

#include <libdeflate.h>
#include <stdarg.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "protos/wire.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define LARGEST_EXPANSION (16 * MIB)

static void add_packets(struct trace_file *trace, struct span bytes);

static void add_compressed(struct trace_file *trace, const TracePacket *packet)
{
	AUTO_FREE uint8_t *plain = malloc(LARGEST_EXPANSION);
	size_t size = 0;

	if (packet->has_compressed_packets) {
		struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

		ck_assert_int_eq(libdeflate_zlib_decompress(inflater,
							    packet->compressed_packets.data,
							    packet->compressed_packets.len, plain,
							    LARGEST_EXPANSION, &size),
				 LIBDEFLATE_SUCCESS);
		libdeflate_free_decompressor(inflater);
	} else {
		size = ZSTD_decompress(plain, LARGEST_EXPANSION,
				       packet->zstd_compressed_packets.data,
				       packet->zstd_compressed_packets.len);
		ck_assert(!ZSTD_isError(size));
	}
	add_packets(trace, span_of(plain, size));
}

static void add_packets(struct trace_file *trace, struct span bytes)
{
	struct wire_field field;

	while (wire_take_field(&bytes, &field)) {
		TracePacket *packet =
			trace_packet__unpack(NULL, field.bytes.size, field.bytes.data);

		/* Not ck_assert: each one that passes costs a system call. */
		if (field.number != FIELD_Trace_packet || !packet)
			ck_abort_msg("packet %zu is damaged", trace->packets.count);
		test_keep(packet);
		if (packet->has_compressed_packets || packet->has_zstd_compressed_packets)
			add_compressed(trace, packet);
		else if (!ARRAY_PUSH(&trace->packets, packet))
			abort();
	}
	ck_assert_msg(bytes.size == 0, "%zu bytes follow the last whole packet", bytes.size);
}

struct trace_file *trace_parse(struct span bytes)
{
	struct trace_file *trace = test_keep(calloc(1, sizeof(*trace)));

	add_packets(trace, bytes);
	return trace;
}

struct trace_file *trace_load(const char *path)
{
	size_t size;
	const char *bytes = test_read_file(path, &size);

	return trace_parse(span_of(bytes, size));
}

uint64_t trace_count_events(const struct trace_file *trace)
{
	uint64_t count = 0;

	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;

		if (bundle)
			count += bundle->n_event;
		if (bundle && bundle->compact_sched)
			count += bundle->compact_sched->n_switch_timestamp +
				 bundle->compact_sched->n_waking_timestamp;
	}
	return count;
}

uint64_t trace_count_markers(const struct trace_file *trace, const char *prefix)
{
	uint64_t count = 0;

	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;

		for (size_t i = 0; bundle && i < bundle->n_event; i++) {
			const PrintFtraceEvent *print = bundle->event[i]->print;

			count += print && print->buf &&
				 span_starts_with(span_of_text(print->buf), prefix);
		}
	}
	return count;
}

const ProcessTree__Process *trace_find_process(const struct trace_file *trace, int32_t pid)
{
	const ProcessTree__Process *found = NULL;

	TRACE_FOR_EACH(packet, trace) {
		const ProcessTree *tree = packet->process_tree;

		for (size_t i = 0; tree && i < tree->n_processes; i++)
			if (tree->processes[i]->pid == pid)
				found = tree->processes[i];
	}
	return found;
}

PRINTF_LIKE(4, 0)
static const char *filter_json(const char *command, const char *path, const char *jq_options,
			       const char *filter, va_list args)
{
	AUTO_FREE char *text = NULL;

	ck_assert_int_ge(vasprintf(&text, filter, args), 0);
	test_write_file(".filter.jq", text);
	return shell_ok(
		"tracetap %s --json '%s' >.read.json && jq -j -c %s -f .filter.jq .read.json",
		command, path, jq_options);
}

const char *trace_report(const char *path, const char *filter, ...)
{
	va_list args;

	va_start(args, filter);
	const char *result = filter_json("report --top 0", path, "", filter, args);
	va_end(args);
	return result;
}

const char *trace_dump(const char *path, const char *filter, ...)
{
	va_list args;

	va_start(args, filter);
	const char *result = filter_json("dump", path, "--slurp", filter, args);
	va_end(args);
	return result;
}

const char *trace_query(const char *path, const char *sql)
{
	test_begin_import();
	test_need_program("trace_processor_shell");
	test_write_file(".query.sql", sql);

	const char *table = shell_ok("trace_processor_shell -q .query.sql '%s'", path);
	table += strspn(table, "\n");
	table += strcspn(table, "\n");
	return table + strspn(table, "\n");
}

long long trace_query_number(const char *path, const char *sql)
{
	const char *rows = trace_query(path, sql);
	char *end;
	long long number = strtoll(rows, &end, 10);

	ck_assert_msg(end != rows, "%s gave no number: %.500s", sql, rows);
	return number;
}

/* Some kernels omit a sched_switch now and then, and the trace is right to show it. */
void trace_assert_imports_cleanly(const char *path)
{
	ck_assert_str_eq(trace_query(path, "select name, idx, value from stats where value > 0 and "
					   "severity in ('error', 'data_loss') and "
					   "name != 'mismatched_sched_switch_tids'"),
			 "");
}
