/* Formats a trace_printk from the arguments that the kernel packed behind its format's address. */
#pragma once

#include "kernel/decode/addresses.h"

#define PRINTK_MAX_TEXT 4096 /* longer ones are cut */

/* `record` starts at that address. Writes no NUL, and no newline at the end. */
uint8_t *printk_text_put(struct addresses *addresses, unsigned word_size, struct span record,
			 uint8_t *out);
