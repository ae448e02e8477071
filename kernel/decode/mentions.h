/* Gathers the threads, task changes and inodes that events mention, for `struct seen`. */
#pragma once

#include "kernel/decode/copy_step.h"
#include "kernel/decode/decoder.h"

#define MENTIONS_RECENT_INODES 128

enum mention_kind {
	MENTION_THREAD,
	MENTION_INODE,	 /* `other` is the device */
	MENTION_NEWTASK, /* `other` is clone_flags */
	MENTION_RENAME,
	MENTION_EXEC, /* `other` is the old pid */
	MENTION_FREE,
};

struct mention_rule {
	enum mention_kind kind;
	struct copy_step subject, other, text;
};

typedef ARRAY(struct mention_rule) mention_rules;

/* What to take from each record of this event, beyond common_pid. False: out of memory. */
bool mention_rules_compile(mention_rules *rules, const struct event_format *format,
			   const struct event_spec *spec, const struct decoder_options *options);

struct mentions {
	int32_t *slots; /* an open hash table of `tids`: a few cache lines, whatever pid_max is */
	unsigned shift;
	ARRAY(int32_t) tids;
	ARRAY(struct task_change) changes;
	ARRAY(struct seen_inode) inodes;
	uint32_t recent_inodes[MENTIONS_RECENT_INODES]; /* positions in `inodes` */
	uint64_t to_boot_ns;				/* added to the times of events */
	uint64_t dropped;
};

bool mentions_init(struct mentions *mentions); /* false: out of memory */
void mentions_clear(struct mentions *mentions);
void mentions_forget(struct mentions *mentions);

void mentions_add_new_tid(struct mentions *mentions, int32_t tid);

ALWAYS_INLINE size_t mentions_slot_of(const struct mentions *mentions, int32_t tid)
{
	return (uint32_t)tid * 0x9e3779b1U >> mentions->shift;
}

ALWAYS_INLINE void mentions_add_tid(struct mentions *mentions, int32_t tid)
{
	if (UNLIKELY(mentions->slots[mentions_slot_of(mentions, tid)] != tid))
		mentions_add_new_tid(mentions, tid);
}

void mentions_add_record(struct mentions *mentions, const mention_rules *rules, struct span record,
			 int32_t tid, uint64_t time_ns);
