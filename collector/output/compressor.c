#include "collector/output/compressor.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <zstd.h>

#include "protos/wire.h"

/* The schema's limit for a compressed packet. Only a single larger packet can exceed it. */
#define LARGEST_PACKET 500000
#define LENGTH_SIZE 3
/* On traces, level 4 takes the time of 2 and 3. Level 5 saves up to 3% for a fifth more. */
#define DEFLATE_LEVEL 4

struct compressor {
	struct libdeflate_compressor *deflate;
	ZSTD_CCtx *zstd;
	uint8_t packet[LARGEST_PACKET];
};

struct compressor *compressor_new(struct compression compression, struct error *err)
{
	struct compressor *compressor = calloc(1, sizeof(*compressor));

	if (compressor && compression.codec == CODEC_DEFLATE)
		compressor->deflate = libdeflate_alloc_compressor(DEFLATE_LEVEL);
	else if (compressor)
		compressor->zstd = ZSTD_createCCtx();
	if (!compressor || !(compressor->deflate || compressor->zstd)) {
		free(compressor);
		error_no_memory(err);
		return NULL;
	}
	if (compressor->zstd) {
		ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel,
				       compression.level);
		ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, 1);
	}
	return compressor;
}

void compressor_free(struct compressor *compressor)
{
	if (!compressor)
		return;
	libdeflate_free_compressor(compressor->deflate);
	ZSTD_freeCCtx(compressor->zstd);
	free(compressor);
}

/* 0 if the result does not fit. */
static size_t compress(struct compressor *compressor, struct span in, uint8_t *out, size_t room)
{
	if (compressor->deflate)
		return libdeflate_zlib_compress(compressor->deflate, in.data, in.size, out, room);

	size_t size = ZSTD_compress2(compressor->zstd, out, room, in.data, in.size);
	return ZSTD_isError(size) ? 0 : size;
}

struct span compressor_run(struct compressor *compressor, struct span packets)
{
	uint32_t field = compressor->deflate ? FIELD_TracePacket_compressed_packets
					     : FIELD_TracePacket_zstd_compressed_packets;
	uint8_t *packet = wire_begin(compressor->packet, FIELD_Trace_packet, LENGTH_SIZE);
	uint8_t *data = wire_begin(packet, field, LENGTH_SIZE);
	size_t header_size = data - compressor->packet;
	size_t size = compress(compressor, packets, data, LARGEST_PACKET - header_size);

	if (size == 0 || header_size + size >= packets.size)
		return packets;
	wire_end(data, data + size, LENGTH_SIZE);
	wire_end(packet, data + size, LENGTH_SIZE);
	return span_of(compressor->packet, header_size + size);
}
