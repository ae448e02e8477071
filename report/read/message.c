#include "report/read/message.h"

void message_read(struct message *message, struct span bytes)
{
	struct wire_field field;

	message->whole = bytes;
	message->present = 0;
	while (wire_take_field(&bytes, &field))
		message_keep(message, &field);
}

size_t repeated_numbers(struct span message, uint32_t number, enum wire_type type, uint64_t *values,
			size_t most)
{
	struct wire_field field;
	size_t count = 0;

	WIRE_FOR_EACH(field, message) {
		if (field.number != number)
			continue;
		if (field.type != WIRE_BYTES && count < most)
			values[count++] = field.value;
		while (type == WIRE_VARINT && count < most &&
		       wire_take_varint(&field.bytes, &values[count]))
			count++;
		for (size_t at = 0; type == WIRE_FIXED64 && count < most &&
				    at + sizeof(uint64_t) <= field.bytes.size;
		     at += sizeof(uint64_t))
			memcpy(&values[count++], field.bytes.data + at, sizeof(uint64_t));
	}
	return count;
}
