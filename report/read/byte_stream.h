/* The bytes of a file or a pipe, unpacked if the whole of it went through gzip or zstd. */
#pragma once

#include "report/diagnostics.h"

struct byte_stream;

struct byte_stream *
byte_stream_open(int fd, struct diagnostics *diagnostics); /* NULL: see the diagnostics */
void byte_stream_free(struct byte_stream *stream);	   /* NULL is fine */
/* At least one byte. 0 at the end, at damage, and after a failure. */
size_t byte_stream_read(struct byte_stream *stream, uint8_t *bytes, size_t size);

struct byte_stream_progress {
	uint64_t file_bytes; /* read so far */
	bool is_packed;
	bool is_broken; /* the packed data ended too soon, or is corrupt */
};

const struct byte_stream_progress *byte_stream_progress(const struct byte_stream *stream);
