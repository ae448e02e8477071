/* One field's way from a record into a message. */
#pragma once

#include <sys/sysmacros.h>

#include "kernel/decode/format.h"
#include "protos/varint.h"

enum step_op {
	/* These write a varint. */
	STEP_NUMBER,
	STEP_DEVICE,	     /* as makedev() encodes it */
	STEP_POINTER,	     /* scrambled */
	STEP_FUNCTION_INDEX, /* named in the packet's interned data */
	STEP_CODE_ADDRESS,   /* an index, or a user address as it is */
	STEP_PARSE,	     /* the number that text spells */
	/* These write a string. */
	STEP_TEXT,
	STEP_BYTES,
	STEP_HEX,
	STEP_DECIMAL,
	STEP_LIST, /* "{1,2,3}", of element_op */
	STEP_CPU_LIST,
	STEP_FUNCTION_NAME,
	STEP_TEXT_POINTER,
	STEP_PRINTK,
};

struct copy_step {
	uint64_t mask, sign_bit; /* of one element; no sign bit if it is unsigned */
	uint32_t offset, size;	 /* a size of 0 at a fixed place: there is no such field */
	uint32_t scalar_end;	 /* where an unlabelled, fixed integer ends; else UINT32_MAX */
	uint16_t tag;
	uint8_t tag_size;
	uint8_t op, element_op; /* enum step_op */
	uint8_t place;		/* enum field_place */
	uint8_t element_size;
	char *label; /* the field's name, in the legacy generic form */
};

/* Reads 8 bytes whatever the field's size, which the slack behind a page allows. */
ALWAYS_INLINE uint64_t step_element(const struct copy_step *step, const uint8_t *at)
{
	return ((load64(at) & step->mask) ^ step->sign_bit) - step->sign_bit;
}

/* For a fixed field that is known to lie within the record. */
ALWAYS_INLINE uint64_t step_number(const struct copy_step *step, const uint8_t *record)
{
	return step_element(step, record + step->offset);
}

/* False: the field does not lie within the record. */
static inline bool step_locate(const struct copy_step *step, struct span record, struct span *bytes)
{
	size_t offset = step->offset;
	size_t size = step->size;

	if (offset + size > record.size)
		return false;
	if (step->place == PLACE_REST) {
		size = record.size - offset;
	} else if (step->place != PLACE_FIXED) {
		uint32_t location = load32(record.data + offset);

		offset = (location & 0xffff) + (step->place == PLACE_REL_LOC ? offset + 4 : 0);
		size = location >> 16;
		if (size == 0)
			offset = 0;
		if (offset + size > record.size)
			return false;
	}
	*bytes = span_of(record.data + offset, size);
	return true;
}

static inline struct span text_in(struct span bytes)
{
	return span_of(bytes.data, strnlen((const char *)bytes.data, bytes.size));
}

/* Empty if the field is absent or damaged. */
static inline struct span step_text(const struct copy_step *step, struct span record)
{
	struct span bytes;

	return step_locate(step, record, &bytes) ? text_in(bytes) : span_of_text("");
}

/* Reads `field`, which may be NULL, and writes nothing yet. */
static inline struct copy_step step_reading(const struct format_field *field)
{
	if (!field)
		return (struct copy_step){ 0 };
	uint64_t top_bit = UINT64_C(1) << (8 * field->element_size - 1);
	return (struct copy_step){
		.mask = top_bit | (top_bit - 1),
		.sign_bit = field->is_signed ? top_bit : 0,
		.offset = field->offset,
		.size = field->size,
		.place = (uint8_t)field->place,
		.element_size = (uint8_t)field->element_size,
	};
}

/* Events carry the kernel's own encoding, which is not the one that stat() gives. */
static inline uint64_t device_from_kernel(uint64_t device)
{
	return makedev((uint32_t)device >> 20, (uint32_t)device & 0xfffff);
}
