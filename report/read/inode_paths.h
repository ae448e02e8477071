/* The paths that a trace gives for inodes. */
#pragma once

#include "report/read/fields.h"

/* Hard links, or the files that had the number one after another. Never empty. */
struct inode_paths {
	const struct name *first;
	ARRAY(const struct name *) others;
};

struct path_table {
	struct name_pool *names;
	struct map by_file;
	struct map pairs; /* the (file, path) that are among the others already */
};

void path_table_init(struct path_table *table, struct name_pool *names);
void path_table_clear(struct path_table *table);
void path_table_read(struct path_table *table, struct span inode_file_map);
/* Keeps the path that some events carry themselves. */
void path_table_learn(struct path_table *table, struct file_id file, const struct fields *fields);
/* NULL: no path is known. */
const struct inode_paths *path_table_find(const struct path_table *table, struct file_id file);

static inline const struct name *inode_paths_latest(const struct inode_paths *paths)
{
	if (!paths)
		return NULL;
	return paths->others.count ? paths->others.items[paths->others.count - 1] : paths->first;
}
