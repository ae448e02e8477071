/* The kinds that time is divided into, and how kernel stacks tell the kind of a wait. */
#pragma once

#include "report/read/names.h"

enum cause_kind {
	CAUSE_RUNNING,
	CAUSE_CPU_WAIT,
	CAUSE_THROTTLED,
	CAUSE_INTERRUPT,
	CAUSE_LOCK,
	CAUSE_PIPE,
	CAUSE_NETWORK,
	CAUSE_CHILD,
	CAUSE_TIMER,
	CAUSE_DISK,
	CAUSE_PAGE_FAULT,
	CAUSE_MEMORY,
	CAUSE_OTHER,
	CAUSE_UNKNOWN,
	CAUSE_KINDS
};

/* As JSON spells it. */
const char *cause_name(enum cause_kind kind);

/* What a thread was doing when it blocked. */
enum blocked_in {
	BLOCKED_UNSEEN, /* there is no stack */
	BLOCKED_KERNEL_LOCK,
	BLOCKED_FILE_LOCK,
	BLOCKED_FUTEX,
	BLOCKED_MEMORY,
	BLOCKED_PAGE_FAULT,
	BLOCKED_DISK,
	BLOCKED_PIPE,
	BLOCKED_SOCKET,
	BLOCKED_CHILD,
	BLOCKED_SLEEP,
	BLOCKED_POLL, /* for any of several things: only what ends the wait tells which */
	BLOCKED_OTHER,
};

/* The events that name the file of a wait. */
enum file_use {
	FILE_UNUSED,
	FILE_CACHED, /* it is being read into the page cache */
	FILE_DIRECT,
	FILE_SYNCED,
	FILE_LOCKED,
	FILE_USES
};

/* What ended a wait. */
enum woken_by {
	WOKEN_UNSEEN,
	WOKEN_TIMER,
	WOKEN_DISK,
	WOKEN_SOCKET,
	WOKEN_PIPE,
	WOKEN_CHILD, /* by the signal for a child's end */
	WOKEN_FUTEX,
	WOKEN_OTHER,
};

/* Read from the stack of a thread that blocks. */
struct blocked_stack {
	enum blocked_in blocked_in;
	enum file_use file_use;
	bool is_cache_miss;	     /* it waits for pages that it has just asked for */
	const struct name *function; /* the innermost that says what for; may be NULL */
};

/* Read from the stack of a waking. */
struct waking_stack {
	enum woken_by woken_by;
	bool is_local_packet; /* from the loopback device or a veth */
	bool is_in_sender;    /* in a softirq that runs inside the call that sent the packet */
	bool is_exiting;
};

/* Both take function names joined by ';', innermost first. */
struct blocked_stack blocked_stack_read(struct name_pool *names, struct span text);
struct waking_stack waking_stack_read(struct span text);
enum cause_kind cause_of_wait(enum blocked_in blocked_in, enum woken_by woken_by);
