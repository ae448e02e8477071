/*
 * The protobuf wire format, for the paths where protobuf-c costs too much. Needs only libc.
 * Writers take a position with enough room and return the next one.
 */
#pragma once

#include "base/span.h"
#include "base/unaligned.h"
#include "protos/numbers.h" /* generated: FIELD_Message_field and ENUM_Scope_VALUE */

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

#define WIRE_MAX_VARINT 10
#define WIRE_MAX_TAG 5
#define WIRE_CONTINUATIONS UINT64_C(0x8080808080808080) /* the top bit of each byte */
#define WIRE_TAG(number, type) ((uint32_t)(number) << 3 | (type))

static inline size_t wire_varint_size(uint64_t value)
{
	return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static inline uint8_t *wire_put_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

/* Exactly `size` bytes, for a length that is filled in after what it measures. */
static inline uint8_t *wire_put_padded(uint8_t *out, uint64_t value, size_t size)
{
	for (; size > 1; size--, value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

static inline uint8_t *wire_put_tag(uint8_t *out, uint32_t number, enum wire_type type)
{
	return wire_put_varint(out, WIRE_TAG(number, type));
}

/* Signed values are passed sign-extended to 64 bits. */
static inline uint8_t *wire_put_number(uint8_t *out, uint32_t number, uint64_t value)
{
	return wire_put_varint(wire_put_tag(out, number, WIRE_VARINT), value);
}

static inline uint8_t *wire_put_fixed64(uint8_t *out, uint32_t number, uint64_t value)
{
	out = wire_put_tag(out, number, WIRE_FIXED64);
	for (int shift = 0; shift < 64; shift += 8)
		*out++ = (uint8_t)(value >> shift);
	return out;
}

static inline uint8_t *wire_put_bytes(uint8_t *out, uint32_t number, const void *data, size_t size)
{
	out = wire_put_varint(wire_put_tag(out, number, WIRE_BYTES), size);
	if (size)
		memcpy(out, data, size);
	return out + size;
}

/* Opens a nested message with `length_size` bytes kept for its length; returns its body. */
static inline uint8_t *wire_begin(uint8_t *out, uint32_t number, size_t length_size)
{
	return wire_put_tag(out, number, WIRE_BYTES) + length_size;
}

static inline void wire_end(uint8_t *body, const uint8_t *end, size_t length_size)
{
	wire_put_padded(body - length_size, (uint64_t)(end - body), length_size);
}

struct wire_field {
	uint32_t number;
	enum wire_type type;
	uint64_t value;	   /* unless WIRE_BYTES */
	struct span bytes; /* if WIRE_BYTES, else empty */
};

/*
 * Readers consume from the front of `in`, and leave it unchanged when they return false. The
 * bytewise ones take any input, and are where the others go for what is rare.
 */
static inline bool wire_take_varint_bytewise(struct span *in, uint64_t *value)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < in->size && i < WIRE_MAX_VARINT; i++) {
		sum |= (uint64_t)(in->data[i] & 0x7f) << (7 * i);
		if (in->data[i] < 0x80) {
			*in = span_of(in->data + i + 1, in->size - i - 1);
			*value = sum;
			return true;
		}
	}
	return false;
}

NEVER_INLINE bool wire_take_field_bytewise(struct span *in, struct wire_field *field)
{
	struct span rest = *in;
	uint64_t tag;
	uint64_t size = 0;

	if (!wire_take_varint_bytewise(&rest, &tag) || tag > UINT32_MAX || tag >> 3 == 0)
		return false;
	*field = (struct wire_field){ .number = (uint32_t)(tag >> 3), .type = tag & 7 };
	switch (field->type) {
	case WIRE_VARINT:
		if (!wire_take_varint_bytewise(&rest, &field->value))
			return false;
		break;
	case WIRE_BYTES:
		if (!wire_take_varint_bytewise(&rest, &size) || size > rest.size)
			return false;
		field->bytes = span_of(rest.data, (size_t)size);
		break;
	case WIRE_FIXED64:
	case WIRE_FIXED32:
		size = field->type == WIRE_FIXED64 ? 8 : 4;
		if (size > rest.size)
			return false;
		for (size_t i = 0; i < size; i++)
			field->value |= (uint64_t)rest.data[i] << (8 * i);
		break;
	default:
		return false;
	}
	*in = span_of(rest.data + size, rest.size - (size_t)size);
	return true;
}

/* No branch on the length, which times and pids make random. */
ALWAYS_INLINE bool wire_take_varint(struct span *in, uint64_t *value)
{
	uint64_t word = LIKELY(in->size >= sizeof(word)) ? load64(in->data) : UINT64_MAX;
	uint64_t stops = ~word & WIRE_CONTINUATIONS;

	if (UNLIKELY(!stops))
		return wire_take_varint_bytewise(in, value);

	size_t size = (size_t)__builtin_ctzll(stops) / 8 + 1;
	word &= stops ^ (stops - 1);
	word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
	word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
	*value = (word & UINT64_C(0x000000000fffffff)) | (word & UINT64_C(0x0fffffff00000000)) >> 4;
	*in = span_of(in->data + size, in->size - size);
	return true;
}

/* False at the end of the message, and at damage: then in->size is not 0. */
ALWAYS_INLINE bool wire_take_field(struct span *in, struct wire_field *field)
{
#ifdef __OPTIMIZE_SIZE__
	return wire_take_field_bytewise(in, field);
#endif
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
		if (field->type == WIRE_VARINT && wire_take_varint(&rest, &field->value)) {
			*in = rest;
			return true;
		}
	}
	if (!in->size)
		return false;

	/* Copies, so that the caller's variables can stay in registers. */
	struct span rest = *in;
	struct wire_field taken;
	if (!wire_take_field_bytewise(&rest, &taken))
		return false;
	*in = rest;
	*field = taken;
	return true;
}

/* Visits each field up to the end or the first damage. `field` is a struct wire_field. */
#define WIRE_FOR_EACH(field, message) \
	for (struct span field##_rest = (message); wire_take_field(&field##_rest, &(field));)

/* The last field with this number; all zero if there is none. */
static inline struct wire_field wire_find(struct span message, uint32_t number)
{
	struct wire_field found = { 0 };
	struct wire_field field;

	WIRE_FOR_EACH(field, message)
		if (field.number == number)
			found = field;
	return found;
}
