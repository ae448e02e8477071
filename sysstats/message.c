#include "sysstats/message.h"

#include "protos/wire.h"

#define LENGTH_SIZE 4

static uint8_t *reserve(struct message *message, size_t payload)
{
	if (!ARRAY_RESERVE(&message->bytes, WIRE_MAX_TAG + WIRE_MAX_VARINT + payload))
		message->is_broken = true;
	return message->is_broken ? NULL : message->bytes.items + message->bytes.count;
}

static void advance(struct message *message, const uint8_t *end)
{
	message->bytes.count = (size_t)(end - message->bytes.items);
}

void message_add_number(struct message *message, uint32_t field, uint64_t value)
{
	uint8_t *out = reserve(message, 0);

	if (out)
		advance(message, wire_put_number(out, field, value));
}

void message_add_text(struct message *message, uint32_t field, const char *text)
{
	size_t size = strlen(text);
	uint8_t *out = reserve(message, size);

	if (out)
		advance(message, wire_put_bytes(out, field, text, size));
}

size_t message_open(struct message *message, uint32_t field)
{
	uint8_t *out = reserve(message, 0);

	if (out)
		advance(message, wire_begin(out, field, LENGTH_SIZE));
	return message->bytes.count;
}

void message_close(struct message *message, size_t body)
{
	if (message->is_broken)
		return;
	uint8_t *start = message->bytes.items + body;
	size_t size = message->bytes.count - body;
	uint8_t *moved = wire_put_varint(start - LENGTH_SIZE, size);

	/* Most are a few bytes long, so the spare length bytes are worth closing up. */
	memmove(moved, start, size);
	advance(message, moved + size);
}
