#include "kernel/decode/encode.h"

#include <stdlib.h>

#include "kernel/decode/printk_text.h"

#define MAX_DECIMAL 21 /* with a sign and a comma */
#define UNKNOWN_FUNCTION "?"

size_t encode_step_room(const struct copy_step *step)
{
	size_t room = 2 + 1 + NESTED_GROWTH + MAX_DECIMAL;

	if (step->label)
		room += strlen(step->label) + 2 * (size_t)(2 + NESTED_GROWTH);
	if (step->op == STEP_FUNCTION_INDEX || step->op == STEP_FUNCTION_NAME)
		room += BUNDLE_FUNCTION_ROOM;
	if (step->op == STEP_PRINTK)
		room += PRINTK_MAX_TEXT;
	return room + (step->op == STEP_TEXT_POINTER ? ADDRESSES_MAX_STRING : 0);
}

size_t encode_step_growth(const struct copy_step *step)
{
	switch (step->op) {
	case STEP_TEXT:
	case STEP_BYTES:
		return 1;
	case STEP_HEX:
		return 2;
	case STEP_LIST:
		return 1 +
		       (step->element_op == STEP_FUNCTION_NAME ? KALLSYMS_MAX_NAME : MAX_DECIMAL) /
			       step->element_size;
	case STEP_CPU_LIST:
		return 56; /* two numbers of eight digits for every three bits */
	default:
		return 0;
	}
}

static uint64_t function_index(const struct encoder *encoder, uint64_t address)
{
	struct kernel_function *function =
		address ? addresses_function(encoder->addresses, address) : NULL;

	if (!function)
		return 0;
	bundle_name_function(encoder->bundle, function);
	return function->index;
}

static uint64_t convert(const struct encoder *encoder, enum step_op op, uint64_t value)
{
	switch (op) {
	case STEP_DEVICE:
		return device_from_kernel(value);
	case STEP_POINTER:
		return addresses_scramble(encoder->addresses, value);
	case STEP_FUNCTION_INDEX:
		return function_index(encoder, value);
	case STEP_CODE_ADDRESS:
		return addresses_is_kernel(encoder->addresses, value)
			       ? function_index(encoder, value)
			       : value;
	default:
		return value;
	}
}

/* The first element of a field, which may be shorter than one. */
static uint64_t first_element(const struct copy_step *step, struct span bytes)
{
	uint64_t value = step_element(step, bytes.data);

	if (LIKELY(bytes.size >= 8 || (bytes.size >= step->element_size && step->sign_bit)))
		return value;
	return value & ((UINT64_C(1) << 8 * bytes.size) - 1);
}

static uint64_t parse_number(struct span bytes)
{
	char text[32] = "";

	memcpy(text, bytes.data, MIN(bytes.size, sizeof(text) - 1));
	return strtoull(text, NULL, strchr(text, 'x') ? 16 : 10);
}

static uint8_t *put_digits(uint8_t *out, uint64_t value, unsigned base)
{
	char digits[MAX_DECIMAL];
	size_t first = sizeof(digits);

	do
		digits[--first] = "0123456789abcdef"[value % base];
	while (value /= base);
	return mempcpy(out, digits + first, sizeof(digits) - first);
}

static uint8_t *put_function_name(const struct encoder *encoder, uint8_t *out, uint64_t address)
{
	if (!addresses_is_kernel(encoder->addresses, address))
		return put_digits(mempcpy(out, "0x", 2), address, 16);

	const struct kernel_function *function = addresses_function(encoder->addresses, address);
	if (!function || !function->name)
		return mempcpy(out, UNKNOWN_FUNCTION, strlen(UNKNOWN_FUNCTION));
	return mempcpy(out, function->name, function->name_size);
}

static uint8_t *put_element(const struct encoder *encoder, const struct copy_step *step,
			    uint8_t *out, const uint8_t *element)
{
	uint64_t value = convert(encoder, step->element_op, step_element(step, element));

	if (step->element_op == STEP_FUNCTION_NAME)
		return put_function_name(encoder, out, value);
	if (step->sign_bit && (int64_t)value < 0) {
		*out++ = '-';
		value = -value;
	}
	return put_digits(out, value, 10);
}

static uint8_t *put_list(const struct encoder *encoder, const struct copy_step *step, uint8_t *out,
			 struct span bytes)
{
	*out++ = '{';
	for (size_t at = 0; at + step->element_size <= bytes.size; at += step->element_size) {
		if (at)
			*out++ = ',';
		out = put_element(encoder, step, out, bytes.data + at);
	}
	*out++ = '}';
	return out;
}

