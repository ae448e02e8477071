/* An input is a byte that picks the version, then what follows the magic. Packets must be valid. */
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "kernel/trace_dat/convert.h"
#include "kernel/trace_dat/file.h"
#include "protos/trace.pb-c.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The version, little-endian, 64 bits, pages of 256 bytes, and for 7 no compression. */
	static const char starts[][24] = { DAT_MAGIC "6\0\0\x08\0\1\0",
					   DAT_MAGIC "7\0\0\x08\0\1\0\0\0" };
	AUTO(notes_clear) struct notes notes = NOTES_INIT;
	AUTO_FD int fd = memfd_create("trace.dat", MFD_CLOEXEC);
	struct dat_conversion conversion = { check_packets, &notes };
	struct error err;

	if (!size)
		return 0;
	/* A real file starts with the magic, and is taken as it is. */
	if (!dat_has_magic(span_of(data, size))) {
		file_write_all(fd, starts[data[0] & 1], data[0] & 1 ? 20 : 18);
		data++;
		size--;
	}
	file_write_all(fd, data, size);
	dat_convert(&conversion, fd, &err);
	return 0;
}
