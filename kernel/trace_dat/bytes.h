/* Reads the numbers, strings and compressed blocks of a trace.dat. The first failure sticks. */
#pragma once

#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "base/span.h"

#define DAT_MAX_BLOCK (256 * MIB)

typedef ARRAY(uint8_t) dat_block;

enum dat_compression {
	DAT_PLAIN,
	DAT_ZLIB,
	DAT_ZSTD,
};

/* The file, or a section of it in memory. */
struct dat_stream {
	FILE *file;
	uint64_t size;
	bool has_failed;
};

uint64_t dat_position(const struct dat_stream *in);
void dat_seek(struct dat_stream *in, uint64_t offset);
/* After a failure these give zero, false and empty text. */
uint64_t dat_number(struct dat_stream *in, size_t size);
void dat_string(struct dat_stream *in, char *text, size_t capacity);
/* Replaces the contents of `block`, and puts a NUL and at least `slack` readable bytes after them.
 */
bool dat_bytes(struct dat_stream *in, uint64_t size, dat_block *block, size_t slack);
/* The same for two sizes and the compressed bytes that follow them. `packed` is scratch space. */
bool dat_unpack(struct dat_stream *in, enum dat_compression compression, dat_block *packed,
		dat_block *block, size_t slack);

/* Reads from the block, which must outlast it. */
struct dat_stream dat_stream_of(const dat_block *block);
void dat_stream_close(struct dat_stream *in);
void dat_block_release(dat_block *block);
