/* Bounded views of the program's strings, and the 64-bit keys that stand for strings and tracks. */
#pragma once

#include "base/macros.h"
#include "protos/wire.h"

/* At most `limit` bytes, ending on a whole UTF-8 character. NULL is empty. */
static inline struct span clip(const char *text, size_t limit)
{
	if (!text)
		return span_of("", 0);
	size_t size = strnlen(text, limit);

	if (UNLIKELY(size == limit))
		while (size > 0 && (text[size] & 0xc0) == 0x80)
			size--;
	return span_of(text, size);
}

static inline uint8_t *put_text(uint8_t *out, uint32_t number, struct span text)
{
	return wire_put_bytes(out, number, text.data, text.size);
}

static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
	key = (key ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	key = (key ^ key >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return key ^ key >> 32;
}

static inline uint64_t key_mix_text(uint64_t key, struct span text)
{
	uint64_t word = 0;

	key += text.size * UINT64_C(0xa0761d6478bd642f);
	if (text.size < sizeof(word)) {
		for (size_t i = 0; i < text.size; i++)
			word = word << 8 | text.data[i];
		return key_mix(key, word);
	}
	for (size_t at = 0; at + sizeof(word) < text.size; at += sizeof(word)) {
		memcpy(&word, text.data + at, sizeof(word));
		key = key_mix(key, word);
	}
	memcpy(&word, text.data + text.size - sizeof(word), sizeof(word));
	return key_mix(key, word);
}

/* First keys, which keep apart things of different kinds that have one name. */
#define KEY_OF_NAME UINT64_C(0x243f6a8885a308d3)
#define KEY_OF_CATEGORY UINT64_C(0x13198a2e03707344)
#define KEY_OF_PROCESS UINT64_C(0xa4093822299f31d0)
#define KEY_OF_GLOBAL_TRACK UINT64_C(0x082efa98ec4e6c89)
