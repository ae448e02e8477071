/* A failure with its cause. Each layer adds what it alone knows; only the CLI prints it. */
#pragma once

#include <errno.h>

#include "base/macros.h"

struct error {
	int code; /* an errno value */
	char text[512];
};

/* These return -code. error_set appends ": " and strerror(code); error_say does not. */
int error_set(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
int error_say(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts "context: " before the text. */
int error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

static inline int error_no_memory(struct error *err)
{
	error_say(err, ENOMEM, "out of memory");
	return -ENOMEM;
}
