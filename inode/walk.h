/*
 * A directory walk that can pause anywhere. It stays within the mount of each root, follows no
 * symbolic link, changes no access time, and holds nothing open while it is paused.
 */
#pragma once

#include <sys/stat.h>

#include "inode/mounts.h"

struct walk_visitor {
	bool (*wants)(struct walk_visitor *visitor, uint64_t inode);
	void (*found)(struct walk_visitor *visitor, const char *path, const struct stat *status);
};

/* A directory that is still to be read. */
struct walk_place {
	char *name;	    /* a whole path for a root, else what follows its parent's */
	size_t parent_size; /* of the walk's path */
	off_t offset;
	bool descends;
};

/* All zero is a finished walk. */
struct walk {
	ARRAY(struct walk_place) stack;
	ARRAY(char) path;
};

/* `path` is absolute and free of links. The root added last is walked first. */
bool walk_add_root(struct walk *walk, const char *path, bool descends);
/* Reads up to `budget` entries, for a few milliseconds at most. Returns how many it read. */
size_t walk_step(struct walk *walk, const struct mounts *mounts, size_t budget,
		 struct walk_visitor *visitor);
void walk_clear(struct walk *walk);

static inline bool walk_is_finished(const struct walk *walk)
{
	return !walk->stack.count;
}
