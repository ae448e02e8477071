/*
 * An ELF file that nobody vouches for. Its headers are read once; all else is read piece by piece
 * and never mapped, so a file that shrinks or changes only makes reads fail. Any thread may read.
 */
#pragma once

#include <sys/stat.h>

#include "base/span.h"

#define ELF_MOST_SEGMENTS 16
#define ELF_MOST_BUILD_ID 32

struct elf_range {
	uint64_t address, offset, size; /* a size of 0: the file has none */
};

struct elf_symbol_section {
	struct elf_range entries, names;
};

struct elf_build_id {
	uint8_t size;
	uint8_t bytes[ELF_MOST_BUILD_ID];
};

struct elf_file {
	int fd;		      /* or -1 */
	const uint8_t *bytes; /* borrowed, if there is no fd */
	uint64_t size;
	struct timespec modified;

	uint16_t machine;
	bool is_64_bit;
	uint64_t entry;
	uint64_t code_bias; /* address less offset, in the first executable segment */
	struct elf_build_id build_id;
	struct elf_range segments[ELF_MOST_SEGMENTS];
	size_t segment_count;
	struct elf_range eh_frame_hdr, eh_frame, plt, debuglink, debugdata;
	struct elf_symbol_section symtab, dynsym;
};

/*
 * A descriptor for reading the regular file at `path`, or -1. It never opens a device, and never
 * waits for a pipe's writer or a lease's holder. `flags` may have O_NOFOLLOW.
 */
int untrusted_file_open(int dir_fd, const char *path, int flags, struct stat *status);

/* NULL: it is no usable ELF file. The first takes over the fd even then. */
struct elf_file *elf_file_open(int fd);
struct elf_file *elf_file_of_bytes(const uint8_t *bytes, size_t size);
void elf_file_free(struct elf_file *file); /* NULL is fine */

/* Returns how many bytes it got. */
size_t elf_file_read_some(const struct elf_file *file, uint64_t offset, void *out, size_t size);
bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size);
/* The same at an address, as the file's own tables give them. */
bool elf_file_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size);
/* Whether it has been written to since it was opened. */
bool elf_file_has_changed(const struct elf_file *file);

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
