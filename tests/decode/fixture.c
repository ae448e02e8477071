#include "tests/decode/fixture.h"

#include <inttypes.h>
#include <unistd.h>

#include "protos/wire.h"
#include "tests/support/shell.h"
#include "trace/event_table.h"

void fixture_init(struct fixture *fixture, struct kernel kernel)
{
	*fixture = (struct fixture){ .header = kernel_header_page(kernel), .pages = { kernel } };
	fixture->options = (struct decoder_options){
		.header_page = span_of_text(fixture->header.text),
		.compact_sched = true,
		.dense_generic_events = true,
	};
	fixture->writer = writer_new(1, &fixture->err);
	ck_assert_ptr_nonnull(fixture->writer);
	buffer_init(writer_buffer(fixture->writer, 0), writer_pool(fixture->writer), BUFFER_RING,
		    64 * MIB);
	sequence_init(&fixture->sequence, fixture->writer, 0);
}

void fixture_finish(struct fixture *fixture)
{
	decoder_free(fixture->decoder);
	writer_free(fixture->writer);
	free(fixture->pages.bytes);
}

struct decoder *fixture_decoder(struct fixture *fixture)
{
	if (!fixture->decoder)
		fixture->decoder =
			decoder_new(&fixture->options, &fixture->sequence, &fixture->err);
	ck_assert_msg(fixture->decoder, "%s", fixture->err.text);
	return fixture->decoder;
}

void fixture_add(struct fixture *fixture, const char *event, unsigned id, const char *fields,
		 const char *print)
{
	char *name = test_format("%s", event);
	const char *group = strsep(&name, "/");

	assert_ok(decoder_add_format(fixture_decoder(fixture), group, name,
				     format_text(id, fields, print), &fixture->err),
		  fixture->err);
}

void fixture_add_busy_events(struct fixture *fixture)
{
	assert_ok(decoder_add_busy_events(fixture_decoder(fixture), fixture->pages.kernel,
					  &fixture->err),
		  fixture->err);
}

static struct span contents_of(const char *path)
{
	size_t size = 0;
	const char *text = access(path, F_OK) == 0 ? test_read_file(path, &size) : "";

	return span_of(text, size);
}

static void make_ready(struct decoder *decoder, bool symbolize)
{
	struct error err;

	if (symbolize && decoder_needs_symbols(decoder))
		decoder_set_symbols(decoder, kallsyms_parse(contents_of("kallsyms"), &err));
	if (decoder_needs_strings(decoder))
		assert_ok(decoder_set_strings(decoder, contents_of("printk_formats"), &err), err);
	assert_ok(decoder_ready(decoder, &err), err);
}

void fixture_decode(struct fixture *fixture)
{
	struct decoder *decoder = fixture_decoder(fixture);

	if (!fixture->is_ready)
		make_ready(decoder, fixture->options.symbolize);
	fixture->is_ready = true;
	ck_assert_uint_eq(decoder_page_size(decoder), fixture->pages.kernel.page_size);
	decoder_begin(decoder, &fixture->cpu);
	for (size_t i = 0; i < fixture->pages.count; i++)
		decoder_page(decoder, pages_at(&fixture->pages, i));
	decoder_end(decoder);
	fixture->pages.count = 0;
}

struct span fixture_bytes(struct fixture *fixture)
{
	char *bytes;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);

	for (struct block *block = writer_buffer(fixture->writer, 0)->oldest; block;
	     block = block->next)
		fwrite(block->data, 1, block->used, out);
	fclose(out);
	test_write_bytes(FIXTURE_TRACE, bytes, size);
	return span_of(test_keep(bytes), size);
}

void fixture_assert_decodes_strictly(void)
{
	test_need_program("python3");
	shell_ok("python3 '%s' " FIXTURE_TRACE, test_shared_path("tools/pftrace.py"));
}

