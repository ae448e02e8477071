/*
 * The names that inodes gained and lost lately, which is all that is left of a deleted file by the
 * time its events are read. A name is kept as its directory's handle and its last part; few are
 * ever asked for, and only those are made into paths.
 */
#pragma once

#include "inode/handle.h"

struct name_change {
	struct inode_key key;
	struct handle self, directory;
	const char *name;
	bool is_directory;
	bool is_removal;
};

struct history {
	struct map inodes;	/* of struct lives, by key */
	struct map directories; /* of struct inode_link *, by device and handle */
	struct map paths;	/* of char *, likewise: directories looked up in this burst */
	struct inode_link *oldest, *newest;
	size_t bytes;
	bool has_lost; /* a name that might have been asked for */
};

enum history_result {
	HISTORY_NOTHING,
	HISTORY_NAMED,
	HISTORY_INCOMPLETE, /* a directory has just gone; its own change may be on the way */
};

void history_init(struct history *history);
void history_clear(struct history *history);
/* `time_ns` is no earlier than the change itself. */
void history_add(struct history *history, const struct name_change *change, uint64_t time_ns);
/* Ends a burst of work. No later question is about events before `since_ns`. */
void history_rest(struct history *history, uint64_t since_ns);

/* Reports, oldest first, the names that the inode has had since the event, but none twice. */
enum history_result history_find(struct history *history, struct volume *volume,
				 const struct inode_question *question, struct inode_sink *sink);
/* Reports the last name, however old: a deleted file lives on while it is open. */
bool history_find_last(struct history *history, struct volume *volume, struct inode_key key,
		       struct inode_sink *sink);
