#include "report/read/scratch.h"

#include <limits.h>

#include "base/cleanup.h"
#include "base/file.h"

#define MEMORY_BYTES (4 * MIB)

void scratch_init(struct scratch *scratch, struct diagnostics *diagnostics)
{
	*scratch = (struct scratch){ .diagnostics = diagnostics, .fd = -1 };
}

void scratch_clear(struct scratch *scratch)
{
	free(scratch->newest.items);
	fd_cleanup(&scratch->fd);
}

uint64_t scratch_size(const struct scratch *scratch)
{
	return scratch->file_size + scratch->newest.count;
}

int scratch_open_file(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/tracetap-XXXXXX", file_temporary_directory());
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	unlink(path);
	return fd;
}

void scratch_refuse(struct diagnostics *diagnostics, int code)
{
	diagnostics_refuse(diagnostics, code,
			   "write a temporary file in %s: %s; set TMPDIR to a folder with room",
			   file_temporary_directory(), strerror(code));
}

static void spill(struct scratch *scratch)
{
	if (scratch->fd < 0)
		scratch->fd = scratch_open_file();

	int result = scratch->fd < 0 ? scratch->fd
				     : file_write_all(scratch->fd, scratch->newest.items,
						      scratch->newest.count);
	if (result < 0)
		scratch_refuse(scratch->diagnostics, -result);
	scratch->file_size += scratch->newest.count;
	scratch->newest.count = 0;
}

void scratch_append(struct scratch *scratch, struct span bytes)
{
	if (scratch->newest.count && scratch->newest.count + bytes.size > MEMORY_BYTES)
		spill(scratch);
	if (!bytes.size || !diagnostics_check_memory(scratch->diagnostics,
						     ARRAY_RESERVE(&scratch->newest, bytes.size)))
		return;
	memcpy(scratch->newest.items + scratch->newest.count, bytes.data, bytes.size);
	scratch->newest.count += bytes.size;
}

bool reread_file(int fd, uint64_t offset, uint8_t *bytes, size_t size,
		 struct diagnostics *diagnostics)
{
	ssize_t got = pread(fd, bytes, size, (off_t)offset);

	if (got < 0)
		diagnostics_refuse(diagnostics, errno, "%s", strerror(errno));
	else if ((size_t)got < size)
		diagnostics_refuse(diagnostics, EIO, "the file shrank while it was being read");
	return got >= 0 && (size_t)got == size;
}

bool scratch_read(const struct scratch *scratch, uint64_t offset, uint8_t *bytes, size_t size)
{
	size_t in_file = offset < scratch->file_size ? MIN(size, scratch->file_size - offset) : 0;

	if (in_file && !reread_file(scratch->fd, offset, bytes, in_file, scratch->diagnostics))
		return false;
	if (in_file < size)
		memcpy(bytes + in_file,
		       scratch->newest.items + (offset + in_file - scratch->file_size),
		       size - in_file);
	return true;
}
