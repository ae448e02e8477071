#include "trace/attribute.h"

static void write_attribute(struct sequence *sequence, TraceAttributes__Attribute *attribute)
{
	TraceAttributes attributes = TRACE_ATTRIBUTES__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	attributes.attribute = &attribute;
	attributes.n_attribute = 1;
	packet.trace_attributes = &attributes;
	sequence_write(sequence, &packet);
}

void attribute_write_text(struct sequence *sequence, const char *key, const char *text)
{
	TraceAttributes__Attribute attribute = TRACE_ATTRIBUTES__ATTRIBUTE__INIT;

	attribute.key = (char *)key;
	attribute.string_value = (char *)text;
	write_attribute(sequence, &attribute);
}

void attribute_write_number(struct sequence *sequence, const char *key, uint64_t number)
{
	TraceAttributes__Attribute attribute = TRACE_ATTRIBUTES__ATTRIBUTE__INIT;

	attribute.key = (char *)key;
	PROTO_SET(&attribute, long_value, number);
	write_attribute(sequence, &attribute);
}
