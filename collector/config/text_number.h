/* The values of numeric and boolean fields in the text format. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* `word` has no sign. Gives the bits for message_put_number; false if the type cannot hold it. */
bool text_number_parse(ProtobufCType type, bool negative, const char *word, uint64_t *bits);
/* What the type takes, to complete "expected ...". */
const char *text_number_expected(ProtobufCType type);
