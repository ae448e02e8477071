#include "collector/config/message.h"

#include "base/cleanup.h"

ProtobufCMessage *message_new(const ProtobufCMessageDescriptor *type)
{
	ProtobufCMessage *message = malloc(type->sizeof_message);

	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

enum wire_type field_wire_type(const ProtobufCFieldDescriptor *field)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_BYTES:
	case PROTOBUF_C_TYPE_MESSAGE:
		return WIRE_BYTES;
	case PROTOBUF_C_TYPE_FIXED32:
	case PROTOBUF_C_TYPE_SFIXED32:
	case PROTOBUF_C_TYPE_FLOAT:
		return WIRE_FIXED32;
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_SFIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		return WIRE_FIXED64;
	default:
		return WIRE_VARINT;
	}
}

static bool is_pointer(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE;
}

static size_t value_size(const ProtobufCFieldDescriptor *field)
{
	if (is_pointer(field))
		return sizeof(void *);
	switch (field->type) {
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_UINT64:
		return sizeof(uint64_t);
	default:
		return field_wire_type(field) == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);
	}
}

static void *member(const ProtobufCMessage *message, size_t offset)
{
	return (char *)message + offset;
}

bool message_has(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return false;
	if (is_pointer(field))
		return *(void **)member(message, field->offset) != NULL;
	return *(protobuf_c_boolean *)member(message, field->quantifier_offset);
}

/* protobuf-c keeps no capacity, so it is implied: the count, rounded up to a power of two. */
static void *with_room(void *items, size_t count, size_t item_size)
{
	if (count & (count - 1))
		return items;
	return reallocarray(items, count ? 2 * count : 1, item_size);
}

/* Marks the value as present and returns where it lives: zeroed, unless it was set before. */
static void *claim(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field->label != PROTOBUF_C_LABEL_REPEATED) {
		if (!is_pointer(field))
			*(protobuf_c_boolean *)member(message, field->quantifier_offset) = true;
		return member(message, field->offset);
	}

	size_t *count = member(message, field->quantifier_offset);
	void **items = member(message, field->offset);
	size_t size = value_size(field);
	char *grown = with_room(*items, *count, size);

	if (!grown)
		return NULL;
	*items = grown;
	return memset(grown + (*count)++ * size, 0, size);
}

bool message_put_number(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
			uint64_t bits)
{
	uint32_t lower = (uint32_t)bits;
	void *slot = claim(message, field);

	if (slot && value_size(field) == sizeof(bits))
		memcpy(slot, &bits, sizeof(bits));
	else if (slot)
		memcpy(slot, &lower, sizeof(lower));
	return slot;
}

static uint8_t *copy_terminated(struct span bytes)
{
	uint8_t *copy = calloc(bytes.size + 1, 1);

	if (copy && bytes.size)
		memcpy(copy, bytes.data, bytes.size);
	return copy;
}

bool message_put_bytes(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
		       struct span bytes)
{
	AUTO_FREE uint8_t *copy = copy_terminated(bytes);
	void *slot = copy ? claim(message, field) : NULL;

	if (!slot)
		return false;
	if (field->type == PROTOBUF_C_TYPE_STRING) {
		char **text = slot;

		free(*text);
		*text = (char *)TAKE(copy);
	} else {
		ProtobufCBinaryData *data = slot;

		free(data->data);
		*data = (ProtobufCBinaryData){ .len = bytes.size, .data = TAKE(copy) };
	}
	return true;
}

ProtobufCMessage *message_put_message(ProtobufCMessage *message,
				      const ProtobufCFieldDescriptor *field)
{
	ProtobufCMessage **slot = claim(message, field);

	if (slot && !*slot)
		*slot = message_new(field->descriptor);
	return slot ? *slot : NULL;
}

bool message_put_unknown(ProtobufCMessage *message, uint32_t number, enum wire_type type,
			 struct span encoded)
{
	AUTO_FREE uint8_t *copy = copy_terminated(encoded);

	if (!copy)
		return false;
	ProtobufCMessageUnknownField *fields =
		with_room(message->unknown_fields, message->n_unknown_fields, sizeof(*fields));
	if (!fields)
		return false;
	message->unknown_fields = fields;
	fields[message->n_unknown_fields++] = (ProtobufCMessageUnknownField){
		.tag = number,
		.wire_type = (ProtobufCWireType)type,
		.len = encoded.size,
		.data = TAKE(copy),
	};
	return true;
}
