#include "report/read/byte_stream.h"

#include <stdlib.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/libc.h"

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct byte_stream {
	int fd;
	struct diagnostics *diagnostics;
	struct byte_stream_progress progress;
	/* Moves what it can from `unread` to `out`. False: the data is corrupt. */
	bool (*unpack)(struct byte_stream *stream, ZSTD_outBuffer *out);
	bool is_within_frame, has_ended;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	struct span unread;
	uint8_t buffer[64 * KIB];
};

static size_t read_file(struct byte_stream *stream, uint8_t *bytes, size_t size)
{
	ssize_t got = stream->has_ended ? 0 : TEMP_FAILURE_RETRY(read(stream->fd, bytes, size));

	if (got < 0)
		diagnostics_refuse(stream->diagnostics, errno, "%s", strerror(errno));
	stream->has_ended = got <= 0;
	stream->progress.file_bytes += (size_t)MAX(got, 0);
	return (size_t)MAX(got, 0);
}

static void consume(struct byte_stream *stream, size_t size)
{
	stream->unread = span_of(stream->unread.data + size, stream->unread.size - size);
}

static bool unpack_gzip(struct byte_stream *stream, ZSTD_outBuffer *out)
{
	z_stream *gzip = &stream->gzip;

	gzip->next_in = stream->unread.data;
	gzip->avail_in = (uInt)stream->unread.size;
	gzip->next_out = out->dst;
	gzip->avail_out = (uInt)out->size;

	int result = inflate(gzip, Z_NO_FLUSH);
	consume(stream, stream->unread.size - gzip->avail_in);
	out->pos = out->size - gzip->avail_out;
	stream->is_within_frame = result != Z_STREAM_END;
	if (result == Z_STREAM_END)
		result = inflateReset(gzip); /* another member may follow */
	return result == Z_OK || result == Z_BUF_ERROR;
}

static bool unpack_zstd(struct byte_stream *stream, ZSTD_outBuffer *out)
{
	ZSTD_inBuffer in = { stream->unread.data, stream->unread.size };
	size_t result = ZSTD_decompressStream(stream->zstd, out, &in);

	consume(stream, in.pos);
	stream->is_within_frame = result != 0;
	return !ZSTD_isError(result);
}

struct byte_stream *byte_stream_open(int fd, struct diagnostics *diagnostics)
{
	struct byte_stream *stream = calloc(1, sizeof(*stream));
	bool has_memory = true;

	if (!diagnostics_check_memory(diagnostics, stream))
		return NULL;
	stream->fd = fd;
	stream->diagnostics = diagnostics;
	stream->unread.data = stream->buffer;
	while (stream->unread.size < strlen(ZSTD_MAGIC) && !stream->has_ended)
		stream->unread.size += read_file(stream, stream->buffer + stream->unread.size,
						 sizeof(stream->buffer) - stream->unread.size);
	if (span_starts_with(stream->unread, GZIP_MAGIC)) {
		stream->unpack = unpack_gzip;
		has_memory = inflateInit2(&stream->gzip, GZIP_WINDOW_BITS) == Z_OK;
	} else if (span_starts_with(stream->unread, ZSTD_MAGIC)) {
		stream->unpack = unpack_zstd;
		stream->zstd = ZSTD_createDCtx();
		has_memory = stream->zstd;
	}
	stream->progress.is_packed = stream->unpack;
	if (diagnostics_check_memory(diagnostics, has_memory))
		return stream;
	byte_stream_free(stream);
	return NULL;
}

void byte_stream_free(struct byte_stream *stream)
{
	if (!stream)
		return;
	inflateEnd(&stream->gzip);
	ZSTD_freeDCtx(stream->zstd);
	free(stream);
}

static size_t read_packed(struct byte_stream *stream, ZSTD_outBuffer out)
{
	while (!out.pos && !stream->progress.is_broken) {
		if (!stream->unread.size)
			stream->unread = span_of(stream->buffer, read_file(stream, stream->buffer,
									   sizeof(stream->buffer)));

		bool has_input = stream->unread.size;
		if (!has_input && !stream->is_within_frame)
			break;
		stream->progress.is_broken = !stream->unpack(stream, &out) ||
					     (!has_input && !out.pos && stream->is_within_frame);
	}
	return out.pos;
}

size_t byte_stream_read(struct byte_stream *stream, uint8_t *bytes, size_t size)
{
	if (stream->unpack)
		return read_packed(stream, (ZSTD_outBuffer){ bytes, size });
	if (!stream->unread.size)
		return read_file(stream, bytes, size);
	size = MIN(size, stream->unread.size);
	memcpy(bytes, stream->unread.data, size);
	consume(stream, size);
	return size;
}

const struct byte_stream_progress *byte_stream_progress(const struct byte_stream *stream)
{
	return &stream->progress;
}
