/*
 * btrfs can list the paths of an inode. But each subvolume numbers its inodes afresh, and events
 * give one device for all of them, so a number may stand for several files.
 */
#pragma once

#include "inode/inode.h"
#include "inode/mounts.h"

struct subvolume {
	uint64_t device;
	dev_t own_device; /* as stat() reports it */
	int fd;
	char *path;
};

/* Holds directories open, so it lasts for one burst of work. All zero is an empty one. */
struct subvolumes {
	ARRAY(struct subvolume) all;
};

/* Reports every path that the number has in a reachable subvolume. */
bool btrfs_find(struct subvolumes *subvolumes, struct volume *volume, struct inode_key key,
		struct inode_sink *sink);
void subvolumes_clear(struct subvolumes *subvolumes);
