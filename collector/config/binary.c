/*
 * protobuf-c's own unpack gives no cause for a failure, cuts a string short at a NUL, lets any
 * number into an enum, and needs quadratic time for a block that is given many times.
 */
#include "collector/config/binary.h"

#include <inttypes.h>

#include "collector/config/message.h"
#include "collector/config/retired.h"

/* The number that for_testing had between its first and its present one. */
#define FOR_TESTING_2019 268435455

struct binary_parser {
	const uint8_t *start;
	const char *origin;
	struct notes *notes;
	struct error *err;
	size_t blocks;
};

static int read_message(struct binary_parser *reader, ProtobufCMessage *message, struct span in,
			int depth);

static int damaged(struct binary_parser *reader, const uint8_t *at, const char *name,
		   const char *problem)
{
	return error_say(reader->err, EINVAL, "%s: not a binary TraceConfig: at byte %td, %s %s",
			 reader->origin, at - reader->start, name, problem);
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
						  uint32_t number)
{
	if (type == &data_source_config__descriptor &&
	    (number == FIELD_DataSourceConfig_for_testing_2018 || number == FOR_TESTING_2019))
		number = FIELD_DataSourceConfig_for_testing;
	return protobuf_c_message_descriptor_get_field(type, number);
}

static int keep_unknown_field(struct binary_parser *reader, ProtobufCMessage *message,
			      const struct wire_field *found, struct span whole)
{
	const char *scope = message->descriptor->name;
	uint64_t tag;

	if (retired_number(scope, found->number, reader->origin, reader->notes))
		return 0;
	notes_add(reader->notes, NOTE_WARNING,
		  "%s: field %" PRIu32 " of %s is unknown to this version and has no effect",
		  reader->origin, found->number, scope);
	wire_take_varint(&whole, &tag);
	if (!message_put_unknown(message, found->number, found->type, whole))
		return error_no_memory(reader->err);
	return 0;
}

static bool keep_unknown_value(struct binary_parser *reader, ProtobufCMessage *message,
			       const ProtobufCFieldDescriptor *field, uint64_t value)
{
	const ProtobufCEnumDescriptor *type = field->descriptor;
	uint8_t encoded[WIRE_MAX_VARINT];

	if (retired_number(type->name, (uint32_t)value, reader->origin, reader->notes))
		return true;
	notes_add(reader->notes, NOTE_WARNING,
		  "%s: value %d of %s is unknown to this version and has no effect", reader->origin,
		  (int)value, field->name);
	return message_put_unknown(message, field->id, WIRE_VARINT,
				   span_of(encoded, wire_put_varint(encoded, value) - encoded));
}

static int read_number(struct binary_parser *reader, ProtobufCMessage *message,
		       const ProtobufCFieldDescriptor *field, uint64_t value)
{
	bool stored;

	if (field->type == PROTOBUF_C_TYPE_BOOL)
		value = value != 0;
	if (field->type == PROTOBUF_C_TYPE_SINT32)
		value = (uint32_t)value;
	if (field->type == PROTOBUF_C_TYPE_SINT32 || field->type == PROTOBUF_C_TYPE_SINT64)
		value = (value >> 1) ^ -(value & 1);

	if (field->type == PROTOBUF_C_TYPE_ENUM &&
	    !protobuf_c_enum_descriptor_get_value(field->descriptor, (int)value))
		stored = keep_unknown_value(reader, message, field, value);
	else
		stored = message_put_number(message, field, value);
	return stored ? 0 : error_no_memory(reader->err);
}

/* Every repeated number in a TraceConfig is a varint. */
static int read_packed(struct binary_parser *reader, ProtobufCMessage *message,
		       const ProtobufCFieldDescriptor *field, struct span in)
{
	uint64_t value;
	int result = 0;

	while (result == 0 && in.size)
		result = wire_take_varint(&in, &value)
				 ? read_number(reader, message, field, value)
				 : damaged(reader, in.data, field->name, "is cut short");
	return result;
}

static int read_block(struct binary_parser *reader, ProtobufCMessage *message,
		      const ProtobufCFieldDescriptor *field, struct span in, int depth)
{
	if (depth >= CONFIG_MAX_DEPTH)
		return error_say(reader->err, EINVAL, "%s: blocks nest deeper than %d levels",
				 reader->origin, CONFIG_MAX_DEPTH);
	if (++reader->blocks > CONFIG_MAX_BLOCKS)
		return error_say(reader->err, EINVAL, "%s: a config may have at most %d blocks",
				 reader->origin, CONFIG_MAX_BLOCKS);
	ProtobufCMessage *inner = message_put_message(message, field);
	return inner ? read_message(reader, inner, in, depth + 1) : error_no_memory(reader->err);
}

static int read_field(struct binary_parser *reader, ProtobufCMessage *message,
		      const struct wire_field *found, struct span whole, int depth)
{
	const ProtobufCFieldDescriptor *field = find_field(message->descriptor, found->number);

	if (!field)
		return keep_unknown_field(reader, message, found, whole);
	if (found->type == WIRE_BYTES && field_wire_type(field) == WIRE_VARINT &&
	    field->label == PROTOBUF_C_LABEL_REPEATED)
		return read_packed(reader, message, field, found->bytes);
	if (found->type != field_wire_type(field))
		return damaged(reader, whole.data, field->name, "has the wrong wire type");
	if (found->type != WIRE_BYTES)
		return read_number(reader, message, field, found->value);
	if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		return read_block(reader, message, field, found->bytes, depth);
	if (field->type == PROTOBUF_C_TYPE_STRING &&
	    memchr(found->bytes.data, '\0', found->bytes.size))
		return damaged(reader, whole.data, field->name, "holds a NUL");
	return message_put_bytes(message, field, found->bytes) ? 0 : error_no_memory(reader->err);
}

static int read_message(struct binary_parser *reader, ProtobufCMessage *message, struct span in,
			int depth)
{
	while (in.size) {
		const uint8_t *start = in.data;
		struct wire_field found;

		if (!wire_take_field(&in, &found))
			return damaged(reader, start, message->descriptor->name,
				       "is damaged or cut short");
		int result =
			read_field(reader, message, &found, span_of(start, in.data - start), depth);
		if (result < 0)
			return result;
	}
	return 0;
}

int binary_parse(TraceConfig *config, struct span input, const char *origin, struct notes *notes,
		 struct error *err)
{
	struct binary_parser reader = { input.data, origin, notes, err };

	return read_message(&reader, &config->base, input, 0);
}
