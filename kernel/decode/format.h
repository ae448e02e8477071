/* What the kernel's format files say: where each field lies, and what its bytes mean. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/span.h"

struct page_layout {
	size_t time_offset;
	size_t commit_offset;
	size_t data_offset;
	size_t size;
	unsigned word_size; /* of the kernel's long */
};

int page_layout_parse(struct page_layout *layout, struct span header_page, struct error *err);

enum field_place {
	PLACE_FIXED,
	PLACE_DATA_LOC, /* the field holds a length and an offset from the start of the record */
	PLACE_REL_LOC,	/* the same, but from the end of the field */
	PLACE_REST,	/* from the offset to the end of the record */
};

enum field_kind {
	KIND_NUMBER,
	KIND_DEVICE,
	KIND_POINTER,
	KIND_FUNCTION,
	KIND_TEXT_POINTER,
	KIND_TEXT,
	KIND_BYTES,
	KIND_CPU_MASK,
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

struct field {
	char *name;
	char *type;
	uint32_t offset, size;
	enum field_place place;
	enum field_kind kind;
	enum field_shown shown;
	unsigned element_size; /* 1, 2, 4 or 8 */
	bool is_array;	       /* always so for text, bytes and masks */
	bool is_signed;
	bool is_common;
};

struct format {
	unsigned id;
	ARRAY(struct field) fields;
	unsigned odd_fields; /* left out */
};

/* `format` starts as all zero, and needs format_clear after a failure too. */
int format_parse(struct format *format, struct span text, const struct page_layout *layout,
		 struct error *err);
void format_clear(struct format *format);

const struct field *format_find(const struct format *format, const char *name);
/* NULL unless the field is one integer of `size` bytes. */
const struct field *format_find_number(const struct format *format, const char *name, size_t size);

static inline bool field_is_number(const struct field *field)
{
	return !field->is_array && (field->kind == KIND_NUMBER || field->kind == KIND_DEVICE);
}
