/* Bytes set aside for later: the newest in memory, the rest in an unlinked file in $TMPDIR. */
#pragma once

#include "base/array.h"
#include "report/diagnostics.h"

struct scratch {
	struct diagnostics *diagnostics;
	ARRAY(uint8_t) newest;
	uint64_t file_size;
	int fd; /* -1 until it is needed */
};

void scratch_init(struct scratch *scratch, struct diagnostics *diagnostics);
void scratch_clear(struct scratch *scratch);
uint64_t scratch_size(const struct scratch *scratch);
void scratch_append(struct scratch *scratch, struct span bytes);
bool scratch_read(const struct scratch *scratch, uint64_t offset, uint8_t *bytes, size_t size);

/* An unlinked file in $TMPDIR, or -errno; and what to say if it cannot be made or written. */
int scratch_open_file(void);
void scratch_refuse(struct diagnostics *diagnostics, int code);

/* Reads all of `size` bytes from a file that is known to hold them. */
bool reread_file(int fd, uint64_t offset, uint8_t *bytes, size_t size,
		 struct diagnostics *diagnostics);
