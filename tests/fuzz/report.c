/*
 * An input is a byte that picks the command and its options, then a trace or an outline of one.
 * Text must be printable, and JSON must be ASCII and parse.
 */
#include <jansson.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "protos/wire.h"
#include "report/report.h"

#define MOST_DEPTH 8
#define LENGTH_SIZE 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_json(struct span text)
{
	json_t *value = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);

	require(value);
	for (size_t i = 0; i < text.size; i++)
		require(text.data[i] < 0x80);
	json_decref(value);
}

static void check_printable(struct span line)
{
	AUTO_FREE char *escaped = text_escape(line);

	require(strlen(escaped) == line.size);
}

static void check_lines(struct span rest, void (*check)(struct span line))
{
	for (const uint8_t *end; rest.size;) {
		require((end = memchr(rest.data, '\n', rest.size)));
		check(span_of(rest.data, (size_t)(end - rest.data)));
		rest = span_of(end + 1, rest.size - (size_t)(end + 1 - rest.data));
	}
}

/*
 * Mutations break nested lengths, so an outline has none. It is pairs of bytes: what to do, and a
 * field's number. A number or a text then follows; a message lasts until it is closed.
 */
static struct span trace_of_outline(struct span outline, uint8_t *start)
{
	enum {
		OPEN,
		CLOSE,
		NUMBER,
		TEXT,
		ACTIONS
	};
	uint8_t *bodies[MOST_DEPTH];
	size_t depth = 0;
	uint8_t *out = start;

	while (outline.size >= 2) {
		unsigned action = outline.data[0] % ACTIONS;
		uint32_t number = outline.data[1] + (outline.data[0] >= 0xf0 ? 256 : 0);
		uint64_t value = 0;

		outline = span_of(outline.data + 2, outline.size - 2);
		if (!depth)
			out = bodies[depth++] = wire_begin(out, FIELD_Trace_packet, LENGTH_SIZE);
		if (action == OPEN && depth < MOST_DEPTH) {
			out = bodies[depth++] = wire_begin(out, number, LENGTH_SIZE);
		} else if (action == CLOSE) {
			wire_end(bodies[--depth], out, LENGTH_SIZE);
		} else if (action == NUMBER && wire_take_varint(&outline, &value)) {
			out = wire_put_number(out, number, value);
		} else if (action == TEXT) {
			size_t size = strnlen((const char *)outline.data, outline.size);

			out = wire_put_bytes(out, number, outline.data, size);
			size += size < outline.size;
			outline = span_of(outline.data + size, outline.size - size);
		}
	}
	while (depth)
		wire_end(bodies[--depth], out, LENGTH_SIZE);
	return span_of(start, (size_t)(out - start));
}

static struct report_options options_of(uint8_t flags)
{
	return (struct report_options){
		.focus = { .from = { flags & 4, false, 100 },
			   .to = { flags & 8, true, 100 },
			   .pids = { { 10 }, !!(flags & 16) },
			   .with_children = (flags & 48) == 48 },
		.as_json = flags & 2,
		.top = flags & 64 ? REPORT_ALL_ROWS : 0,
		.width = flags & 64 ? REPORT_ANY_WIDTH : 80,
	};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	bool is_dump = data[0] & 1;
	struct report_options options = options_of(data[0]);
	struct error err;
	AUTO_FREE uint8_t *room = malloc(8 * size);
	struct span trace = span_of(data + 1, size - 1);
	if (data[0] & 128)
		trace = trace_of_outline(trace, room);

	AUTO_FD int fd = memfd_create("trace", MFD_CLOEXEC);
	require(file_write_all(fd, trace.data, trace.size) == 0 && lseek(fd, 0, SEEK_SET) == 0);

	struct reader *reader = reader_open(fd, &(struct reader_options){ is_dump }, &err);
	if (!reader)
		return 0;

	AUTO_FREE char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	int result = (is_dump ? dump_print : report_print)(reader, &options, out, &err);
	require(fclose(out) == 0 && (result == 0 || err.code != ENOMEM));
	if (!options.as_json)
		check_lines(span_of(text, length), check_printable);
	else if (is_dump)
		check_lines(span_of(text, length), check_json);
	else if (result == 0)
		check_json(span_of(text, length));
	reader_free(reader);
	return 0;
}
