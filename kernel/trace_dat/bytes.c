#include "kernel/trace_dat/bytes.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <zstd.h>

/* Pages that are all but empty compress very well. */
#define MOST_INFLATION 4096

static bool fail(struct dat_stream *in)
{
	in->has_failed = true;
	return false;
}

uint64_t dat_position(const struct dat_stream *in)
{
	return in->file ? (uint64_t)ftello(in->file) : 0;
}

void dat_seek(struct dat_stream *in, uint64_t offset)
{
	if (in->has_failed || offset > in->size || fseeko(in->file, (off_t)offset, SEEK_SET) < 0)
		fail(in);
}

uint64_t dat_number(struct dat_stream *in, size_t size)
{
	uint64_t number = 0;

	return in->has_failed || fread(&number, size, 1, in->file) != 1 ? fail(in) : number;
}

void dat_string(struct dat_stream *in, char *text, size_t capacity)
{
	for (size_t i = 0; i < capacity; i++)
		if (!(text[i] = (char)dat_number(in, 1)) && !in->has_failed)
			return;
	text[0] = '\0';
	fail(in);
}

static bool resize(dat_block *block, uint64_t size, size_t slack)
{
	block->count = 0;
	if (size > DAT_MAX_BLOCK || !ARRAY_RESERVE(block, size + 1 + slack))
		return false;
	block->count = size;
	memset(block->items + size, 0, 1 + slack);
	return true;
}

bool dat_bytes(struct dat_stream *in, uint64_t size, dat_block *block, size_t slack)
{
	if (!in->has_failed && size <= in->size - MIN(in->size, dat_position(in)) &&
	    resize(block, size, slack) && fread(block->items, 1, size, in->file) == size)
		return true;
	block->count = 0;
	return fail(in);
}

static bool inflate_zlib(const dat_block *packed, dat_block *block)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	bool is_whole =
		decompressor &&
		libdeflate_zlib_decompress(decompressor, packed->items, packed->count, block->items,
					   block->count, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(decompressor);
	return is_whole;
}

bool dat_unpack(struct dat_stream *in, enum dat_compression compression, dat_block *packed,
		dat_block *block, size_t slack)
{
	uint64_t packed_size = dat_number(in, 4);
	uint64_t size = dat_number(in, 4);

	if (dat_bytes(in, packed_size, packed, 0) && size <= packed_size * MOST_INFLATION &&
	    resize(block, size, slack) &&
	    (compression == DAT_ZSTD
		     ? ZSTD_decompress(block->items, size, packed->items, packed->count) == size
		     : inflate_zlib(packed, block)))
		return true;
	block->count = 0;
	return fail(in);
}

struct dat_stream dat_stream_of(const dat_block *block)
{
	FILE *file = block->count ? fmemopen(block->items, block->count, "r") : NULL;

	return (struct dat_stream){ file, block->count, !file };
}

void dat_stream_close(struct dat_stream *in)
{
	if (in->file)
		fclose(in->file);
}

void dat_block_release(dat_block *block)
{
	free(block->items);
}
