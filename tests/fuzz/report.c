/* A trace, after a byte that picks the command and its options. JSON output must parse. */
#include <jansson.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "report/report.h"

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

static struct report_options options_of(uint8_t flags)
{
	return (struct report_options){
		.focus = { .from = { flags & 4, false, 100 },
			   .to = { flags & 8, true, 100 },
			   .pids = { { 10 }, !!(flags & 16) },
			   .with_children = (flags & 48) == 48 },
		.as_json = flags & 2,
		.top = flags & 64 ? REPORT_ALL_ROWS : 0,
		.width = flags & 128 ? REPORT_ANY_WIDTH : 80,
	};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	bool is_dump = data[0] & 1;
	struct report_options options = options_of(data[0]);
	struct error err;
	AUTO_FD int fd = memfd_create("trace", MFD_CLOEXEC);
	require(file_write_all(fd, data + 1, size - 1) == 0 && lseek(fd, 0, SEEK_SET) == 0);

	struct reader *reader = reader_open(fd, is_dump, &err);
	if (!reader)
		return 0;

	AUTO_FREE char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	int result = (is_dump ? dump_print : report_print)(reader, &options, out, &err);
	require(fclose(out) == 0 && (result == 0 || err.code != ENOMEM));
	check_lines(span_of(text, length), check_printable);
	if (options.as_json && is_dump)
		check_lines(span_of(text, length), check_json);
	else if (options.as_json && result == 0)
		check_json(span_of(text, length));
	reader_free(reader);
	return 0;
}
