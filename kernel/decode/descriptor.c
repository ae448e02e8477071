#include "kernel/decode/descriptor.h"

#include "protos/varint.h"

#define OUTER(field) FIELD_FtraceEventBundle_GenericEventDescriptor_##field

/* From protobuf's descriptor.proto */
enum {
	MESSAGE_NAME = 1,
	MESSAGE_FIELD = 2,
	FIELD_NAME = 1,
	FIELD_NUMBER = 3,
	FIELD_TYPE = 5,
};

struct descriptor descriptor_begin(uint8_t *out, uint32_t as_field, uint32_t payload_number,
				   const char *group, const char *name)
{
	uint8_t *outer = wire_begin(out, as_field, 1);

	out = wire_put_number(outer, OUTER(field_id), payload_number);
	out = wire_put_bytes(out, OUTER(group_name), group, strlen(group));

	uint8_t *inner = wire_begin(out, OUTER(event_descriptor), 1);
	return (struct descriptor){ outer, inner,
				    wire_put_bytes(inner, MESSAGE_NAME, name, strlen(name)) };
}

void descriptor_add_field(struct descriptor *descriptor, const char *name, uint32_t number,
			  enum described_type type)
{
	uint8_t *body = wire_begin(descriptor->out, MESSAGE_FIELD, 1);
	uint8_t *out = wire_put_bytes(body, FIELD_NAME, name, strlen(name));

	out = wire_put_number(out, FIELD_NUMBER, number);
	descriptor->out = end_nested(body, wire_put_number(out, FIELD_TYPE, type));
}

uint8_t *descriptor_end(const struct descriptor *descriptor)
{
	return end_nested(descriptor->outer, end_nested(descriptor->inner, descriptor->out));
}
