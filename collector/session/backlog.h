/* What a stream's buffers hold that no file has taken yet, and which of it must go now. */
#pragma once

#include "collector/config/plan.h"
#include "trace/writer.h"

struct backlog {
	struct writer *writer;
	uint64_t due[PLAN_MOST_BUFFERS]; /* bytes of each buffer that must go, full block or not */
};

void backlog_make_all_due(struct backlog *backlog);
bool backlog_is_due(const struct backlog *backlog, size_t buffer);
bool backlog_is_caught_up(const struct backlog *backlog);
/* A roomy buffer gathers a few blocks, which cost less to write in one go than one by one. */
size_t backlog_gathering_size(const struct buffer *buffer);
bool backlog_is_worth_writing(const struct backlog *backlog);
/* The buffer whose oldest block has waited longest, of those that are full or due; or -1. */
int backlog_next_buffer(const struct backlog *backlog);

/* When its oldest block was begun, or now. */
uint64_t backlog_since(const struct backlog *backlog);
/* Empties the buffers, and returns the number of their events. */
uint64_t backlog_discard(struct backlog *backlog);
