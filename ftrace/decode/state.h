/* The decoder's parts, for its two halves: decoder.c sets it up, and page.c runs it. */
#pragma once

#include "ftrace/decode/encode.h"
#include "ftrace/decode/sched_run.h"

#define STAMP_LOW_BITS 28

/* The upper bytes of the last event's time and then its pid field, which seldom change. */
struct stamp {
	uint64_t time_high;
	int32_t pid;
	uint32_t size;
	uint8_t bytes[16 + BYTES_OVERRUN];
};

#define STAMP_NONE ((struct stamp){ .time_high = UINT64_MAX })

struct decoder {
	struct page_layout layout;
	struct plan **plans; /* by event id */
	size_t plan_count;
	struct sched_pattern sched_patterns[COMPACT_KINDS];
	struct stamp stamp;
	struct bundle bundle;
	struct mentions mentions;
	struct decoder_options options;
	char *kallsyms_path, *printk_formats_path;
	struct decoder_stats stats;
	struct encoder encoder;
	struct addresses addresses;
};
