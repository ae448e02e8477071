#include "producers/memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/units.h"

static bool is_page_size(uint64_t size)
{
	return size <= SHM_MAX_PAGE_SIZE && shm_sizes_are_valid(size, size);
}

static size_t size_if_valid(uint64_t wanted, size_t page_size)
{
	size_t size = MIN(wanted, SHM_MAX_SIZE);

	return shm_sizes_are_valid(size, page_size) ? size : 0;
}

struct shm memory_choose_sizes(struct memory_sizes config, struct memory_sizes hint,
			       const struct account *account)
{
	size_t page_size = SHM_DEFAULT_PAGE_SIZE;

	if (is_page_size(config.page_size))
		page_size = config.page_size;
	else if (is_page_size(hint.page_size))
		page_size = hint.page_size;

	/* Each further program of a user gets less, so that hundreds fit in the user's limit. */
	size_t share = SHM_MAX_SIZE / MAX(account->connections, 1);
	size_t hinted = MIN(size_if_valid(hint.size, page_size),
			    MAX(share - share % page_size, SHM_DEFAULT_SIZE));
	return (struct shm){
		.size = size_if_valid(config.size, page_size) ?: hinted ?: SHM_DEFAULT_SIZE,
		.page_size = page_size,
	};
}

static int map_memory(struct shm *shm, struct account *account, int fd, struct error *err)
{
	if (!account_charge(account, shm->size))
		return error_say(err, ENOMEM, "the programs of one user may hold at most %s",
				 units_size(ACCOUNT_MOST_BYTES).text);

	void *base = mmap(NULL, shm->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED) {
		error_set(err, errno, "map shared memory");
		account_refund(account, shm->size);
		return -err->code;
	}
	shm->base = base;
	return 0;
}

int memory_create(struct shm *shm, struct account *account, struct error *err)
{
	AUTO_FD int fd = memfd_create("tracetap-producer", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, shm->size) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return error_set(err, errno, "create shared memory");
	if (map_memory(shm, account, fd, err) < 0)
		return -err->code;
	return fd_take(&fd);
}

bool memory_adopt(struct shm *shm, struct account *account, int fd, uint64_t page_size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat file;
	struct error err;

	/* Touching memory that has shrunk, or a huge page that cannot be had, raises SIGBUS. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) < 0 ||
	    filesystem.f_type != TMPFS_MAGIC || fstat(fd, &file) < 0)
		return false;
	if (!is_page_size(page_size) || file.st_size > (off_t)SHM_MAX_SIZE ||
	    !shm_sizes_are_valid(file.st_size, page_size))
		return false;

	struct shm adopted = { .size = file.st_size, .page_size = page_size };
	if (map_memory(&adopted, account, fd, &err) < 0)
		return false;
	*shm = adopted;
	return true;
}

void memory_release(struct shm *shm, struct account *account)
{
	if (!shm->base)
		return;
	munmap(shm->base, shm->size);
	account_refund(account, shm->size);
	*shm = (struct shm){ 0 };
}
