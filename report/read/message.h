/* The low-numbered fields of a message, found in one pass. */
#pragma once

#include "protos/wire.h"

#define MESSAGE_FIELDS 64

/* Of a repeated field, the last value. Use the accessors: absent fields are left unset. */
struct message {
	struct span whole;
	uint64_t present;
	uint64_t numbers[MESSAGE_FIELDS];
	struct span texts[MESSAGE_FIELDS];
};

static inline void message_keep(struct message *message, const struct wire_field *field)
{
	if (field->number >= MESSAGE_FIELDS)
		return;
	message->present |= UINT64_C(1) << field->number;
	message->numbers[field->number] = field->value;
	message->texts[field->number] = field->bytes;
}

void message_read(struct message *message, struct span bytes);

static inline bool message_has(const struct message *message, uint32_t number)
{
	return message->present >> number & 1;
}

static inline uint64_t message_number(const struct message *message, uint32_t number)
{
	return message_has(message, number) ? message->numbers[number] : 0;
}

static inline int32_t message_int(const struct message *message, uint32_t number)
{
	return (int32_t)message_number(message, number);
}

static inline struct span message_bytes(const struct message *message, uint32_t number)
{
	return message_has(message, number) ? message->texts[number] : span_of(NULL, 0);
}

static inline double double_of_bits(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Up to `most` values of a repeated number field, packed or not. */
size_t repeated_numbers(struct span message, uint32_t number, enum wire_type type, uint64_t *values,
			size_t most);
