#include "inode/btrfs.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "inode/path.h"

#define MOST_SUBVOLUMES 64
#define SUBVOLUME_TOP_INODE 256

/* Takes over `fd` and `path`. */
static void add(struct subvolumes *subvolumes, uint64_t device, int fd, char *path)
{
	struct stat status;
	bool is_new = fd >= 0 && path && subvolumes->all.count < MOST_SUBVOLUMES &&
		      fstat(fd, &status) == 0;

	for (size_t i = 0; is_new && i < subvolumes->all.count; i++)
		is_new = subvolumes->all.items[i].own_device != status.st_dev;
	if (is_new &&
	    ARRAY_PUSH(&subvolumes->all, (struct subvolume){ device, status.st_dev, fd, path }))
		return;
	fd_cleanup(&fd);
	free(path);
}

/* Read-only ones are snapshots, which would repeat every file under many names. */
static int open_writable(int parent_fd, const char *path)
{
	AUTO_FD int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	uint64_t flags;

	if (fd < 0 || ioctl(fd, BTRFS_IOC_SUBVOL_GETFLAGS, &flags) < 0 ||
	    flags & BTRFS_SUBVOL_RDONLY)
		return -1;
	return fd_take(&fd);
}

static void add_nested(struct subvolumes *subvolumes, struct subvolume parent)
{
	struct btrfs_ioctl_get_subvol_rootref_args nested = { 0 };

	/* With too many for one answer this fails, but still gives the first. */
	ioctl(parent.fd, BTRFS_IOC_GET_SUBVOL_ROOTREF, &nested);
	for (size_t i = 0; i < nested.num_items; i++) {
		struct btrfs_ioctl_ino_lookup_user_args place = {
			.dirid = nested.rootref[i].dirid, .treeid = nested.rootref[i].treeid
		};
		char path[sizeof(place.path) + sizeof(place.name)];

		if (ioctl(parent.fd, BTRFS_IOC_INO_LOOKUP_USER, &place) < 0)
			continue;
		stpcpy(stpcpy(path, place.path), place.name);
		add(subvolumes, parent.device, open_writable(parent.fd, path),
		    path_join(parent.path, path));
	}
}

static void add_volume(struct subvolumes *subvolumes, struct volume *volume)
{
	size_t first = subvolumes->all.count;

	for (size_t i = 0; i < first; i++)
		if (subvolumes->all.items[i].device == volume->device)
			return;
	for (size_t i = 0; i < volume->mount_count && subvolumes->all.count < MOST_SUBVOLUMES; i++)
		if (mount_open(&volume->mounts[i]) >= 0)
			add(subvolumes, volume->device,
			    fcntl(volume->mounts[i].fd, F_DUPFD_CLOEXEC, 0),
			    strdup(volume->mounts[i].point));
	for (size_t i = first; i < subvolumes->all.count; i++)
		add_nested(subvolumes, subvolumes->all.items[i]);
}

/* `inside` starts at the top of the subvolume, and a bind mount may show only a part of that. */
static bool report(const struct subvolume *subvolume, const char *inside, struct inode_key key,
		   struct inode_sink *sink)
{
	struct stat status;

	while (fstatat(subvolume->fd, inside, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
	       status.st_ino != key.inode || status.st_dev != subvolume->own_device) {
		inside = strchr(inside, '/');
		if (!inside++)
			return false;
	}
	AUTO_FREE char *path = path_join(subvolume->path, inside);
	if (!path)
		return false;
	path_tidy(path);
	sink->named(sink, key, path, status.st_mode);
	return true;
}

static bool find_in(const struct subvolume *subvolume, struct inode_key key,
		    struct inode_sink *sink)
{
	uint64_t room[512] = { 0 }; /* the kernel fills 4 KiB at most */
	struct btrfs_ioctl_ino_path_args query = { .inum = key.inode,
						   .size = sizeof(room),
						   .fspath = (uintptr_t)room };
	struct btrfs_data_container head;
	const uint64_t *offsets = room + sizeof(head) / sizeof(room[0]);
	bool is_found = false;

	if (key.inode == SUBVOLUME_TOP_INODE)
		return report(subvolume, "", key, sink);
	if (ioctl(subvolume->fd, BTRFS_IOC_INO_PATHS, &query) < 0)
		return false;
	memcpy(&head, room, sizeof(head));
	for (size_t i = 0; i < head.elem_cnt; i++)
		is_found |= report(subvolume, (const char *)offsets + offsets[i], key, sink);
	return is_found;
}

bool btrfs_find(struct subvolumes *subvolumes, struct volume *volume, struct inode_key key,
		struct inode_sink *sink)
{
	bool is_found = false;

	add_volume(subvolumes, volume);
	for (size_t i = 0; i < subvolumes->all.count; i++)
		if (subvolumes->all.items[i].device == volume->device)
			is_found |= find_in(&subvolumes->all.items[i], key, sink);
	return is_found;
}

void subvolumes_clear(struct subvolumes *subvolumes)
{
	for (size_t i = 0; i < subvolumes->all.count; i++) {
		close(subvolumes->all.items[i].fd);
		free(subvolumes->all.items[i].path);
	}
	free(subvolumes->all.items);
	*subvolumes = (struct subvolumes){ 0 };
}
