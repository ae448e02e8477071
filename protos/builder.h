/* A protobuf message of unknown size, built on any thread. All zero is an empty one. */
#pragma once

#include "base/array.h"
#include "base/span.h"

struct builder {
	ARRAY(uint8_t) bytes;
	bool is_broken; /* memory ran out */
};

void builder_release(struct builder *builder);

static inline struct span builder_span(const struct builder *builder)
{
	return span_of(builder->bytes.items, builder->bytes.count);
}

/* Bytes that are encoded already. */
void builder_append(struct builder *builder, struct span bytes);
void builder_add_bytes(struct builder *builder, uint32_t field, struct span bytes);
void builder_add_float(struct builder *builder, uint32_t field, float value);
void builder_add_number(struct builder *builder, uint32_t field, uint64_t value);
void builder_add_text(struct builder *builder, uint32_t field, const char *text);
/* A nested message: pass what builder_open returns to builder_close. */
size_t builder_open(struct builder *builder, uint32_t field);
void builder_close(struct builder *builder, size_t body);
