/* What the parts of linux.inode_file_map say to each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct inode_key {
	uint64_t device; /* as in struct seen_inode */
	uint64_t inode;
};

enum inode_state {
	INODE_SOUGHT,
	INODE_NAMED,
	INODE_INTERNAL,	   /* a journal or the like, which has no path */
	INODE_DELETED,	   /* gone before any route learnt its name */
	INODE_UNMOUNTED,   /* its device is not in our mount namespace */
	INODE_NO_DEVICE,   /* its events do not say which file system it is on */
	INODE_NOT_SCANNED, /* only a scan could find it, and none is allowed */
	INODE_NOT_FOUND,   /* a whole scan missed it */
	INODE_EXCLUDED,	   /* by scan_mount_points */
	INODE_STATE_COUNT,
};

/* An event mentioned this inode. */
struct inode_question {
	struct inode_key key;
	uint64_t since_ns; /* the event is no older than this */
	int32_t tid;
	uint8_t state; /* the enum inode_state known so far */
	bool is_first;
	bool is_own; /* only the recorder has touched it, which is no reason to scan */
	bool is_due; /* the dearer routes have not been tried lately */
};

/* Where the routes report. Text is borrowed for the call. */
struct inode_sink {
	void (*named)(struct inode_sink *sink, struct inode_key key, const char *path, mode_t mode);
	void (*gave_up)(struct inode_sink *sink, struct inode_key key, enum inode_state state);
	void (*mounted)(struct inode_sink *sink, uint64_t device, const char *point, bool is_first);
	void (*warn)(struct inode_sink *sink, const char *text);
};
