/* How a short event begins in a page: a word with its size and its time, and then its id. */
#pragma once

#include "protos/varint.h"

#define RECORD_HEADER_SIZE 4
#define RECORD_MOST_SHORT_SIZE 112

/* Its size in words and its id, so that one comparison checks both. */
ALWAYS_INLINE uint64_t record_head_at(const uint8_t *header)
{
	return load64(header) & UINT64_C(0xffff0000001f);
}

/* The head of a record whose fields take `size` bytes. */
ALWAYS_INLINE uint64_t record_head(size_t id, size_t size)
{
	return (uint64_t)id << 32 | (size + 3) / 4;
}

/* Nanoseconds since the record before it. It shares the load of record_head_at. */
ALWAYS_INLINE uint32_t record_delta(const uint8_t *header)
{
	return (uint32_t)load64(header) >> 5;
}
