/* Code that can be in a stack: a file, the vdso, one process's generated code, or the kernel. */
#pragma once

#include "perf/call_stack.h"
#include "perf/symbols/perf_map.h"
#include "perf/unwind/eh_frame.h"

enum binary_kind {
	BINARY_FILE,
	BINARY_VDSO,
	BINARY_GENERATED,
	BINARY_KERNEL,
};

struct binary {
	atomic_uint references;
	enum binary_kind kind;

	/* Fixed before the first frame is made. */
	struct elf_file *file; /* NULL if it could not be had */
	int32_t user_tid;      /* a thread that mapped it, in whose root a debug file may be */

	/* The sampling thread's. */
	struct code_module *module;
	uint32_t cache_id; /* a new one disowns the cached frames */
	uint64_t inode, generation;
	bool was_sought, is_indexed;
	struct eh_frame_index index;
	uint64_t stamp_ns; /* when a file was last in use, or generated code last looked at anew */

	/* The naming thread's. */
	struct symbol_table *symbols;
	struct perf_map *perf_map;
	uint64_t perf_map_batch;

	char path[];
};

struct binary *binary_new(enum binary_kind kind, const char *path); /* NULL: out of memory */
void binary_release(struct binary *binary);			    /* NULL is fine */
void binary_forget_frames(struct binary *binary);
/* NULL: out of memory. */
struct code_module *binary_module(struct binary *binary);

/* Opens a file that the thread has mapped at these addresses, unless that has been tried. */
void binary_seek(struct binary *binary, int32_t tid, uint64_t start, uint64_t end);
