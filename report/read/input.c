#include "report/read/input.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/units.h"
#include "kernel/trace_dat/convert.h"
#include "protos/wire.h"
#include "report/read/byte_stream.h"
#include "report/read/other_formats.h"

#define PACKET_TAG WIRE_TAG(FIELD_Trace_packet, WIRE_BYTES)
#define READ_SIZE (256 * KIB)
#define TAR_MAGIC_AT 257
#define GZIP_MAGIC "\x1f\x8b"
/* This many damaged packets before the first good one end the search for it. */
#define PATIENCE 16

struct input {
	struct byte_stream *stream;
	uint64_t origin; /* the file offset of the first byte, or NOT_IN_FILE */
	packet_handler handle;
	void *context;
	struct diagnostics *diagnostics;
	ARRAY(uint8_t) window, inflated;
	size_t taken;	    /* of the window */
	uint64_t file_size; /* 0 for a pipe */
	uint64_t stream_bytes, inflated_bytes;
	struct libdeflate_decompressor *deflate;
	ZSTD_DCtx *zstd;
	bool is_trace;
	struct dat_conversion conversion;
	struct input_totals totals;
};

enum inflation {
	INFLATED,
	NEEDS_ROOM,
	CORRUPT
};

static struct span unread(const struct input *in)
{
	return span_of(in->window.items + in->taken, in->window.count - in->taken);
}

static uint64_t position(const struct input *in)
{
	return in->stream_bytes - unread(in).size;
}

static void count_inflated(struct input *in, size_t size)
{
	in->inflated_bytes += size;
	if (in->inflated_bytes >
	    LIMIT_INFLATION_ALLOWANCE +
		    LIMIT_INFLATION_RATIO *
			    MIN(position(in), byte_stream_progress(in->stream)->file_bytes))
		diagnostics_refuse(in->diagnostics, EFBIG,
				   "it inflates past the limit of %s plus %d times its size",
				   units_size(LIMIT_INFLATION_ALLOWANCE).text,
				   LIMIT_INFLATION_RATIO);
}

/* False if the input ends before `size` bytes are unread. */
static bool fill(struct input *in, size_t size)
{
	while (unread(in).size < size) {
		if (in->taken)
			memmove(in->window.items, unread(in).data, unread(in).size);
		in->window.count -= in->taken;
		in->taken = 0;
		if (!diagnostics_check_memory(in->diagnostics,
					      ARRAY_RESERVE(&in->window, READ_SIZE)))
			return false;

		size_t got = byte_stream_read(in->stream, in->window.items + in->window.count,
					      READ_SIZE);
		if (!got)
			return false;
		in->window.count += got;
		in->stream_bytes += got;
		progress_update(&in->diagnostics->progress, "reading",
				byte_stream_progress(in->stream)->file_bytes, in->file_size);
		if (byte_stream_progress(in->stream)->is_packed)
			count_inflated(in, got);
	}
	return true;
}

static enum inflation try_deflate(struct input *in, struct span packed, size_t room)
{
	if (!in->deflate)
		in->deflate = libdeflate_alloc_decompressor();
	if (!diagnostics_check_memory(in->diagnostics, in->deflate))
		return CORRUPT;

	enum libdeflate_result result =
		(span_starts_with(packed, GZIP_MAGIC) ? libdeflate_gzip_decompress
						      : libdeflate_zlib_decompress)(
			in->deflate, packed.data, packed.size, in->inflated.items, room,
			&in->inflated.count);
	if (result == LIBDEFLATE_SUCCESS)
		return INFLATED;
	return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NEEDS_ROOM : CORRUPT;
}

static enum inflation try_zstd(struct input *in, struct span packed, size_t room)
{
	if (!in->zstd)
		in->zstd = ZSTD_createDCtx();
	if (!diagnostics_check_memory(in->diagnostics, in->zstd))
		return CORRUPT;

	size_t size =
		ZSTD_decompressDCtx(in->zstd, in->inflated.items, room, packed.data, packed.size);
	if (ZSTD_isError(size))
		return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM
									      : CORRUPT;
	in->inflated.count = size;
	return INFLATED;
}

