#include "protos/builder.h"

#include <stdlib.h>

#include "protos/wire.h"

#define LENGTH_SIZE 4

void builder_release(struct builder *builder)
{
	free(builder->bytes.items);
	*builder = (struct builder){ 0 };
}

static uint8_t *reserve(struct builder *builder, size_t payload)
{
	if (!ARRAY_RESERVE(&builder->bytes, WIRE_MAX_TAG + WIRE_MAX_VARINT + payload))
		builder->is_broken = true;
	return builder->is_broken ? NULL : builder->bytes.items + builder->bytes.count;
}

static void advance(struct builder *builder, const uint8_t *end)
{
	builder->bytes.count = (size_t)(end - builder->bytes.items);
}

void builder_add_number(struct builder *builder, uint32_t field, uint64_t value)
{
	uint8_t *out = reserve(builder, 0);

	if (out)
		advance(builder, wire_put_number(out, field, value));
}

void builder_append(struct builder *builder, struct span bytes)
{
	uint8_t *out = reserve(builder, bytes.size);

	if (out && bytes.size)
		advance(builder, mempcpy(out, bytes.data, bytes.size));
}

void builder_add_bytes(struct builder *builder, uint32_t field, struct span bytes)
{
	uint8_t *out = reserve(builder, bytes.size);

	if (out)
		advance(builder, wire_put_bytes(out, field, bytes.data, bytes.size));
}

void builder_add_text(struct builder *builder, uint32_t field, const char *text)
{
	builder_add_bytes(builder, field, span_of_text(text));
}

void builder_add_float(struct builder *builder, uint32_t field, float value)
{
	uint8_t *out = reserve(builder, sizeof(value));

	if (out)
		advance(builder,
			mempcpy(wire_put_tag(out, field, WIRE_FIXED32), &value, sizeof(value)));
}

size_t builder_open(struct builder *builder, uint32_t field)
{
	uint8_t *out = reserve(builder, 0);

	if (out)
		advance(builder, wire_begin(out, field, LENGTH_SIZE));
	return builder->bytes.count;
}

void builder_close(struct builder *builder, size_t body)
{
	if (builder->is_broken)
		return;
	uint8_t *start = builder->bytes.items + body;
	size_t size = builder->bytes.count - body;
	uint8_t *moved = wire_put_varint(start - LENGTH_SIZE, size);

	/* Most are a few bytes long, so the spare length bytes are worth closing up. */
	memmove(moved, start, size);
	advance(builder, moved + size);
}
