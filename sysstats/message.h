/* A protobuf message of unknown size, built on any thread. All zero is an empty one. */
#pragma once

#include "base/array.h"
#include "base/span.h"

struct message {
	ARRAY(uint8_t) bytes;
	bool is_broken; /* memory ran out */
};

void message_add_number(struct message *message, uint32_t field, uint64_t value);
void message_add_text(struct message *message, uint32_t field, const char *text);
/* A nested message: pass what message_open returns to message_close. */
size_t message_open(struct message *message, uint32_t field);
void message_close(struct message *message, size_t body);
