#include "inode/handle.h"

#include <endian.h>
#include <errno.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/linux_release.h"
#include "base/macros.h"
#include "inode/path.h"

#define MOST_MOUNTS_TRIED 8

/* From the kernel's enum fid_type. */
#define FILEID_INO32_GEN 1
#define FILEID_INO64_GEN 0x81

#define EXT4_INCOMPAT_FEATURES_AT (1024 + 0x60)
#define EXT4_FEATURE_EA_INODE 0x400

/* XFS_IOC_BULKSTAT for one inode. Its header comes with xfsprogs, not with the kernel. */
struct xfs_query {
	uint64_t first_inode;
	uint32_t flags, wanted, given, group;
	uint64_t reserved[5];
	uint64_t inode, sizes_and_times[7];
	uint32_t generation, rest[31];
};

#define XFS_IOC_BULKSTAT _IOR('X', 127, uint8_t[offsetof(struct xfs_query, inode)])

bool handle_copy(struct handle *handle, int type, const void *bytes, size_t size)
{
	if (size > sizeof(handle->bytes))
		return false;
	*handle = (struct handle){ (uint8_t)type, (uint8_t)size };
	memcpy(handle->bytes, bytes, size);
	return true;
}

bool handle_is_readable(enum volume_kind kind)
{
	return kind != VOLUME_FOREIGN && kind != VOLUME_LOCAL && kind != VOLUME_OVERLAY;
}

uint64_t handle_inode(const struct handle *handle, enum volume_kind kind)
{
	uint32_t words[3];
	uint64_t wide;

	memcpy(words, handle->bytes, sizeof(words));
	memcpy(&wide, handle->bytes, sizeof(wide));
	if (kind == VOLUME_TMPFS)
		return (uint64_t)words[2] << 32 | words[1];
	return handle->type == FILEID_INO32_GEN ? words[0] : wide;
}

static int open_handle(int mount_fd, const struct handle *handle)
{
	union {
		struct file_handle head;
		uint8_t room[sizeof(struct file_handle) + sizeof(handle->bytes)];
	} kernel = { .head = { handle->size, handle->type } };

	memcpy(kernel.room + sizeof(kernel.head), handle->bytes, handle->size);
	/* O_PATH opens no device or FIFO, breaks no lease and leaves atime alone. */
	return open_by_handle_at(mount_fd, &kernel.head, O_PATH | O_CLOEXEC);
}

/* A file with no cached entry, or outside a bind mount, shows a path that is not its own. */
static bool read_path(int fd, const struct mount *mount, char path[PATH_MAX], struct stat *file)
{
	char link[32];
	struct stat named;
	bool is_unlinked;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fstat(fd, file) < 0 || !path_read_link(AT_FDCWD, link, path, &is_unlinked) ||
	    !path_is_under(path, mount->point))
		return false;
	if (is_unlinked)
		return strcmp(path, mount->point) != 0;
	return lstat(path, &named) == 0 && named.st_dev == file->st_dev &&
	       named.st_ino == file->st_ino;
}

enum inode_state handle_find(struct volume *volume, const struct handle *handle,
			     char path[PATH_MAX], struct stat *file)
{
	for (size_t i = 0; i < MIN(volume->mount_count, MOST_MOUNTS_TRIED); i++) {
		struct mount *mount = &volume->mounts[i];

		file->st_nlink = 1;
		if (mount_open(mount) < 0)
			continue;
		AUTO_FD int fd = open_handle(mount->fd, handle);
		if (fd < 0)
			return errno == ESTALE ? INODE_DELETED : INODE_SOUGHT;
		if (read_path(fd, mount, path, file))
			return INODE_NAMED;
		if (!file->st_nlink)
			return INODE_DELETED;
	}
	return INODE_SOUGHT;
}

/*
 * Before Linux 6.15, ext4 takes a handle for an inode that holds an extended attribute as damage,
 * and may go read-only. Only the superblock tells whether there can be such inodes.
 */
static bool ext_takes_any_number(const struct volume *volume)
{
	struct stat device;
	uint32_t features;

	if (linux_is_since("6.15"))
		return true;
	const char *source = volume->mounts->source;
	if (stat(source, &device) < 0 || !S_ISBLK(device.st_mode) ||
	    device.st_rdev != volume->device)
		return false;
	AUTO_FD int fd = open(source, O_RDONLY | O_CLOEXEC);
	return fd >= 0 &&
	       pread(fd, &features, sizeof(features), EXT4_INCOMPAT_FEATURES_AT) ==
		       sizeof(features) &&
	       !(le32toh(features) & EXT4_FEATURE_EA_INODE);
}

static enum inode_state find_on_ext(struct volume *volume, uint64_t inode, char path[PATH_MAX],
				    struct stat *file)
{
	uint32_t words[] = { (uint32_t)inode, 0 }; /* generation 0 matches any */
	struct handle handle;

	if (!volume->is_vetted)
		volume->takes_numbers = ext_takes_any_number(volume);
	volume->is_vetted = true;
	if (!volume->takes_numbers || inode > UINT32_MAX)
		return INODE_SOUGHT;
	handle_copy(&handle, FILEID_INO32_GEN, words, sizeof(words));
	return handle_find(volume, &handle, path, file);
}

static enum inode_state find_on_xfs(struct volume *volume, uint64_t inode, char path[PATH_MAX],
				    struct stat *file)
{
	struct xfs_query query = { .first_inode = inode, .wanted = 1 };
	struct handle handle = { FILEID_INO64_GEN, sizeof(inode) + sizeof(query.generation) };
	int fd = volume_open(volume);

	if (fd < 0 || ioctl(fd, XFS_IOC_BULKSTAT, &query) < 0)
		return INODE_SOUGHT;
	if (!query.given || query.inode != inode)
		return INODE_DELETED;
	memcpy(handle.bytes, &inode, sizeof(inode));
	memcpy(handle.bytes + sizeof(inode), &query.generation, sizeof(query.generation));
	return handle_find(volume, &handle, path, file);
}

enum inode_state handle_find_number(struct volume *volume, uint64_t inode, char path[PATH_MAX],
				    struct stat *file)
{
	if (volume->kind == VOLUME_EXT)
		return find_on_ext(volume, inode, path, file);
	if (volume->kind == VOLUME_XFS)
		return find_on_xfs(volume, inode, path, file);
	return INODE_SOUGHT;
}
