/* Reads directories in search of the inodes that no cheaper route could name. */
#pragma once

#include "inode/inode.h"
#include "inode/settings.h"

enum scan_reach {
	SCAN_NEARBY, /* the next scan_nearby drops it */
	SCAN_EVERYWHERE,
};

struct scan {
	const struct inode_settings *settings;
	const struct mounts *mounts;
	struct inode_sink *sink;
	struct map searches; /* of struct search, by device */
	struct map hints;    /* directories, by path; the latest is last */
	size_t sought_count;
};

void scan_init(struct scan *scan, const struct inode_settings *settings,
	       const struct mounts *mounts, struct inode_sink *sink);
void scan_clear(struct scan *scan);

/* Adds an inode to look for on its device, and on the overlay above that unless it is NULL. */
bool scan_seek(struct scan *scan, struct inode_key key, const struct volume *overlay,
	       enum scan_reach reach);
/* Every inode that is named, by whatever route, comes here: its neighbours may be next. */
void scan_learn(struct scan *scan, struct inode_key key, const char *path);
void scan_hint(struct scan *scan, const char *directory);
void scan_forget(struct scan *scan, struct inode_key key);

/* Lists the hinted directories, without descending, if inodes were added since the last time. */
void scan_nearby(struct scan *scan);
/* Starts a walk for each device that has inodes to find and no walk under way. */
void scan_begin(struct scan *scan);
bool scan_is_walking(const struct scan *scan);
/* Takes one short step, for each device in turn. Returns the number of entries read. */
size_t scan_step(struct scan *scan, size_t budget);
