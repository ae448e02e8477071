/* The decoder's parts, for its two halves: decoder.c sets it up, and page.c runs it. */
#pragma once

#include "kernel/decode/encode.h"
#include "kernel/decode/event_header.h"
#include "kernel/decode/sched_run.h"
#include "kernel/decode/syscall_run.h"

struct decoder {
	struct page_layout layout;
	struct event_plan **plans; /* by event id */
	size_t plan_count;
	struct sched_pattern sched_patterns[COMPACT_KINDS];
	struct syscall_patterns syscall_patterns;
	struct event_header header;
	struct bundle bundle;
	struct mentions mentions;
	struct decoder_options options;
	bool has_functions, has_text_pointers;
	struct decoder_stats stats;
	struct encoder encoder;
	struct addresses addresses;
	uint64_t time_offset_ns;
	struct map stacks;
	uint64_t waking_stack_described_in;	  /* a bundle's serial */
	uint8_t sought_ids[(UINT16_MAX + 1) / 8]; /* a bit for each call of find_format */
};
