/* Trace attributes: labels of a whole file, one to a packet. */
#pragma once

#include "trace/writer.h"

void attribute_write_text(struct sequence *sequence, const char *key, const char *text);
void attribute_write_number(struct sequence *sequence, const char *key, uint64_t number);
