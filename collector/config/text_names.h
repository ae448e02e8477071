/* The names that text configs use, and advice on those that are wrong. */
#pragma once

#include <protobuf-c/protobuf-c.h>

struct advice {
	char text[256]; /* empty, or a clause that starts with "; " */
};

const ProtobufCFieldDescriptor *text_find_field(const ProtobufCMessageDescriptor *type,
						const char *name);
/* Where a field of that name belongs, or else the nearest name. */
struct advice text_advise_field(const ProtobufCMessageDescriptor *type, const char *name);
/* The nearest value, or else the first few. */
struct advice text_advise_value(const ProtobufCEnumDescriptor *type, const char *name);
