/* Writes a GenericEventDescriptor: the names and types of an event's fields. */
#pragma once

#include <stdint.h>

#define FIRST_DENSE_NUMBER 65536
/* The most that is written besides the names. */
#define DESCRIPTOR_ROOM 32
#define DESCRIPTOR_FIELD_ROOM 16

/* From protobuf's descriptor.proto */
enum described_type {
	DESCRIBED_INT64 = 3,
	DESCRIBED_UINT64 = 4,
	DESCRIBED_STRING = 9,
};

struct descriptor {
	uint8_t *outer, *inner, *out;
};

/* It becomes the field `as_field` of the message at `out`. */
struct descriptor descriptor_begin(uint8_t *out, uint32_t as_field, uint32_t payload_number,
				   const char *group, const char *name);
void descriptor_add_field(struct descriptor *descriptor, const char *name, uint32_t number,
			  enum described_type type);
uint8_t *descriptor_end(const struct descriptor *descriptor);
