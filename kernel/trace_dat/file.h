/* What a trace.dat of version 6 or 7 says besides its pages, and where those lie. */
#pragma once

#include "base/map.h"
#include "kernel/trace_dat/bytes.h"

#define DAT_MAGIC "\x17\x08\x44tracing"
#define DAT_MOST_CPUS 4096
#define DAT_NAME_SIZE 256

struct dat_format {
	char group[64], name[128];
	dat_block text;
};

struct dat_cpu {
	uint32_t cpu;
	uint64_t offset, size;
};

/* The top level, or an instance. */
struct dat_buffer {
	char name[DAT_NAME_SIZE], clock[32]; /* the clock is empty if it is unknown */
	uint64_t offset;
	uint32_t page_size;
	bool is_compressed;
	ARRAY(struct dat_cpu) cpus;
};

/* How a guest's clock compared with its host's at one moment. */
struct dat_clock_sample {
	uint64_t time, scaling, fraction;
	int64_t offset;
};

typedef ARRAY(struct dat_clock_sample) dat_clock_samples;

struct dat_file {
	struct dat_stream in;
	enum dat_compression compression;
	unsigned word_size; /* of the kernel */
	uint32_t page_size;
	struct map formats; /* of struct dat_format, by unsigned id */
	dat_block kallsyms, printk_formats, task_names, uname;
	ARRAY(struct dat_buffer) buffers;
	bool has_text_buffer; /* a latency tracer's report, in place of pages */

	int64_t offset_ns;
	bool has_date; /* the offset makes times wall time */
	uint32_t tsc_multiplier, tsc_shift;
	ARRAY(dat_clock_samples) guest_clocks; /* for each CPU */
	bool interpolates;

	bool has_stats;
	uint64_t lost[DAT_MOST_CPUS]; /* by the kernel's statistics, in all buffers */
};

/* `fd` is a regular file, and stays open. NULL: it is refused. */
struct dat_file *dat_file_open(int fd, struct error *err);
void dat_file_free(struct dat_file *file); /* NULL is fine */
