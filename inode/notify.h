/*
 * Learns of creations, deletions and renames through fanotify. It asks for no event on open, read
 * or write, and for no permission event, so a traced program never waits for the recorder.
 */
#pragma once

#include "inode/history.h"

struct notify {
	int fd; /* -1 if the kernel refused, with the reason in `error` */
	int error;
	uint64_t mask;
	struct map volumes; /* of struct watched, by fsid */
	bool has_overflowed;
};

void notify_open(struct notify *notify);
void notify_close(struct notify *notify);
/* Starts a new list of watched volumes. The kernel drops a watch with its file system. */
void notify_forget_volumes(struct notify *notify);
void notify_watch(struct notify *notify, struct volume *volume);
/* Moves what the kernel has queued into the history. False if there was nothing. */
bool notify_read(struct notify *notify, struct history *history);
