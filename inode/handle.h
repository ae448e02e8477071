/*
 * File handles. Opening one gives the file's cached directory entry, and with that its path. A
 * file that was used lately has one; a directory gets one from its "..".
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "inode/inode.h"
#include "inode/mounts.h"

/* Unused bytes are zero, so that handles compare as memory. */
struct handle {
	uint8_t type, size;
	uint8_t bytes[22];
};

bool handle_copy(struct handle *handle, int type, const void *bytes, size_t size);
/* Whether handle_inode knows this kind's handles. */
bool handle_is_readable(enum volume_kind kind);
uint64_t handle_inode(const struct handle *handle, enum volume_kind kind);

/* These return INODE_NAMED, INODE_DELETED or, if they cannot tell, INODE_SOUGHT. */
enum inode_state handle_find(struct volume *volume, const struct handle *handle,
			     char path[PATH_MAX], struct stat *file);
/*
 * Makes the handle from the number, which must come from an event on this very file system: ext4
 * takes a number that it never used as damage.
 */
enum inode_state handle_find_number(struct volume *volume, uint64_t inode, char path[PATH_MAX],
				    struct stat *file);
