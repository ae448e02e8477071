/* Fills in protobuf-c messages by their descriptors. All memory is malloc's, as unpack's is. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/span.h"
#include "protos/wire.h"

ProtobufCMessage *message_new(const ProtobufCMessageDescriptor *type);
/* False for a repeated field. */
bool message_has(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* These set a field, or append to a repeated one. False or NULL: out of memory. */

/* `bits` is the value as memory holds it; a 32-bit field takes the lower half. */
bool message_put_number(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
			uint64_t bits);
bool message_put_bytes(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
		       struct span bytes);
/* A field that is not repeated keeps the message it already has, so that the two merge. */
ProtobufCMessage *message_put_message(ProtobufCMessage *message,
				      const ProtobufCFieldDescriptor *field);
/* Kept for packing again. `encoded` is what follows the tag. */
bool message_put_unknown(ProtobufCMessage *message, uint32_t number, enum wire_type type,
			 struct span encoded);

/* The wire type of one value of this field. */
enum wire_type field_wire_type(const ProtobufCFieldDescriptor *field);
