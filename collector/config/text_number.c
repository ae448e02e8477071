#include "collector/config/text_number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

struct range {
	uint64_t below_zero, above_zero;
	const char *description;
};

static struct range range_of(ProtobufCType type)
{
	switch (type) {
	case PROTOBUF_C_TYPE_BOOL:
		return (struct range){ 0, 1, "true or false" };
	case PROTOBUF_C_TYPE_FLOAT:
	case PROTOBUF_C_TYPE_DOUBLE:
		return (struct range){ .description = "a number" };
	case PROTOBUF_C_TYPE_UINT32:
	case PROTOBUF_C_TYPE_FIXED32:
		return (struct range){ 0, UINT32_MAX, "a whole number from 0 to 4294967295" };
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
		return (struct range){ 0, UINT64_MAX, "a whole number from 0 to 2^64 - 1" };
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
		return (struct range){ 1ULL << 63, INT64_MAX,
				       "a whole number from -2^63 to 2^63 - 1" };
	default:
		return (struct range){ 1ULL << 31, INT32_MAX,
				       "a whole number from -2147483648 to 2147483647" };
	}
}

const char *text_number_expected(ProtobufCType type)
{
	return range_of(type).description;
}

static bool parse_integer(struct range range, bool negative, const char *word, uint64_t *bits)
{
	char *end;

	errno = 0;
	uint64_t magnitude = strtoull(word, &end, 0);
	*bits = negative ? -magnitude : magnitude;
	return isdigit((uint8_t)word[0]) && !errno && !*end &&
	       magnitude <= (negative ? range.below_zero : range.above_zero);
}

static bool parse_real(ProtobufCType type, bool negative, const char *word, uint64_t *bits)
{
	char *end;
	double value = strtod(word, &end);

	if (negative)
		value = -value;
	if (type == PROTOBUF_C_TYPE_FLOAT) {
		float narrow = (float)value;
		uint32_t narrow_bits;

		memcpy(&narrow_bits, &narrow, sizeof(narrow));
		*bits = narrow_bits;
	} else {
		memcpy(bits, &value, sizeof(value));
	}
	return end != word && (!*end || strcasecmp(end, "f") == 0);
}

static bool parse_truth(const char *word, uint64_t *bits)
{
	static const char *const words[] = { "false", "true", "f", "t" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		*bits = i % 2;
		if (strcasecmp(word, words[i]) == 0)
			return true;
	}
	return false;
}

bool text_number_parse(ProtobufCType type, bool negative, const char *word, uint64_t *bits)
{
	if (type == PROTOBUF_C_TYPE_FLOAT || type == PROTOBUF_C_TYPE_DOUBLE)
		return parse_real(type, negative, word, bits);
	if (type == PROTOBUF_C_TYPE_BOOL && !negative && parse_truth(word, bits))
		return true;
	return parse_integer(range_of(type), negative, word, bits);
}
