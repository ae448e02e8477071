/* What the kernel's format files say: where each field lies, and what its bytes mean. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/span.h"
#include "kernel/decode/field.h"

struct page_layout {
	size_t time_offset;
	size_t commit_offset;
	size_t data_offset;
	size_t size;
	unsigned word_size; /* of the kernel's long */
};

int page_layout_parse(struct page_layout *layout, struct span header_page, struct error *err);

struct event_format {
	unsigned id;
	ARRAY(struct format_field) fields;
	unsigned odd_fields; /* left out */
};

/* `format` starts as all zero, and needs format_clear after a failure too. */
int format_parse(struct event_format *format, struct span text, const struct page_layout *layout,
		 struct error *err);
void format_clear(struct event_format *format);

const struct format_field *format_find(const struct event_format *format, const char *name);
/* NULL unless the field is one integer of `size` bytes. */
const struct format_field *format_find_number(const struct event_format *format, const char *name,
					      size_t size);
/* The field that names the filesystem of an event's inodes, or NULL. */
const struct format_field *format_find_device(const struct event_format *format);
