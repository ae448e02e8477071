#include "kernel/decode/printk_text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_WIDTH 256

struct printk {
	struct addresses *addresses;
	unsigned word_size;
	struct span arguments;
	size_t taken;
	bool is_short; /* of arguments */
	size_t size;
	char text[PRINTK_MAX_TEXT + 1];
};

struct conversion {
	char flags[8];
	int width, precision; /* a negative precision is none */
	unsigned size;	      /* of an integer */
	char letter, variant; /* the second follows a p */
};

static void add(struct printk *printk, const char *format, ...) PRINTF_LIKE(2, 3);
static void add(struct printk *printk, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	int size = vsnprintf(printk->text + printk->size, sizeof(printk->text) - printk->size,
			     format, arguments);
	va_end(arguments);
	printk->size = MIN(printk->size + (size_t)MAX(size, 0), PRINTK_MAX_TEXT);
}

/* Each is aligned to its size, but to four bytes at most. */
static uint64_t take_number(struct printk *printk, unsigned size, bool is_signed)
{
	size_t at = roundup(printk->taken, MIN(size, 4));
	uint64_t sign_bit = is_signed ? UINT64_C(1) << (8 * size - 1) : 0;
	uint64_t value = 0;

	printk->is_short |= at + size > printk->arguments.size;
	if (printk->is_short)
		return 0;
	memcpy(&value, printk->arguments.data + at, size);
	printk->taken = at + size;
	return (value ^ sign_bit) - sign_bit;
}

static struct span take_text(struct printk *printk)
{
	const uint8_t *start = printk->arguments.data + printk->taken;
	size_t left = printk->arguments.size - printk->taken;
	size_t size = strnlen((const char *)start, left);

	printk->is_short |= left == 0;
	printk->taken += MIN(size + 1, left);
	return span_of(start, size);
}

static int take_amount(struct printk *printk, const char **format)
{
	long amount = 0;

	if (**format == '*') {
		++*format;
		amount = (int32_t)take_number(printk, 4, true);
	} else if (isdigit((unsigned char)**format)) {
		amount = strtol(*format, (char **)format, 10);
	}
	return (int)MAX(MIN(amount, PRINTK_MAX_TEXT), -MAX_WIDTH);
}

/* `at` follows the percent sign. Returns what follows the conversion. */
static const char *parse(struct printk *printk, const char *at, struct conversion *conversion)
{
	size_t flag_count = strspn(at, "-+ #0");

	*conversion = (struct conversion){ .precision = -1, .size = 4 };
	memcpy(conversion->flags, at, MIN(flag_count, sizeof(conversion->flags) - 1));
	at += flag_count;
	conversion->width = take_amount(printk, &at);
	if (*at == '.') {
		at++;
		conversion->precision = take_amount(printk, &at);
	}
	if (*at && strchr("hlLzZt", *at)) {
		bool is_doubled = at[1] == *at && strchr("hl", *at);

		if (*at == 'h')
			conversion->size = is_doubled ? 1 : 2;
		else
			conversion->size = is_doubled || *at == 'L' ? 8 : printk->word_size;
		at += 1 + is_doubled;
	}
	conversion->letter = *at;
	if (!*at || *at++ != 'p')
		return at;
	if (isalnum((unsigned char)*at))
		conversion->variant = *at;
	while (isalnum((unsigned char)*at))
		at++;
	return at;
}

static void add_text(struct printk *printk, const struct conversion *conversion, struct span text)
{
	if (conversion->precision >= 0)
		text.size = MIN(text.size, (size_t)conversion->precision);
	add(printk, strchr(conversion->flags, '-') ? "%-*.*s" : "%*.*s", conversion->width,
	    (int)text.size, text.data);
}

static void add_integer(struct printk *printk, const struct conversion *conversion)
{
	uint64_t value = take_number(printk, conversion->size, strchr("di", conversion->letter));
	char format[sizeof(conversion->flags) + 8];

	snprintf(format, sizeof(format), "%%%s*.*ll%c", conversion->flags, conversion->letter);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* the flags and the letter were checked */
	add(printk, format, conversion->width, conversion->precision, (unsigned long long)value);
#pragma GCC diagnostic pop
}

static void add_pointer(struct printk *printk, const struct conversion *conversion)
{
	struct addresses *addresses = printk->addresses;

	/* What a pointer leads to may not last, so the kernel has made text of it. */
	if (conversion->variant && !strchr("SsFfxKe", conversion->variant)) {
		struct span text = take_text(printk);

		add(printk, "%.*s", (int)text.size, text.data);
		return;
	}
	uint64_t address = take_number(printk, printk->word_size, conversion->variant == 'e');
	const struct kernel_function *function =
		conversion->variant && strchr("SsFf", conversion->variant) &&
				addresses_is_kernel(addresses, address)
			? addresses_function(addresses, address)
			: NULL;

	if (function && function->name)
		add_text(printk, conversion, span_of(function->name, function->name_size));
	else if (conversion->variant == 'e' && address > (uint64_t)-4096)
		add(printk, "%" PRId64, (int64_t)address);
	else
		add(printk, "0x%" PRIx64,
		    addresses_scramble(addresses,
				       printk->word_size == 4 ? (uint32_t)address : address));
}

/* False: the kernel stopped here too, at a conversion that it does not know. */
static bool add_conversion(struct printk *printk, const struct conversion *conversion)
{
	if (conversion->letter == '%') {
		add(printk, "%%");
	} else if (conversion->letter == 'c') {
		char letter = (char)take_number(printk, 1, false);

		add_text(printk, conversion, span_of(&letter, 1));
	} else if (conversion->letter == 's') {
		add_text(printk, conversion, take_text(printk));
	} else if (conversion->letter == 'p') {
		add_pointer(printk, conversion);
	} else if (conversion->letter && strchr("diouxX", conversion->letter)) {
		add_integer(printk, conversion);
	} else {
		return false;
	}
	return true;
}

static void add_all(struct printk *printk, const char *at)
{
	for (struct conversion conversion; *at;) {
		int plain = (int)strcspn(at, "%");

		add(printk, "%.*s", plain, at);
		if (!at[plain])
			return;
		size_t size = printk->size;
		at = parse(printk, at + plain + 1, &conversion);
		if (!add_conversion(printk, &conversion) || printk->is_short) {
			printk->size = size;
			add(printk, "...");
			return;
		}
	}
}

uint8_t *printk_text_put(struct addresses *addresses, unsigned word_size, struct span record,
			 uint8_t *out)
{
	char format[ADDRESSES_MAX_STRING + 1];
	struct printk printk;

	printk.addresses = addresses;
	printk.word_size = word_size;
	printk.arguments = record;
	printk.taken = printk.size = 0;
	printk.is_short = false;

	struct span known = addresses_string(addresses, take_number(&printk, word_size, false));
	*(char *)mempcpy(format, known.data, known.size) = '\0';
	add_all(&printk, known.size ? format : "(its format is not in printk_formats)");
	if (printk.size && printk.text[printk.size - 1] == '\n')
		printk.size--;
	return mempcpy(out, printk.text, printk.size);
}
