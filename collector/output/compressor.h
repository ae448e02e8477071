/* Wraps runs of packets into compressed packets. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum codec {
	CODEC_NONE,
	CODEC_DEFLATE,
	CODEC_ZSTD,
};

struct compression {
	enum codec codec;
	int level; /* for zstd; 0 is the default */
};

struct compressor;

struct compressor *compressor_new(struct compression compression, struct error *err);
void compressor_free(struct compressor *compressor); /* NULL is fine */
/* Whole packets to write in place of `packets`: one, valid until the next call, or the input. */
struct span compressor_run(struct compressor *compressor, struct span packets);
