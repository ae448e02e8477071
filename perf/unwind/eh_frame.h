/* Finds the entries of a file's .eh_frame, and reads them one at a time. */
#pragma once

#include "perf/elf/elf_file.h"

#define EH_FRAME_MOST_ENTRY (128 * 1024)

struct eh_frame_index {
	uint64_t base; /* that the rows count from */
	struct eh_frame_row {
		int32_t function, entry;
	} * rows;
	size_t count;
};

/* A file without usable tables gives an empty index. */
struct eh_frame_index eh_frame_index_read(const struct elf_file *file);
void eh_frame_index_release(struct eh_frame_index *index);

/* A section of its own, with one function's FDE at its true address and its CIE just before. */
struct eh_frame_excerpt {
	uint8_t *bytes; /* the caller's, of 2 * EH_FRAME_MOST_ENTRY */
	size_t size;
	uint64_t address;
	uint64_t function;
};

/*
 * For the last function that starts at or before `address`. False if there is none, or if its
 * instructions would have libdw use more than a little memory.
 */
bool eh_frame_excerpt_read(const struct eh_frame_index *index, const struct elf_file *file,
			   uint64_t address, struct eh_frame_excerpt *excerpt);
