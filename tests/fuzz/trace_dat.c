/*
 * An input is a whole file, or a byte that picks what the rest is: all that follows the start of
 * version 6 or 7, or the parts of a sound file. Packets must be valid.
 */
#include <sys/mman.h>

#include "base/cleanup.h"
#include "kernel/trace_dat/convert.h"
#include "kernel/trace_dat/file.h"
#include "tests/decode/pages.h"

#define PAGE_BYTES 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libtraceevent loses a token when it gives up on a line. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libtraceevent.so";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int check_packets(struct dat_conversion *conversion, struct span packets, struct error *err)
{
	Trace *trace = trace__unpack(NULL, packets.size, packets.data);

	(void)conversion;
	(void)err;
	if (!trace)
		abort();
	trace__free_unpacked(trace, NULL);
	return 0;
}

static void put_number(FILE *out, uint64_t number, size_t size)
{
	fwrite(&number, size, 1, out);
}

static void put_start(FILE *out, unsigned version)
{
	fprintf(out, DAT_MAGIC "%u%c%c%c", version, 0, 0, 8);
	put_number(out, PAGE_BYTES, 4);
	if (version == 7)
		put_number(out, 0, 2); /* no compression */
}

/* The input is a format for trace_printk, a NUL, an option's id, size and data, and then records.
 */
static void put_sound_file(FILE *out, struct span rest)
{
	struct format_text format =
		format_text(1, "unsigned long ip:8;const char * fmt:8;u32 buf[]:0;", NULL);
	int text_size = (int)strnlen((const char *)rest.data, rest.size);
	uint8_t page[PAGE_BYTES + 2 + UINT8_MAX] = { 0 };

	if ((size_t)text_size < rest.size)
		memcpy(page, rest.data + text_size + 1,
		       MIN(rest.size - (size_t)text_size - 1, sizeof(page)));
	put_start(out, 6);
	fwrite((char[18]){ 0 }, 18, 1, out); /* two empty headers */
	put_number(out, 1, 4);
	put_number(out, strlen("name: bprint") + strlen(strchr(format.text, '\n')), 8);
	fprintf(out, "name: bprint%s", strchr(format.text, '\n'));
	put_number(out, 0, 8); /* no other formats, and no symbols */
	put_number(out, strlen("0 : \"\"") + (size_t)text_size, 4);
	fprintf(out, "0 : \"%.*s\"", text_size, rest.data);
	put_number(out, 0, 8);
	put_number(out, 1, 4);
	fwrite("options  ", 10, 1, out);
	put_number(out, page[0] + 1, 2);
	put_number(out, page[1], 4);
	fwrite(page + 2, page[1], 1, out);
	fwrite("\0\0flyrecord", 12, 1, out);
	put_number(out, (uint64_t)ftell(out) + 16, 8);
	put_number(out, PAGE_BYTES, 8);
	put_number(out, 1, 8);
	put_number(out, PAGE_BYTES - 16, 8);
	fwrite(page + 2 + page[1], PAGE_BYTES - 16, 1, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(notes_clear) struct notes notes = NOTES_INIT;
	AUTO_FILE FILE *out = fdopen(memfd_create("trace.dat", MFD_CLOEXEC), "w+");
	struct dat_conversion conversion = { check_packets, &notes };
	struct error err;

	if (!size || !out)
		return 0;
	if (dat_has_magic(span_of(data, size))) {
		fwrite(data, 1, size, out);
	} else if (data[0] & 2) {
		put_sound_file(out, span_of(data + 1, size - 1));
	} else {
		put_start(out, 6 + (data[0] & 1));
		fwrite(data + 1, 1, size - 1, out);
	}
	fflush(out);
	dat_convert(&conversion, fileno(out), &err);
	return 0;
}
