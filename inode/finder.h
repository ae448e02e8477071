/*
 * The thread that does all that touches a file system. These functions are for the loop's thread,
 * and none waits for a disk.
 */
#pragma once

#include "inode/inode.h"
#include "inode/settings.h"

struct finder;

enum answer_kind {
	ANSWER_PATH,
	ANSWER_STATE,
	ANSWER_FIRST_MOUNT_POINT, /* of key.device, which replaces the earlier ones */
	ANSWER_MOUNT_POINT,
	ANSWER_WARNING,
};

struct answer {
	struct inode_key key;
	enum answer_kind kind;
	enum inode_state state;
	mode_t mode;
	char *text;
};

struct finder_news {
	ARRAY(struct answer) answers; /* the caller frees them and their texts */
	uint64_t finished_ticket;
	int notify_error; /* why deleted files cannot be named, or 0 */
	bool has_lost_changes;
};

/* Takes over the settings. The waker is woken when there is news. */
struct finder *finder_start(struct inode_settings *settings, const struct waker *waker,
			    struct error *err);
/* Tells the thread to end, without waiting. It leaves the waker alone from now on. */
void finder_dismiss(struct finder *finder);
/* A thread that is stuck in the kernel is left behind, and frees itself. NULL is fine. */
void finder_free(struct finder *finder);
pid_t finder_tid(const struct finder *finder); /* 0 until the thread runs */

/*
 * finder_ask goes between these two. Questions asked under the same round number, which is never
 * 0, are taken up together. No later question is about events before `since_ns`.
 */
uint32_t finder_begin_asking(struct finder *finder);
bool finder_ask(struct finder *finder, const struct inode_question *question);
void finder_end_asking(struct finder *finder, uint64_t since_ns);

/* Finishes the cheap routes, scans until `scan_until_ns` if need be, and reports the ticket. */
void finder_flush(struct finder *finder, uint64_t ticket, uint64_t scan_until_ns);
struct finder_news finder_take_news(struct finder *finder);
