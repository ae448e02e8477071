#include "report/read/intake.h"

#include <stdlib.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct intake {
	int fd;
	struct trouble *trouble;
	struct intake_progress progress;
	/* Moves what it can from `unread` to `out`. False: the data is corrupt. */
	bool (*unpack)(struct intake *intake, ZSTD_outBuffer *out);
	bool is_within_frame, has_ended;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	struct span unread;
	uint8_t buffer[64 * KIB];
};

static size_t read_file(struct intake *intake, uint8_t *bytes, size_t size)
{
	ssize_t got = intake->has_ended ? 0 : TEMP_FAILURE_RETRY(read(intake->fd, bytes, size));

	if (got < 0)
		trouble_refuse(intake->trouble, errno, "%s", strerror(errno));
	intake->has_ended = got <= 0;
	intake->progress.file_bytes += (size_t)MAX(got, 0);
	return (size_t)MAX(got, 0);
}

static void consume(struct intake *intake, size_t size)
{
	intake->unread = span_of(intake->unread.data + size, intake->unread.size - size);
}

static bool unpack_gzip(struct intake *intake, ZSTD_outBuffer *out)
{
	z_stream *gzip = &intake->gzip;

	gzip->next_in = intake->unread.data;
	gzip->avail_in = (uInt)intake->unread.size;
	gzip->next_out = out->dst;
	gzip->avail_out = (uInt)out->size;

	int result = inflate(gzip, Z_NO_FLUSH);
	consume(intake, intake->unread.size - gzip->avail_in);
	out->pos = out->size - gzip->avail_out;
	intake->is_within_frame = result != Z_STREAM_END;
	if (result == Z_STREAM_END)
		result = inflateReset(gzip); /* another member may follow */
	return result == Z_OK || result == Z_BUF_ERROR;
}

static bool unpack_zstd(struct intake *intake, ZSTD_outBuffer *out)
{
	ZSTD_inBuffer in = { intake->unread.data, intake->unread.size };
	size_t result = ZSTD_decompressStream(intake->zstd, out, &in);

	consume(intake, in.pos);
	intake->is_within_frame = result != 0;
	return !ZSTD_isError(result);
}

struct intake *intake_open(int fd, struct trouble *trouble)
{
	struct intake *intake = calloc(1, sizeof(*intake));
	bool has_memory = true;

	if (!trouble_check_memory(trouble, intake))
		return NULL;
	intake->fd = fd;
	intake->trouble = trouble;
	intake->unread.data = intake->buffer;
	while (intake->unread.size < strlen(ZSTD_MAGIC) && !intake->has_ended)
		intake->unread.size += read_file(intake, intake->buffer + intake->unread.size,
						 sizeof(intake->buffer) - intake->unread.size);
	if (span_starts_with(intake->unread, GZIP_MAGIC)) {
		intake->unpack = unpack_gzip;
		has_memory = inflateInit2(&intake->gzip, GZIP_WINDOW_BITS) == Z_OK;
	} else if (span_starts_with(intake->unread, ZSTD_MAGIC)) {
		intake->unpack = unpack_zstd;
		intake->zstd = ZSTD_createDCtx();
		has_memory = intake->zstd;
	}
	intake->progress.is_packed = intake->unpack;
	if (trouble_check_memory(trouble, has_memory))
		return intake;
	intake_free(intake);
	return NULL;
}

void intake_free(struct intake *intake)
{
	if (!intake)
		return;
	inflateEnd(&intake->gzip);
	ZSTD_freeDCtx(intake->zstd);
	free(intake);
}

static size_t read_packed(struct intake *intake, ZSTD_outBuffer out)
{
	while (!out.pos && !intake->progress.is_broken) {
		if (!intake->unread.size)
			intake->unread = span_of(intake->buffer, read_file(intake, intake->buffer,
									   sizeof(intake->buffer)));

		bool has_input = intake->unread.size;
		if (!has_input && !intake->is_within_frame)
			break;
		intake->progress.is_broken = !intake->unpack(intake, &out) ||
					     (!has_input && !out.pos && intake->is_within_frame);
	}
	return out.pos;
}

size_t intake_read(struct intake *intake, uint8_t *bytes, size_t size)
{
	if (intake->unpack)
		return read_packed(intake, (ZSTD_outBuffer){ bytes, size });
	if (!intake->unread.size)
		return read_file(intake, bytes, size);
	size = MIN(size, intake->unread.size);
	memcpy(bytes, intake->unread.data, size);
	consume(intake, size);
	return size;
}

const struct intake_progress *intake_progress(const struct intake *intake)
{
	return &intake->progress;
}
