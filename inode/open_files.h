/* Looks for inodes among the open files, mappings and working directory of a thread. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "inode/inode.h"

/* A question that is still open. */
struct lead {
	struct inode_question question;
	enum inode_state state;		    /* what the routes so far made of it */
	bool may_be_btrfs, may_be_overlaid; /* then stat() reports another device than the event */
	bool has_any_link;		    /* it is named, but perhaps not as the thread knew it */
	uint64_t overlay_device; /* set if it was found in an overlay that keeps its number */
};

/* Orders leads by thread, then by inode number. For qsort. */
int lead_compare(const void *left, const void *right);

/* `leads` are sorted and have one thread. Those it finds become INODE_NAMED. */
void open_files_find(struct lead *leads, size_t count, struct inode_sink *sink);
bool open_files_directory(int32_t tid, char path[PATH_MAX]);