static bool inflate_packets(struct input *in, const struct wire_field *packed)
{
	enum inflation result = NEEDS_ROOM;

	for (size_t room = MAX(in->inflated.capacity, 2 * MIB); result == NEEDS_ROOM; room *= 2) {
		in->inflated.count = 0;
		if (room > LIMIT_PACKET_BYTES) {
			diagnostics_refuse(in->diagnostics, EFBIG,
					   "a compressed packet inflates past the limit of %s",
					   units_size(LIMIT_PACKET_BYTES).text);
			return false;
		}
		if (!diagnostics_check_memory(in->diagnostics, ARRAY_RESERVE(&in->inflated, room)))
			return false;
		result = packed->number == FIELD_TracePacket_compressed_packets
				 ? try_deflate(in, packed->bytes, room)
				 : try_zstd(in, packed->bytes, room);
	}
	/* How far a corrupt stream got is unknown, but it took time as well. */
	count_inflated(in, result == INFLATED ? in->inflated.count : in->inflated.capacity);
	return result == INFLATED;
}

/* False if the packet is damaged. `packed` gets the field that holds others, if there is one. */
static bool inspect(struct span packet, struct wire_field *packed)
{
	struct wire_field field;

	packed->number = 0;
	while (wire_take_field(&packet, &field))
		if (field.number == FIELD_TracePacket_compressed_packets ||
		    field.number == FIELD_TracePacket_zstd_compressed_packets)
			*packed = field;
	return packet.size == 0;
}

static void take_inflated(struct input *in)
{
	struct span rest = span_of(in->inflated.items, in->inflated.count);
	struct wire_field field;
	struct wire_field nested;

	while (!in->diagnostics->failure.code && wire_take_field(&rest, &field)) {
		if (field.number != FIELD_Trace_packet || !inspect(field.bytes, &nested) ||
		    nested.number)
			in->totals.damaged_packets++;
		else if (field.bytes.size)
			in->is_trace |= in->handle(in->context, field.bytes, NOT_IN_FILE);
	}
	in->totals.damaged_packets += rest.size > 0;
}

static void take_packet(struct input *in, size_t size)
{
	struct span packet = span_of(unread(in).data, size);
	uint64_t offset = in->origin == NOT_IN_FILE ? NOT_IN_FILE : in->origin + position(in);
	struct wire_field packed;

	in->taken += size;
	if (!inspect(packet, &packed) || (packed.number && !inflate_packets(in, &packed)))
		in->totals.damaged_packets++;
	else if (packed.number)
		take_inflated(in);
	else if (size)
		in->is_trace |= in->handle(in->context, packet, offset);
}

static void stop_early(struct input *in, const char *how)
{
	in->totals.is_truncated = true;
	notes_add(&in->diagnostics->warnings, NOTE_SHORTFALL,
		  "the trace is %s after byte %s; what comes before is shown", how,
		  units_count(position(in)).text);
}

/* False at the end. */
static bool next_packet(struct input *in)
{
	bool has_more = fill(in, 1 + WIRE_MAX_VARINT);
	struct span rest = unread(in);
	uint64_t size;

	if (!rest.size) {
		if (byte_stream_progress(in->stream)->is_broken)
			stop_early(in, "truncated or damaged");
		return false;
	}

	bool is_packet = rest.data[0] == PACKET_TAG;
	rest = span_of(rest.data + 1, rest.size - 1);
	if (!is_packet || !wire_take_varint(&rest, &size)) {
		stop_early(in, is_packet && !has_more ? "truncated" : "damaged");
		return false;
	}
	if (size > LIMIT_PACKET_BYTES) {
		stop_early(in, "damaged, or has a packet past the size limit,");
		return false;
	}

	size_t header = unread(in).size - rest.size;
	if (!fill(in, header + (size_t)size)) {
		stop_early(in, "truncated");
		return false;
	}
	in->taken += header;
	take_packet(in, (size_t)size);
	return in->is_trace || in->totals.damaged_packets < PATIENCE;
}

