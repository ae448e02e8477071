/* What is known of the inodes that events mentioned, for as long as a file may need it. */
#pragma once

#include "base/map.h"
#include "inode/inode.h"
#include "trace/extent.h"

struct known_path {
	struct known_path *next;	  /* of the same inode, later in time */
	struct known_path *next_replaced; /* of any inode */
	struct known_inode *inode;
	uint64_t replaced_ns; /* 0 for an inode's last path */
	struct file_set described_in;
	bool is_directory, is_file;
	char text[];
};

struct known_inode {
	struct inode_key key;
	struct known_path *first, *last;
	uint64_t unmentioned_ns, mentioned_ns; /* before its first mention, and at its last */
	uint64_t due_ns;		       /* when the dearer routes may be tried again */
	uint32_t asked_round;		       /* see finder_begin_asking */
	uint32_t written_era;		       /* when `last` was written */
	enum inode_state state;
	bool concerns_others; /* not all of its events were the recorder's own */
};

struct inode_table {
	struct map inodes; /* of struct known_inode, the least recently mentioned first */
	struct known_path *oldest_replaced, *newest_replaced;
	size_t bytes;
	size_t kept_bytes;	/* beyond this, inodes from before the horizon are forgotten */
	size_t most_bytes;	/* and beyond this, any */
	uint64_t lost_until_ns; /* the last mention of a name that was forgotten too early */
	uint64_t counts[INODE_STATE_COUNT]; /* forgotten inodes included */
};

void inode_table_init(struct inode_table *table);
void inode_table_clear(struct inode_table *table);

/* Entries are valid until inode_table_trim. These give NULL if there is none, or no memory. */
struct known_inode *inode_table_find(const struct inode_table *table, struct inode_key key);
struct known_inode *inode_table_add(struct inode_table *table, struct inode_key key);
/* NULL also if that is the inode's last path already. */
struct known_path *inode_table_add_path(struct inode_table *table, struct known_inode *inode,
					const char *text, mode_t mode, uint64_t now_ns);

void inode_table_mention(struct inode_table *table, struct known_inode *inode, uint64_t now_ns);
/* A named inode stays named. */
void inode_table_set_state(struct inode_table *table, struct known_inode *inode,
			   enum inode_state state);
void inode_table_trim(struct inode_table *table, uint64_t horizon_ns);
