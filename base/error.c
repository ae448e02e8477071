#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(4, 0) int compose(struct error *err, int code, const char *cause,
				     const char *format, va_list args)
{
	/* Formatted apart, because the arguments may point into err->text. */
	char text[sizeof(err->text)];
	size_t used = vsnprintf(text, sizeof(text), format, args);

	if (cause) {
		/* An overlong path gives way to the cause. */
		size_t cause_size = MIN(strlen(cause), sizeof(text) - 64);

		used = MIN(used, sizeof(text) - cause_size - sizeof(": "));
		snprintf(text + used, sizeof(text) - used, ": %.*s", (int)cause_size, cause);
	}
	memcpy(err->text, text, sizeof(text));
	err->code = code > 0 ? code : EIO;
	return -err->code;
}

int error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int result = compose(err, code, strerror(code), format, args);
	va_end(args);
	return result;
}

int error_say(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int result = compose(err, code, NULL, format, args);
	va_end(args);
	return result;
}

int error_wrap(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int result = compose(err, err->code, err->text, format, args);
	va_end(args);
	return result;
}