static const char *why_not_a_trace(const struct input *in)
{
	if (!byte_stream_progress(in->stream)->file_bytes)
		return "it is empty";
	if (!position(in) && span_starts_with(unread(in), "PK\3\4"))
		return "it is a zip archive; unpack it, or use tar";
	if (!position(in) && unread(in).size > TAR_MAGIC_AT + 5 &&
	    memcmp(unread(in).data + TAR_MAGIC_AT, "ustar", 5) == 0)
		return "it is a tar archive, which is read only from a file, and only if it has "
		       "files in it";
	return "it does not start with a whole protobuf trace packet";
}

static int take_converted(struct dat_conversion *conversion, struct span packets, struct error *err)
{
	struct input *in = CONTAINER_OF(conversion, struct input, conversion);
	struct wire_field packet;

	while (!in->diagnostics->failure.code && wire_take_field(&packets, &packet))
		in->handle(in->context, packet.bytes, NOT_IN_FILE);
	progress_update(&in->diagnostics->progress, "reading", conversion->bytes_read,
			conversion->file_size);
	*err = in->diagnostics->failure;
	return -err->code;
}

/* A trace.dat is not read in order, so one from a pipe or a packed file is put on disk first. */
static int spool(struct input *in, struct error *err)
{
	AUTO_FD int fd = open(file_temporary_directory(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : 0;

	for (; result == 0 && !in->diagnostics->failure.code && fill(in, 1);
	     in->taken = in->window.count)
		result = file_write_all(fd, unread(in).data, unread(in).size);
	if (result < 0)
		return error_set(err, -result, "copy the trace.dat to %s",
				 file_temporary_directory());
	return fd_take(&fd);
}

static void read_trace_dat(struct input *in, int fd)
{
	struct error err;
	AUTO_FD int copy = in->origin == 0 ? -1 : spool(in, &err);

	in->conversion = (struct dat_conversion){ take_converted, &in->diagnostics->warnings };
	if ((in->origin != 0 && copy < 0) ||
	    dat_convert(&in->conversion, in->origin == 0 ? fd : copy, &err) < 0)
		diagnostics_refuse(in->diagnostics, err.code, "%s", err.text);
	in->totals.file_bytes = in->file_size ?: byte_stream_progress(in->stream)->file_bytes;
}

static void read_packets(struct input *in)
{
	struct diagnostics *diagnostics = in->diagnostics;
	const char *other_format = other_format_explain(unread(in));

	while (!other_format && !diagnostics->failure.code && next_packet(in))
		continue;
	/* Packets of unknown kinds make a trace too, if every byte is in one. */
	if (!in->is_trace &&
	    (!position(in) || in->totals.is_truncated || in->totals.damaged_packets))
		diagnostics_refuse(diagnostics, EINVAL, "not a Perfetto trace: %s",
				   other_format ?: why_not_a_trace(in));
	in->totals.file_bytes = byte_stream_progress(in->stream)->file_bytes;
}

struct input_totals input_read_packets(int fd, packet_handler handle, void *context,
				       struct diagnostics *diagnostics)
{
	struct input in = { NULL, NOT_IN_FILE, handle, context, diagnostics };
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
		in.origin = (uint64_t)lseek(fd, 0, SEEK_CUR);
		in.file_size = (uint64_t)status.st_size;
	}
	in.stream = byte_stream_open(fd, diagnostics);
	if (in.stream &&
	    diagnostics_check_memory(diagnostics, ARRAY_RESERVE(&in.window, 2 * READ_SIZE))) {
		if (byte_stream_progress(in.stream)->is_packed)
			in.origin = NOT_IN_FILE;
		fill(&in, 4 * KIB);
		if (dat_has_magic(unread(&in)))
			read_trace_dat(&in, fd);
		else
			read_packets(&in);
	}
	progress_erase(&diagnostics->progress);
	byte_stream_free(in.stream);
	free(in.window.items);
	free(in.inflated.items);
	libdeflate_free_decompressor(in.deflate);
	ZSTD_freeDCtx(in.zstd);
	return in.totals;
}
