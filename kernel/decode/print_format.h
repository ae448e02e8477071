/*
 * A format's "print fmt" line is the only place that says a number is a function, or that bytes
 * are text. libtraceevent rejects many of these lines and is slow on the rest; pairing conversions
 * with arguments is all that is needed here.
 */
#pragma once

#include "base/span.h"
#include "kernel/decode/field.h"

/* Sets `shown` in the fields that `line` mentions. */
void print_format_scan(struct format_field *fields, size_t count, const char *line);
