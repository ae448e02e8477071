/*
 * The mount table. It has each superblock's device number, as events do; stat() reports others on
 * btrfs and overlayfs.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"

#define MOUNTS_FILE "/proc/self/mountinfo"

enum volume_kind {
	VOLUME_FOREIGN, /* network, FUSE, autofs and pseudo file systems */
	VOLUME_LOCAL,	/* none of those below */
	VOLUME_EXT,
	VOLUME_F2FS,
	VOLUME_XFS,
	VOLUME_BTRFS,
	VOLUME_TMPFS,
	VOLUME_OVERLAY,
};

struct mount {
	uint64_t device;
	int id;
	const char *root; /* the directory of the file system that shows at `point` */
	const char *point, *type, *source;
	int fd;
	bool was_tried;
};

/* One file system. The fields after its mounts are its user's, and are zero after each load. */
struct volume {
	uint64_t device;
	enum volume_kind kind;
	struct mount *mounts; /* those that show the most come first */
	size_t mount_count;
	uint64_t mounted_by_ns; /* earlier events may be of another file system on the device */
	bool is_announced, is_vetted, takes_numbers;
};

/* All zero is an empty table. */
struct mounts {
	char *text;
	ARRAY(struct mount) all;
	struct map volumes; /* of struct volume, by device */
	struct map points;  /* of struct mount *, by mount point */
};

/* These replace the table, and return 0 or -errno. mounts_parse takes over the text. */
int mounts_load(struct mounts *mounts);
int mounts_parse(struct mounts *mounts, char *text);
void mounts_clear(struct mounts *mounts);

/* These give NULL if there is none. They look at the table alone, and follow no links. */
struct volume *mounts_volume(const struct mounts *mounts, uint64_t device);
struct mount *mounts_at(const struct mounts *mounts, const char *point, size_t size);
struct mount *mounts_holding(const struct mounts *mounts, const char *path);
bool volume_is_mounted_at(const struct volume *volume, const char *point);
/* False if only parts of it are mounted, as in a container. */
bool volume_is_whole(const struct volume *volume);
/* The top directory of any of its mounts, as mount_open gives it. */
int volume_open(struct volume *volume);

/* The mount's top directory, or -1 if another covers it. Borrowed until it is released. */
int mount_open(struct mount *mount);
void mount_release(struct mount *mount);
/* Call this before every pause: an open directory would make umount fail. */
void mounts_release(struct mounts *mounts);