static uint8_t *put_hex(uint8_t *out, struct span bytes)
{
	for (size_t i = 0; i < bytes.size; i++) {
		*out++ = (uint8_t) "0123456789abcdef"[bytes.data[i] >> 4];
		*out++ = (uint8_t) "0123456789abcdef"[bytes.data[i] & 15];
	}
	return out;
}

static bool has_bit(struct span mask, size_t bit)
{
	return bit / 8 < mask.size && mask.data[bit / 8] >> bit % 8 & 1;
}

/* "0-3,8" */
static uint8_t *put_cpu_list(uint8_t *out, struct span mask)
{
	const uint8_t *start = out;

	for (size_t cpu = 0; cpu < mask.size * 8; cpu++) {
		if (!has_bit(mask, cpu))
			continue;
		if (out != start)
			*out++ = ',';
		out = put_digits(out, cpu, 10);
		if (!has_bit(mask, cpu + 1))
			continue;
		while (has_bit(mask, cpu + 1))
			cpu++;
		*out++ = '-';
		out = put_digits(out, cpu, 10);
	}
	return out;
}

ALWAYS_INLINE uint8_t *put_tag(const struct copy_step *step, uint8_t *out)
{
	size_t size = step->tag_size;

	memcpy(out, &step->tag, sizeof(step->tag));
	return out + size;
}

static uint8_t *put_span(uint8_t *out, struct span bytes)
{
	return mempcpy(put_varint(out, bytes.size), bytes.data, bytes.size);
}

static uint8_t *put_value(const struct encoder *encoder, const struct copy_step *step, uint8_t *out,
			  struct span bytes)
{
	uint8_t *body = out + 1;

	switch ((enum step_op)step->op) {
	case STEP_PARSE:
		return wire_put_varint(out, parse_number(bytes));
	case STEP_TEXT:
		return put_span(out, text_in(bytes));
	case STEP_BYTES:
		return put_span(out, bytes);
	case STEP_TEXT_POINTER:
		return put_span(out,
				addresses_string(encoder->addresses, first_element(step, bytes)));
	case STEP_PRINTK:
		return end_nested(
			body, printk_text_put(encoder->addresses, step->element_size, bytes, body));
	case STEP_HEX:
		return end_nested(body, put_hex(body, bytes));
	case STEP_DECIMAL:
	case STEP_FUNCTION_NAME:
		return end_nested(body, put_element(encoder, step, body, bytes.data));
	case STEP_LIST:
		return end_nested(body, put_list(encoder, step, body, bytes));
	case STEP_CPU_LIST:
		return end_nested(body, put_cpu_list(body, bytes));
	default:
		return put_varint(out, convert(encoder, step->op, first_element(step, bytes)));
	}
}

/* `unclaimed`: fields of varying size cannot overlap, and room was measured on that ground. */
ALWAYS_INLINE uint8_t *put_field(const struct encoder *encoder, const struct copy_step *step,
				 struct span record, size_t *unclaimed, uint8_t *out)
{
	uint8_t *labelled = NULL;
	struct span bytes;

	if (UNLIKELY(!step_locate(step, record, &bytes) ||
		     (step->place != PLACE_FIXED && bytes.size > *unclaimed))) {
		encoder->stats->fields_damaged++;
		return out;
	}
	if (step->place != PLACE_FIXED)
		*unclaimed -= bytes.size;
	if (UNLIKELY(step->label)) {
		labelled = wire_begin(out, FIELD_GenericFtraceEvent_field, 1);
		out = wire_put_bytes(labelled, FIELD_GenericFtraceEvent_Field_name, step->label,
				     strlen(step->label));
	}
	out = put_value(encoder, step, put_tag(step, out), bytes);
	return labelled ? end_nested(labelled, out) : out;
}

uint8_t *encode_steps(const struct encoder *encoder, const struct event_plan *plan,
		      struct span record, uint8_t *out)
{
	const struct copy_step *step = plan->steps.items;
	size_t unclaimed = record.size;

	if (UNLIKELY(plan->opening.size))
		out = mempcpy(out, plan->opening.data, plan->opening.size);
	for (size_t left = plan->steps.count; left > 0; left--, step++) {
		if (step->scalar_end > record.size) {
			out = put_field(encoder, step, record, &unclaimed, out);
			continue;
		}
		uint64_t value = step_number(step, record.data);
		if (step->op != STEP_NUMBER)
			value = convert(encoder, step->op, value);
		out = put_varint(put_tag(step, out), value);
	}
	return out;
}
