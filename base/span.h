/* Borrowed bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
	const uint8_t *data;
	size_t size;
};

static inline struct span span_of(const void *data, size_t size)
{
	return (struct span){ data, size };
}

static inline struct span span_of_text(const char *text)
{
	return span_of(text, strlen(text));
}

/* Unlike strchr, this never finds a zero byte. */
static inline bool byte_is_any_of(uint8_t byte, const char *choices)
{
	return byte && strchr(choices, byte);
}

static inline bool span_starts_with(struct span span, const char *prefix)
{
	size_t size = strlen(prefix);

	return span.size >= size && (size == 0 || memcmp(span.data, prefix, size) == 0);
}

static inline bool span_is(struct span span, const char *text)
{
	return span.size == strlen(text) && span_starts_with(span, text);
}
