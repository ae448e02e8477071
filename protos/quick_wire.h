/* The readers of protos/wire.h again, for the loops that every event goes through. */
#pragma once

#include <endian.h>

#include "base/macros.h"
#include "protos/wire.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Like wire_take_varint, but with no branch on the length, which times and pids make random. */
static ALWAYS_INLINE bool quick_take_varint(struct span *in, uint64_t *value)
{
	uint64_t word = UINT64_MAX;

	if (LIKELY(in->size >= sizeof(word)))
		memcpy(&word, in->data, sizeof(word));
	word = le64toh(word);

	uint64_t stops = ~word & UINT64_C(0x8080808080808080);
	if (UNLIKELY(!stops))
		return wire_take_varint(in, value);

	size_t size = (size_t)__builtin_ctzll(stops) / 8 + 1;
	word &= stops ^ (stops - 1);
	word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
	word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
	*value = (word & UINT64_C(0x000000000fffffff)) | (word & UINT64_C(0x0fffffff00000000)) >> 4;
	*in = span_of(in->data + size, in->size - size);
	return true;
}

/* Like wire_take_field, with a short way for tags of up to two bytes and lengths of one. */
static ALWAYS_INLINE bool quick_take_field(struct span *in, struct wire_field *field)
{
	uint32_t tag = LIKELY(in->size >= 2) ? in->data[0] : 0;
	size_t tag_size = 1;

	if (tag >= 0x80) {
		tag = in->size > 2 && in->data[1] < 0x80 ? tag - 0x80 + (in->data[1] << 7) : 0;
		tag_size = 2;
	}
	if (LIKELY(tag >= WIRE_TAG(1, 0))) {
		struct span rest = span_of(in->data + tag_size, in->size - tag_size);
		size_t size = rest.data[0];

		*field = (struct wire_field){ .number = tag >> 3, .type = tag & 7 };
		if (field->type == WIRE_BYTES && size < 0x80 && size < rest.size) {
			field->bytes = span_of(rest.data + 1, size);
			*in = span_of(rest.data + 1 + size, rest.size - 1 - size);
			return true;
		}
		if (field->type == WIRE_VARINT && quick_take_varint(&rest, &field->value)) {
			*in = rest;
			return true;
		}
	}
	if (!in->size)
		return false;

	/* Copies, so that the caller's variables can stay in registers. */
	struct span rest = *in;
	struct wire_field taken;
	if (!wire_take_field(&rest, &taken))
		return false;
	*in = rest;
	*field = taken;
	return true;
}
