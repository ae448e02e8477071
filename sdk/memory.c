#include "sdk/memory.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "base/macros.h"

static void *map(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Locked pages cannot be discarded. */
static bool is_locked(void *page)
{
	return madvise(page, 1, MADV_DONTNEED) < 0 && errno == EINVAL;
}

void *tracetap_memory_map(int fd, size_t size, size_t hot_size)
{
	void *page = map(fd, 1);

	if (!page || !is_locked(page)) {
		tracetap_memory_unmap(page, 1);
		return map(fd, size);
	}
	/* mlockall() takes in new mappings, but not what an unlocked one grows by. */
	munlock(page, 1);

	void *memory = mremap(page, 1, size, MREMAP_MAYMOVE);
	if (memory == MAP_FAILED) {
		munmap(page, 1);
		return NULL;
	}
	if (hot_size)
		mlock(memory, MIN(size, hot_size));
	return memory;
}

void tracetap_memory_unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}
