/* Varints without a loop, for the hot paths. Writers may touch VARINT_OVERRUN bytes too many. */
#pragma once

#include "protos/wire.h"

#define VARINT_OVERRUN 16

/* Moves each 7 bits of a 28-bit value into a byte of their own. */
ALWAYS_INLINE uint32_t spread28(uint32_t value)
{
	value = (value & 0x3fff) | (value & 0xfffc000) << 2;
	return value + (value & 0x3f803f80);
}

ALWAYS_INLINE uint64_t spread56(uint64_t value)
{
	value = (value & 0xfffffff) | (value & 0xfffffff0000000) << 4;
	value = (value & 0x3fff00003fff) | (value & 0xfffc0000fffc000) << 2;
	return value + (value & 0x3f803f803f803f80);
}

/* The same bytes as wire_put_varint. */
ALWAYS_INLINE uint8_t *put_varint(uint8_t *out, uint64_t value)
{
	if (LIKELY(value < 0x80)) {
		*out = (uint8_t)value;
		return out + 1;
	}
	uint64_t groups = spread56(value);
	if (UNLIKELY(value >> 56)) {
		groups |= WIRE_CONTINUATIONS;
		memcpy(out, &groups, sizeof(groups));
		out[8] = (uint8_t)(value >> 56);
		out[9] = 1;
		return out + 9 + (value >> 63);
	}
	unsigned top_bit = 63 ^ (unsigned)__builtin_clzll(groups);
	groups |= WIRE_CONTINUATIONS >> (~top_bit & 56) >> 8;
	memcpy(out, &groups, sizeof(groups));
	return out + top_bit / 8 + 1;
}

/* The same again, and quicker for the times between events, which are mostly short. */
ALWAYS_INLINE uint8_t *put_short_varint(uint8_t *out, uint64_t value)
{
	if (LIKELY(value - 0x80 < 0x4000 - 0x80)) {
		uint16_t groups = (uint16_t)(value + (value & 0x3f80) + 0x80);

		memcpy(out, &groups, sizeof(groups));
		return out + 2;
	}
	return put_varint(out, value);
}

/* The most that end_nested adds. */
#define NESTED_GROWTH 4

/* Ends a message that was begun with one byte for its length, moving it if that is too little. */
ALWAYS_INLINE uint8_t *end_nested(uint8_t *body, uint8_t *end)
{
	size_t size = (size_t)(end - body);

	if (LIKELY(size < 0x80)) {
		body[-1] = (uint8_t)size;
		return end;
	}
	size_t growth = wire_varint_size(size) - 1;
	memmove(body + growth, body, size);
	wire_put_varint(body - 1, size);
	return end + growth;
}
