/* What stands in a trace for a kernel address: an index, a name, a string or a scrambled number. */
#pragma once

#include "base/map.h"
#include "kernel/kallsyms.h"

#define ADDRESSES_RECENT_BITS 8
#define ADDRESSES_MAX_STRING 1024 /* longer ones are cut */

struct kernel_function {
	uint64_t address;
	uint64_t named_in; /* the serial of the last bundle that carried the name */
	uint32_t index;	   /* from 1, in order of first sight */
	uint32_t name_size;
	char *name; /* not terminated; NULL if unknown */
};

struct addresses {
	uint64_t kernel_start, first_error;
	uint64_t key[2];
	struct kallsyms *kallsyms; /* NULL: functions have no names */
	uint32_t last_index;
	struct map functions; /* of struct kernel_function */
	struct map strings;   /* of struct span, into string_text */
	char *string_text;
	void (*renew_strings)(void *context); /* may be NULL */
	void *context;
	uint64_t renewed_ns;
	struct kernel_function *recent[1 << ADDRESSES_RECENT_BITS];
};

void addresses_init(struct addresses *addresses, unsigned word_size);
void addresses_clear(struct addresses *addresses);
/* From the text of tracefs's printk_formats, in place of any earlier ones. */
int addresses_set_strings(struct addresses *addresses, struct span printk_formats,
			  struct error *err);

/* Not so for NULL, error codes and user space, which give nothing away. */
static inline bool addresses_is_kernel(const struct addresses *addresses, uint64_t address)
{
	return address >= addresses->kernel_start && address < addresses->first_error;
}

/* Valid until the next call. NULL: out of memory. */
struct kernel_function *addresses_function(struct addresses *addresses, uint64_t address);
/* Valid until the next call. Empty if printk_formats does not list the address. */
struct span addresses_string(struct addresses *addresses, uint64_t address);
/* As with the kernel's %p, equal pointers stay equal, and say nothing of where things are. */
uint64_t addresses_scramble(const struct addresses *addresses, uint64_t address);
