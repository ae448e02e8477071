/*
 * Formats and pages. An input is a byte of options and one that picks event 1; then, if they say
 * so, its format file's fields and print format up to a NUL; then the records of a page.
 */
#include "protos/wire.h"
#include "tests/decode/pages.h"

#define EVERY_KIND                                                                            \
	"s8 a:-1;char b[3]:3;__data_loc char[] c:4;__rel_loc u8[] d:4;__data_loc int[] e:-4;" \
	"__data_loc cpumask_t f:4;dev_t dev:4;u64 ino:8;pid_t pid:4;void * ip:8;char * s:8;"  \
	"__data_loc char[] filename:4;unsigned long caller[]:0;"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libtraceevent loses a token when it gives up on a line. The unit tests watch our use of it. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libtraceevent.so";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void add_event(struct decoder *decoder, size_t choice, struct span fuzzed)
{
	static const char *const names[][2] = {
		{ "new", "generic" },	     { "sched", "sched_switch" },
		{ "sched", "sched_waking" }, { "raw_syscalls", "sys_enter" },
		{ "task", "task_rename" },   { "sched", "sched_process_exec" },
		{ "i2c", "i2c_write" },	     { "ftrace", "funcgraph_entry" },
	};
	const char *const *name = names[choice % ARRAY_SIZE(names)];
	struct format_text format = format_text(1, fuzzed.size ? "" : EVERY_KIND, NULL);
	char *print = strstr(format.text, "\nprint fmt");
	struct error err;

	if (fuzzed.size)
		snprintf(print, sizeof(format.text) / 2, "%.*s", (int)fuzzed.size, fuzzed.data);
	decoder_add_format(decoder, name[0], name[1], format, &err);
}

/* Every packet must be whole and fit the block that it was promised. */
static void check_packets(const struct buffer *buffer)
{
	for (const struct block *block = buffer->oldest; block; block = block->next) {
		struct span rest = span_of(block->data, block->used);
		struct wire_field field;

		require(block->used <= block->capacity);
		while (wire_take_field(&rest, &field)) {
			TracePacket *packet =
				trace_packet__unpack(NULL, field.bytes.size, field.bytes.data);

			require(packet && packet->ftrace_events);
			trace_packet__free_unpacked(packet, NULL);
		}
		require(rest.size == 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 3)
		return 0;
	uint8_t flags = data[0];
	struct span format =
		span_of(data + 2, flags & 1 ? strnlen((const char *)data + 2, size - 2) : 0);
	struct span records = span_of(format.data + format.size, size - 2 - format.size);
	struct pages pages = { { flags & 2 ? 8 : 4, 4096 } };
	struct format_text header = kernel_header_page(pages.kernel);
	struct decoder_options options = {
		span_of_text(header.text),
		flags & 4,
		flags & 8,
		flags & 16,
		.report_task_changes = true,
		.report_inodes = true,
	};
	struct decoder_cpu cpu = { 0 };
	struct sequence sequence;
	struct error err;
	struct writer *writer = writer_new(1, &err);

	buffer_init(writer_buffer(writer, 0), writer_pool(writer), BUFFER_RING,
		    flags & 32 ? KIB : MIB);
	sequence_init(&sequence, writer, 0);
	struct decoder *decoder = decoder_new(&options, &sequence, &err);
	require(decoder_add_busy_events(decoder, pages.kernel, &err) == 0);
	add_event(decoder, data[1], format);
	require(decoder_ready(decoder, &err) == 0);

	pages_turn(&pages, flags & 64 ? UINT64_MAX - 1000 : 1);
	pages_add_bytes(&pages, records.data, MIN(records.size, 4080));
	if (flags & 128)
		pages_mark_loss(&pages);
	decoder_begin(decoder, &cpu);
	decoder_page(decoder, pages.bytes);
	decoder_page(decoder, pages.bytes);
	decoder_end(decoder);
	check_packets(writer_buffer(writer, 0));

	decoder_free(decoder);
	writer_free(writer);
	free(pages.bytes);
	return 0;
}
