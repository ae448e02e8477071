/* Gathers paths into InodeFileMap packets, which hold one device each. */
#pragma once

#include "base/array.h"
#include "inode/inode_table.h"
#include "trace/writer.h"

struct queued_path {
	const struct known_path *path;
	size_t order;
};

struct packets {
	struct sequence sequence;
	struct map devices; /* their mount points */
	ARRAY(struct queued_path) queue;
};

void packets_init(struct packets *packets, struct writer *writer);
void packets_clear(struct packets *packets);
/* Takes over `point`. */
void packets_add_mount_point(struct packets *packets, uint64_t number, char *point, bool is_first);

/* Queue an inode's paths oldest first. They are borrowed until packets_write. */
void packets_queue(struct packets *packets, const struct known_path *path);
void packets_write(struct packets *packets);
