/*
 * The packet that events are being written into, in place in the destination buffer. It carries
 * all that its events need, so any run of bundles can be read without the ones before it.
 */
#pragma once

#include "kernel/decode/addresses.h"
#include "kernel/decode/compact.h"
#include "kernel/decode/decoder.h"

#define SYMBOL_FRAME_ROOM 16
/* The most that bundle_name_function adds. */
#define BUNDLE_FUNCTION_ROOM (KALLSYMS_MAX_NAME + SYMBOL_FRAME_ROOM)

struct bundle {
	uint8_t *out;
	size_t room; /* for more events; never too high, and 0 while the bundle is closed */
	uint32_t events;
	uint64_t last_event_ns;
	uint64_t serial;
	uint8_t *body, *limit; /* NULL while closed */
	size_t length_size;
	uint8_t *extra_event;
	struct sequence *sequence;
	struct decoder_cpu *cpu;
	FtraceClock clock;
	int64_t ftrace_ns, boot_ns;
	ARRAY(uint8_t) symbols; /* the body of the packet's interned_data */
	ARRAY(uint8_t) extras;	/* and of its extra_ftrace_fields */
	struct compact compact;
};

/* A stream's block was last read by the output thread, and sits in another CPU's cache. */
ALWAYS_INLINE void bundle_prefetch(const uint8_t *out)
{
	__builtin_prefetch(out + 1024, 1);
}

void bundle_clear(struct bundle *bundle);

/* Begins a bundle, or the next one, unless `size` more bytes fit. False: out of memory. */
bool bundle_make_room(struct bundle *bundle, size_t size);
/* Of an open bundle, whose `room` has been charged the most that each event could take. */
void bundle_measure_room(struct bundle *bundle);
void bundle_close(struct bundle *bundle); /* fine if it is closed */
/* What follows goes into a new bundle that is marked as coming after lost events. */
void bundle_mark_loss(struct bundle *bundle);

#define EXTRA_FRAME_ROOM 16
/*
 * Extra fields for the event that is about to be counted. Begin gives room for `size` bytes of
 * them, after `descriptor` if that is not empty. NULL: out of memory.
 */
uint8_t *bundle_begin_extra(struct bundle *bundle, struct span descriptor, size_t size);
void bundle_end_extra(struct bundle *bundle, uint8_t *fields, uint8_t *end);

/* Takes at most SYMBOL_FRAME_ROOM more than the name. */
void bundle_add_symbol(struct bundle *bundle, uint64_t index, struct span name);
/* Puts the name among the packet's kernel symbols, once. */
void bundle_name_function(struct bundle *bundle, struct kernel_function *function);
