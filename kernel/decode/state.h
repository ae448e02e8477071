/* The decoder's parts, for its two halves: decoder.c sets it up, and page.c runs it. */
#pragma once

#include "kernel/decode/encode.h"
#include "kernel/decode/sched_run.h"
#include "kernel/decode/stamp.h"
#include "kernel/decode/syscall_run.h"

struct decoder {
	struct page_layout layout;
	struct plan **plans; /* by event id */
	size_t plan_count;
	struct sched_pattern sched_patterns[COMPACT_KINDS];
	struct syscall_patterns syscall_patterns;
	struct stamp stamp;
	struct bundle bundle;
	struct mentions mentions;
	struct decoder_options options;
	char *kallsyms_path, *printk_formats_path;
	struct decoder_stats stats;
	struct encoder encoder;
	struct addresses addresses;
};
