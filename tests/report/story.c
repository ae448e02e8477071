#include "tests/report/story.h"

#include <stdarg.h>

#include "base/cleanup.h"
#include "protos/numbers.h"
#include "trace/blocked_stack.h"
#include "trace/event_table.h"

#define WAKING_STACK_EVENT 65536
#define SYMBOL 1

unsigned story_cpu, story_flags;

static const char *more_packets = "";
static bool follows_loss, has_started;

static void add_symbol(struct builder *symbols, uint64_t index, const char *name)
{
	size_t body = builder_open(symbols, FIELD_InternedData_kernel_symbols);

	builder_add_number(symbols, FIELD_InternedString_iid, index);
	builder_add_text(symbols, FIELD_InternedString_str, name);
	builder_close(symbols, body);
}

static void describe_waking_stack(struct builder *out)
{
	size_t outer = builder_open(out, FIELD_FtraceEventBundle_generic_event_descriptors);

	builder_add_number(out, FIELD_FtraceEventBundle_GenericEventDescriptor_field_id,
			   WAKING_STACK_EVENT);

	size_t inner =
		builder_open(out, FIELD_FtraceEventBundle_GenericEventDescriptor_event_descriptor);
	builder_add_text(out, 1, "sched_waking_stack");
	builder_close(out, inner);
	builder_close(out, outer);
}

/* Returns the symbol, if there is one. */
static const char *add_fields(struct builder *out, char *fields)
{
	const char *symbol = NULL;

	for (char *rest, *word = strtok_r(fields, " ", &rest); word;
	     word = strtok_r(NULL, " ", &rest)) {
		uint32_t number = (uint32_t)strtoul(word, &word, 10);

		if (*word == ':')
			builder_add_text(out, number, word + 1);
		else
			builder_add_number(out, number,
					   *word == '@' ? SYMBOL : strtoull(word + 1, NULL, 0));
		if (*word == '@')
			symbol = word + 1;
	}
	return symbol;
}

static void write_event(int64_t us, int tid, uint32_t number, char *fields)
{
	struct builder out = { 0 };
	size_t packet = builder_open(&out, FIELD_Trace_packet);
	size_t bundle = builder_open(&out, FIELD_TracePacket_ftrace_events);

	builder_add_number(&out, FIELD_FtraceEventBundle_cpu, story_cpu);
	builder_add_number(&out, FIELD_FtraceEventBundle_lost_events, follows_loss);
	if (number == WAKING_STACK_EVENT)
		describe_waking_stack(&out);

	size_t event = builder_open(&out, FIELD_FtraceEventBundle_event);
	builder_add_number(&out, FIELD_FtraceEvent_timestamp, 1000000 + (uint64_t)us * 1000);
	builder_add_number(&out, FIELD_FtraceEvent_pid, (uint64_t)tid);
	if (story_flags)
		builder_add_number(&out, FIELD_FtraceEvent_common_flags, story_flags);

	size_t payload = builder_open(&out, number);
	const char *symbol = add_fields(&out, fields);
	builder_close(&out, payload);
	builder_close(&out, event);
	builder_close(&out, bundle);
	builder_add_number(&out, FIELD_TracePacket_trusted_packet_sequence_id, 2);
	builder_add_number(&out, FIELD_TracePacket_sequence_flags, 1);

	size_t interned = builder_open(&out, FIELD_TracePacket_interned_data);
	if (symbol) {
		add_symbol(&out, SYMBOL, symbol);
		add_symbol(&out, SYMBOL + BLOCKED_STACK_OFFSET, symbol);
	}
	builder_close(&out, interned);
	builder_close(&out, packet);

	AUTO_FILE FILE *file = fopen("events", has_started ? "ae" : "we");
	ck_assert(file && fwrite(out.bytes.items, out.bytes.count, 1, file) == 1);
	free(out.bytes.items);
	follows_loss = false;
	has_started = true;
}