/* ck_assert writes to a pipe each time it passes, which is too slow for every field. */
#define require(condition)                        \
	do {                                      \
		if (!(condition))                 \
			ck_abort_msg(#condition); \
	} while (0)

#define TEXT(span) (int)(span).size, (const char *)(span).data

static void print_field(FILE *out, struct span name, const struct wire_field *value, bool is_signed)
{
	fprintf(out, " %.*s=", TEXT(name));
	if (value->type != WIRE_BYTES)
		fprintf(out, is_signed ? "%" PRId64 : "%" PRIu64, value->value);
	for (size_t i = 0; i < value->bytes.size; i++)
		fprintf(out,
			value->bytes.data[i] < ' ' || value->bytes.data[i] > '~' ? "\\%02x" : "%c",
			value->bytes.data[i]);
}

/* The field `number` of `message` whose own field `key` is `value`. */
static struct span find_entry(struct span message, uint32_t number, uint32_t key, uint64_t value)
{
	struct wire_field entry;

	WIRE_FOR_EACH(entry, message)
		if (entry.number == number && wire_find(entry.bytes, key).value == value)
			return entry.bytes;
	return span_of(NULL, 0);
}

static void print_dense(FILE *out, struct span bundle, const struct wire_field *payload)
{
	struct span entry = find_entry(bundle, FIELD_FtraceEventBundle_generic_event_descriptors, 1,
				       payload->number);
	struct span descriptor = wire_find(entry, 2).bytes;
	struct wire_field field;

	require(descriptor.size);
	fprintf(out, "%.*s", TEXT(wire_find(descriptor, 1).bytes));
	WIRE_FOR_EACH(field, payload->bytes) {
		struct span described = find_entry(descriptor, 2, 3, field.number);
		uint64_t type = wire_find(described, 5).value;

		require(field.number < 32 && type && (type == 9) == (field.type == WIRE_BYTES));
		print_field(out, wire_find(described, 1).bytes, &field, type == 3);
	}
}

static void print_legacy(FILE *out, struct span payload)
{
	struct wire_field field;
	struct wire_field value;

	fprintf(out, "%.*s", TEXT(wire_find(payload, 1).bytes));
	WIRE_FOR_EACH(field, payload)
		if (field.number == FIELD_GenericFtraceEvent_field)
			WIRE_FOR_EACH(value, field.bytes)
				if (value.number != FIELD_GenericFtraceEvent_Field_name)
					print_field(
						out, wire_find(field.bytes, 1).bytes, &value,
						value.number ==
							FIELD_GenericFtraceEvent_Field_int_value);
}

static void print_typed(FILE *out, const struct wire_field *payload)
{
	struct typed_event event;
	struct wire_field field;

	require(event_table_find_number(payload->number, &event));
	fputs(event.name, out);
	WIRE_FOR_EACH(field, payload->bytes) {
		struct typed_field typed = { 0 };

		while (typed.number != field.number)
			require(typed_event_next_field(&event, &typed));
		require((typed.type >= TYPED_STRING) == (field.type == WIRE_BYTES));
		print_field(out, span_of_text(typed.name), &field, typed.type <= TYPED_INT64);
	}
}

static void print_event(FILE *out, struct span bundle, struct span event)
{
	struct wire_field time;
	struct wire_field pid;
	struct wire_field payload;

	require(wire_take_field(&event, &time) && time.number == FIELD_FtraceEvent_timestamp);
	require(wire_take_field(&event, &pid) && pid.number == FIELD_FtraceEvent_pid);
	require(wire_take_field(&event, &payload) && event.size == 0);
	fprintf(out, "%" PRIu64 " %" PRIu64 " ", time.value, pid.value);
	if (payload.number >= 65536)
		print_dense(out, bundle, &payload);
	else if (payload.number == FIELD_FtraceEvent_generic)
		print_legacy(out, payload.bytes);
	else if (payload.number == FIELD_FtraceEvent_kprobe_event)
		fprintf(out, "kprobe %.*s %" PRIu64, TEXT(wire_find(payload.bytes, 1).bytes),
			wire_find(payload.bytes, 2).value);
	else
		print_typed(out, &payload);
	fputc('\n', out);
}

static void print_compact(FILE *out, struct span bytes)
{
	FtraceEventBundle__CompactSched *sched = (void *)protobuf_c_message_unpack(
		&ftrace_event_bundle__compact_sched__descriptor, NULL, bytes.size, bytes.data);
	uint64_t time = 0;

	require(sched);
	for (size_t i = 0; i < sched->n_switch_timestamp; i++)
		fprintf(out, "%" PRIu64 " - switch state=%" PRId64 " to %s %d %d\n",
			time += sched->switch_timestamp[i], sched->switch_prev_state[i],
			sched->intern_table[sched->switch_next_comm_index[i]],
			sched->switch_next_pid[i], sched->switch_next_prio[i]);
	time = 0;
	for (size_t i = 0; i < sched->n_waking_timestamp; i++)
		fprintf(out, "%" PRIu64 " - waking %s %d %d cpu=%d flags=%u\n",
			time += sched->waking_timestamp[i],
			sched->intern_table[sched->waking_comm_index[i]], sched->waking_pid[i],
			sched->waking_prio[i], sched->waking_target_cpu[i],
			sched->waking_common_flags[i]);
	protobuf_c_message_free_unpacked(&sched->base, NULL);
}

static void print_packet(FILE *out, struct span packet)
{
	struct span bundle = wire_find(packet, FIELD_TracePacket_ftrace_events).bytes;
	struct span symbols = wire_find(packet, FIELD_TracePacket_interned_data).bytes;
	struct span rest = bundle;
	struct wire_field field;

	require(wire_find(bundle, FIELD_FtraceEventBundle_cpu).number);
	require(!symbols.size || wire_find(packet, FIELD_TracePacket_sequence_flags).value == 1);
	while (wire_take_field(&rest, &field)) {
		if (field.number == FIELD_FtraceEventBundle_lost_events)
			fputs("lost\n", out);
		else if (field.number == FIELD_FtraceEventBundle_event)
			print_event(out, bundle, field.bytes);
		else if (field.number == FIELD_FtraceEventBundle_compact_sched)
			print_compact(out, field.bytes);
	}
	require(rest.size == 0);
	WIRE_FOR_EACH(field, symbols)
		fprintf(out, "symbol %" PRIu64 " %.*s\n", wire_find(field.bytes, 1).value,
			TEXT(wire_find(field.bytes, 2).bytes));
}

const char *fixture_events(struct fixture *fixture)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	struct wire_field packet;

	fixture_decode(fixture);
	struct span rest = fixture_bytes(fixture);
	while (wire_take_field(&rest, &packet))
		print_packet(out, packet.bytes);
	require(rest.size == 0);
	fclose(out);
	return test_keep(text);
}
