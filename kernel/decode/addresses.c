#include "kernel/decode/addresses.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "protos/varint.h"

#define MAX_FUNCTIONS 16384
#define MAX_ERRNO 4095

void addresses_init(struct addresses *addresses, unsigned word_size)
{
	*addresses = (struct addresses){
		/* 32-bit kernels split at 1, 2 or 3 GiB, and ARM puts modules 16 MiB below that. */
		.kernel_start = word_size == 8 ? UINT64_C(1) << 63 : 0x3f000000,
		.first_error = (word_size == 8 ? UINT64_MAX : UINT32_MAX) - MAX_ERRNO + 1,
		.functions = MAP_OF(struct kernel_function),
		.strings = MAP_OF(struct span),
	};
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	memcpy(addresses->key, (const void *)getauxval(AT_RANDOM), sizeof(addresses->key));
}

static void release_function(void *value)
{
	free(((struct kernel_function *)value)->name);
}

static void forget_functions(struct addresses *addresses)
{
	map_clear(&addresses->functions, release_function);
	memset(addresses->recent, 0, sizeof(addresses->recent));
}

void addresses_clear(struct addresses *addresses)
{
	forget_functions(addresses);
	map_clear(&addresses->strings, NULL);
	free(addresses->string_text);
	kallsyms_free(addresses->kallsyms);
}

/* In place. The kernel escapes newlines, tabs and quotes, and leaves a backslash single. */
static struct span unescape(char *text, const char *end)
{
	char *out = text;

	for (const char *at = text; at < end; at++) {
		if (*at == '\\' && at + 1 < end && strchr("nt\"", at[1])) {
			at++;
			*out++ = (char)(*at == 'n' ? '\n' : *at == 't' ? '\t' : '"');
		} else {
			*out++ = *at;
		}
	}
	return span_of(text, MIN((size_t)(out - text), ADDRESSES_MAX_STRING));
}

int addresses_set_strings(struct addresses *addresses, struct span printk_formats,
			  struct error *err)
{
	map_clear(&addresses->strings, NULL);
	free(addresses->string_text);
	addresses->string_text = strndup(
		printk_formats.size ? (const char *)printk_formats.data : "", printk_formats.size);
	if (!addresses->string_text)
		return error_no_memory(err);
	for (char *rest = addresses->string_text, *line; (line = strsep(&rest, "\n"));) {
		uint64_t address = strtoull(line, NULL, 16);
		char *open = strchr(line, '"');
		char *close = strrchr(line, '"');

		if (open == close)
			continue;
		struct span *text = map_put(&addresses->strings, &address, sizeof(address), NULL);
		if (!text)
			return error_no_memory(err);
		*text = unescape(open + 1, close);
	}
	return 0;
}

/* Many addresses are never listed, and the list takes milliseconds to read. */
static bool renew_strings(struct addresses *addresses)
{
	uint64_t now_ns = clock_boot_ns();

	if (!addresses->renew_strings || now_ns < addresses->renewed_ns + NS_PER_S)
		return false;
	addresses->renewed_ns = now_ns;
	addresses->renew_strings(addresses->context);
	return true;
}

struct span addresses_string(struct addresses *addresses, uint64_t address)
{
	const struct span *text = map_find(&addresses->strings, &address, sizeof(address));

	if (!text && renew_strings(addresses))
		text = map_find(&addresses->strings, &address, sizeof(address));
	return text ? *text : span_of_text("");
}

static struct kernel_function *add_function(struct addresses *addresses, uint64_t address)
{
	char name[KALLSYMS_MAX_NAME];

	if (map_count(&addresses->functions) >= MAX_FUNCTIONS)
		forget_functions(addresses);
	struct kernel_function *function =
		map_put(&addresses->functions, &address, sizeof(address), NULL);
	if (!function)
		return NULL;
	function->address = address;
	function->index = ++addresses->last_index;

	size_t size = addresses->kallsyms ? kallsyms_find(addresses->kallsyms, address, name) : 0;
	function->name = size ? strndup(name, size) : NULL;
	function->name_size = function->name ? (uint32_t)strlen(function->name) : 0;
	return function;
}

struct kernel_function *addresses_function(struct addresses *addresses, uint64_t address)
{
	size_t slot = (size_t)(address * GOLDEN_RATIO >> (64 - ADDRESSES_RECENT_BITS));
	struct kernel_function *function = addresses->recent[slot];

	if (LIKELY(function && function->address == address))
		return function;
	function = map_find(&addresses->functions, &address, sizeof(address));
	if (!function)
		function = add_function(addresses, address);
	addresses->recent[slot] = function;
	return function;
}

uint64_t addresses_scramble(const struct addresses *addresses, uint64_t address)
{
	if (!addresses_is_kernel(addresses, address))
		return address;
	for (size_t round = 0; round < 2; round++) {
		address = (address ^ addresses->key[round]) * GOLDEN_RATIO;
		address ^= address >> 32;
	}
	/* Six bytes on the wire, and too many values for two live objects to meet by chance. */
	return address * GOLDEN_RATIO >> 22;
}
