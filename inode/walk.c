#include "inode/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/macros.h"

#define LONGEST_PATH (64 * KIB)
#define READ_SIZE (16 * KIB)
#define STEP_NS (10 * NS_PER_MS)
/* A directory's reading pauses at this many subdirectories, so memory follows depth alone. */
#define MOST_WAITING_CHILDREN 256

struct walk_batch {
	struct walk *walk;
	const struct mounts *mounts;
	struct walk_visitor *visitor;
	size_t budget;
	uint64_t deadline_ns;
};

static bool push(struct walk *walk, const char *name, struct walk_place place)
{
	place.name = strdup(name);
	if (place.name && ARRAY_PUSH(&walk->stack, place))
		return true;
	free(place.name);
	return false;
}

bool walk_add_root(struct walk *walk, const char *path, bool descends)
{
	return push(walk, path, (struct walk_place){ .descends = descends });
}

void walk_clear(struct walk *walk)
{
	for (size_t i = 0; i < walk->stack.count; i++)
		free(walk->stack.items[i].name);
	free(walk->stack.items);
	free(walk->path.items);
	*walk = (struct walk){ 0 };
}

static bool set_path(struct walk *walk, size_t parent_size, const char *name)
{
	size_t size = strlen(name);

	walk->path.count = parent_size;
	if (parent_size + size > LONGEST_PATH || !ARRAY_RESERVE(&walk->path, size + 2))
		return false;
	if (parent_size > 1)
		walk->path.items[walk->path.count++] = '/';
	memcpy(walk->path.items + walk->path.count, name, size + 1);
	walk->path.count += size;
	return true;
}

static int open_directory(int parent_fd, const char *path, int extra_flags)
{
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC | extra_flags;
	struct open_how how = { .flags = (unsigned)(flags | O_LARGEFILE),
				.resolve = RESOLVE_NO_SYMLINKS };
	int fd = (int)syscall(SYS_openat2, parent_fd, path, &how, sizeof(how));

	if (fd < 0 && errno == ENOSYS)
		fd = openat(parent_fd, path, flags);
	/* O_NOATIME is for the owner and for root, whom a file server may not believe. */
	return fd < 0 && errno == EPERM && extra_flags ? open_directory(parent_fd, path, 0) : fd;
}

/* Takes a path beyond PATH_MAX in parts. */
static int open_path(char *path, size_t size)
{
	AUTO_FD int parent_fd = AT_FDCWD;

	while (size >= PATH_MAX) {
		char *slash = memrchr(path, '/', PATH_MAX);

		if (!slash)
			return -1;
		*slash = '\0';
		int fd = open_directory(parent_fd, path, 0);
		*slash = '/';
		fd_cleanup(&parent_fd);
		parent_fd = fd;
		if (fd < 0)
			return -1;
		size -= slash + 1 - path;
		path = slash + 1;
	}
	return open_directory(parent_fd, path, O_NOATIME);
}

static void visit(struct walk_batch *step, int fd, const struct directory_record *entry,
		  size_t parent_size, bool descends)
{
	struct walk *walk = step->walk;
	const char *name = entry->d_name;
	bool is_wanted = step->visitor->wants(step->visitor, entry->d_ino);
	bool is_directory = entry->d_type == DT_DIR;
	bool needs_status = is_wanted || entry->d_type == DT_UNKNOWN;
	struct stat status;

	if (!needs_status && !(is_directory && descends))
		return;
	/* A mount point is known from the table: even a look at it could block, or mount it. */
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
	    !set_path(walk, parent_size, name) ||
	    mounts_at(step->mounts, walk->path.items, walk->path.count))
		return;
	if (needs_status) {
		if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
			return;
		is_directory = S_ISDIR(status.st_mode);
		if (step->visitor->wants(step->visitor, status.st_ino))
			step->visitor->found(step->visitor, walk->path.items, &status);
	}
	if (is_directory && descends)
		push(walk, name,
		     (struct walk_place){ .parent_size = parent_size, .descends = true });
}

/* Reads on from *offset. False if the directory has more. */
static bool read_entries(struct walk_batch *step, int fd, off_t *offset, bool descends)
{
	uint64_t entries[READ_SIZE / sizeof(uint64_t)];
	size_t parent_size = step->walk->path.count;
	size_t most_waiting = step->walk->stack.count + MOST_WAITING_CHILDREN;
	ssize_t size;

	while ((size = directory_read_batch(fd, entries, sizeof(entries))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct directory_record *entry = (const void *)((char *)entries + at);

			if (!step->budget || step->walk->stack.count >= most_waiting)
				return false;
			step->budget--;
			visit(step, fd, entry, parent_size, descends);
			*offset = entry->d_off;
			at += entry->d_reclen;
		}
		if (clock_boot_ns() >= step->deadline_ns)
			return false;
	}
	return true;
}

/* Reads the directory on top of the stack, which stays under its children until it is done. */
static void read_top(struct walk_batch *step)
{
	struct walk *walk = step->walk;
	size_t index = walk->stack.count - 1;
	struct walk_place place = walk->stack.items[index];
	AUTO_FD int fd = set_path(walk, place.parent_size, place.name)
				 ? open_path(walk->path.items, walk->path.count)
				 : -1;
	struct stat status;
	bool is_done = fd < 0 || (place.offset && lseek(fd, place.offset, SEEK_SET) < 0);

	/* On btrfs and overlayfs, a directory's entry may hold another number than its own. */
	if (!is_done && !place.offset && fstat(fd, &status) == 0 &&
	    step->visitor->wants(step->visitor, status.st_ino))
		step->visitor->found(step->visitor, walk->path.items, &status);
	is_done = is_done || read_entries(step, fd, &place.offset, place.descends);
	walk->stack.items[index].offset = place.offset;
	if (is_done) {
		free(place.name);
		walk->stack.items[index] = walk->stack.items[--walk->stack.count];
	}
}

size_t walk_step(struct walk *walk, const struct mounts *mounts, size_t budget,
		 struct walk_visitor *visitor)
{
	struct walk_batch step = { walk, mounts, visitor, budget, clock_boot_ns() + STEP_NS };

	while (walk->stack.count && step.budget) {
		read_top(&step);
		if (clock_boot_ns() >= step.deadline_ns)
			break;
	}
	return budget - step.budget;
}
