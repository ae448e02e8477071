/* A field of an event, and what it holds by its declaration, its name and the way it is printed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum field_place {
	PLACE_FIXED,
	PLACE_DATA_LOC, /* the field holds a length and an offset from the start of the record */
	PLACE_REL_LOC,	/* the same, but from the end of the field */
	PLACE_REST,	/* from the offset to the end of the record */
};

enum field_meaning {
	KIND_NUMBER,
	KIND_DEVICE,
	KIND_POINTER,
	KIND_FUNCTION,
	KIND_TEXT_POINTER,
	KIND_TEXT,
	KIND_BYTES,
	KIND_CPU_MASK,
	KIND_PRINTK, /* a format's address, and its arguments up to the end of the record */
};

/* What the print format does with a field. */
enum field_shown {
	SHOWN_SOMEHOW,
	SHOWN_AS_NUMBER,
	SHOWN_AS_TEXT,
	SHOWN_AS_POINTER, /* %p, or bytes behind it as with %pM */
	SHOWN_AS_SYMBOL,
	SHOWN_AS_MASK,
};

struct format_field {
	char *name;
	char *type;
	uint32_t offset, size;
	enum field_place place;
	enum field_meaning kind;
	enum field_shown shown;
	unsigned element_size; /* 1, 2, 4 or 8 */
	bool is_array;	       /* always so for text, bytes and masks */
	bool is_signed;
	bool is_common;
};

static inline bool field_is_number(const struct format_field *field)
{
	return !field->is_array && (field->kind == KIND_NUMBER || field->kind == KIND_DEVICE);
}

/* Sets kind and element_size, and may set is_array. */
void field_classify(struct format_field *field, unsigned word_size);

bool field_is_thread_id(const struct format_field *field);
bool field_is_inode(const struct format_field *field);
bool field_is_named_as_device(const struct format_field *field);
