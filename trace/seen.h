/* What a stretch of kernel events mentioned, for the sources that put names to numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TASK_COMM_SIZE 16

enum task_change_kind {
	TASK_NEW_PROCESS, /* `actor` forked `tid`, called `comm` */
	TASK_NEW_THREAD,  /* `actor` started `tid` in its own process */
	TASK_RENAMED,	  /* `tid` is now called `comm` */
	TASK_EXECUTED,	  /* `tid`, which was `actor` before the exec, now runs `path` */
	TASK_FREED,	  /* `tid` is gone and its number may be reused */
};

struct task_change {
	uint64_t time_ns; /* CLOCK_BOOTTIME */
	enum task_change_kind kind;
	int32_t tid;
	int32_t actor;
	char comm[TASK_COMM_SIZE]; /* NUL-terminated; empty if the news of a birth lacks it */
	const char *path;
};

struct seen_inode {
	uint64_t device; /* the superblock's, as makedev() encodes it; 0 if the event names none */
	uint64_t inode;
	int32_t tid; /* the thread that caused the event */
};

/*
 * Borrowed for the call. Ids are those of the initial pid namespace. A batch follows the packets
 * it describes, and repeats what earlier batches held if it was mentioned again. Changes are in
 * time order for each CPU, not across CPUs, and another CPU's earlier ones may come in a later
 * batch.
 */
struct seen {
	const struct task_change *changes;
	size_t change_count;
	const int32_t *tids; /* distinct, without 0 */
	size_t tid_count;
	const struct seen_inode *inodes;
	size_t inode_count;
	/* Nonzero when every CPU's events before this CLOCK_BOOTTIME have now been reported. */
	uint64_t complete_until_ns;
	/*
	 * Nonzero in a lazy recording, and for samples. That time then holds only for the changes;
	 * tids and inodes, in this batch and later ones, may be those of events as old as this.
	 */
	uint64_t unread_from_ns;
};
