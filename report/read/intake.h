/* The bytes of a file or a pipe, unpacked if the whole of it went through gzip or zstd. */
#pragma once

#include "report/trouble.h"

struct intake;

struct intake *intake_open(int fd, struct trouble *trouble); /* NULL: see the trouble */
void intake_free(struct intake *intake);		     /* NULL is fine */
/* At least one byte. 0 at the end, at damage, and after a failure. */
size_t intake_read(struct intake *intake, uint8_t *bytes, size_t size);

struct intake_progress {
	uint64_t file_bytes; /* read so far */
	bool is_packed;
	bool is_broken; /* the packed data ended too soon, or is corrupt */
};

const struct intake_progress *intake_progress(const struct intake *intake);