void story_event(int64_t us, int tid, const char *name, const char *fields, ...)
{
	AUTO_FREE char *text = NULL;
	struct typed_event typed = { 0 };
	uint32_t number = 0;
	va_list args;

	va_start(args, fields);
	ck_assert_int_ge(vasprintf(&text, fields, args), 0);
	va_end(args);
	while (!event_table_find_number(++number, &typed) || strcmp(typed.name, name) != 0)
		ck_assert_msg(number < 1024, "there is no typed event %s", name);
	write_event(us, tid, number, text);
}

void story_switch(int64_t us, int old, enum story_state state, int next)
{
	story_event(us, old, "sched_switch", "1:t%d 2=%d 4=%d 5:t%d 6=%d", old, old, state, next,
		    next);
}

void story_block(int64_t us, int old, const char *stack, int next)
{
	story_switch(us, old, strstr(stack, "io_schedule") ? STORY_IN_D : STORY_ASLEEP, next);
	story_event(us, old, "sched_blocked_reason", "1=%d 2@%s", old, stack);
}

void story_wake(int64_t us, int by, int tid, unsigned cpu, const char *stack)
{
	story_event(us, by, "sched_waking", "1:t%d 2=%d 5=%u", tid, tid, cpu);
	if (stack)
		write_event(us, by, WAKING_STACK_EVENT, test_format("1@%s", stack));
}

void story_fork(int64_t us, int by, int pid)
{
	story_event(us, by, "task_newtask", "1=%d 2:t%d", pid, pid);
}

void story_begin(int64_t us, int tid, const char *name)
{
	story_event(us, tid, "print", "2:B|%d|%s", tid, name);
}

void story_end(int64_t us, int tid)
{
	story_event(us, tid, "print", "2:E|%d", tid);
}

void story_lose(void)
{
	follows_loss = true;
}

void story_packet(const char *text, ...)
{
	AUTO_FREE char *fields = NULL;
	va_list args;

	va_start(args, text);
	ck_assert_int_ge(vasprintf(&fields, text, args), 0);
	va_end(args);
	more_packets = test_format("%s packet { %s }", more_packets, fields);
}

static void assert_adds_up(json_t *subject, const char *key)
{
	long long sum = 0;
	json_t *entry;
	size_t i;

	json_array_foreach(json_at(subject, key), i, entry)
	{
		if (json_object_get(entry, "start_ns"))
			ck_assert_int_eq(number_at(entry, "start_ns"),
					 number_at(subject, "start_ns") + sum);
		ck_assert_int_gt(number_at(entry, "ns"), 0);
		sum += number_at(entry, "ns");
	}
	ck_assert_int_eq(sum, number_at(subject, "duration_ns"));
}

json_t *story_explain(const char *options)
{
	static json_t *last;
	json_t *subject;
	size_t i;

	if (has_started) {
		write_trace(LINUX("6.1.0"), more_packets);
		shell_ok("cat events >>t.pftrace");
	}
	json_decref(last);
	last = json_loads(shell_ok("tracetap explain --json %s t.pftrace", options), 0, NULL);
	json_array_foreach(json_at(last, "subjects"), i, subject)
	{
		assert_adds_up(subject, "time");
		assert_adds_up(subject, "critical_path");
	}
	return last;
}

static const char *word_of(json_t *value)
{
	return json_is_string(value) ? test_format(" %s", json_string_value(value)) : "";
}

const char *story_time(const char *options)
{
	const char *text = "";
	json_t *rows = json_at(story_explain(options), "subjects/0/time");
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
	{
		text = test_format("%s,%s %lld%s%s", text, word_of(json_at(row, "kind")),
				   number_at(row, "ns") / 1000,
				   word_of(json_object_get(json_at(row, "by"), "name")),
				   word_of(json_at(row, "path")));
	}
	return text + strlen(", ");
}

const char *story_path(const char *options)
{
	const char *text = "";
	json_t *pieces = json_at(story_explain(options), "subjects/0/critical_path");
	json_t *piece;
	size_t i;

	json_array_foreach(pieces, i, piece)
	{
		text = test_format("%s,%s%s %lld", text, word_of(json_at(piece, "thread/name")),
				   word_of(json_at(piece, "kind")), number_at(piece, "ns") / 1000);
	}
	return text + strlen(", ");
}
