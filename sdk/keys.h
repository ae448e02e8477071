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

/* A 128-bit product, folded. All machines agree on it, for the sake of global tracks. */
static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
	const uint64_t a = key ^ value;
	const uint64_t b = UINT64_C(0x9e3779b97f4a7c15);
#ifdef __SIZEOF_INT128__
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
	uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
	uint64_t other = (uint32_t)a * (b >> 32) + (uint32_t)middle;

	return a * b ^ ((a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32));
#endif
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
