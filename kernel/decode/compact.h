/* The columns of a CompactSched message, gathered while a bundle is open. */
#pragma once

#include "protos/varint.h"

#define COMPACT_MAX_EVENTS 4096
#define COMPACT_MAX_COMMS 128 /* so that an index takes one byte */
#define COMPACT_COMM_SLOTS 256
#define COMPACT_RECENT_TASKS 512
#define COMM_SIZE 16
/* The most that one event adds: four numbers, two more bytes and a new name. */
#define COMPACT_EVENT_ROOM (4 * WIRE_MAX_VARINT + 3 + 2 + COMM_SIZE)

enum compact_kind {
	COMPACT_SWITCH,
	COMPACT_WAKING,
	COMPACT_KINDS
};

enum compact_column {
	COLUMN_TIME,
	COLUMN_DETAIL,
	COLUMN_PID,
	COLUMN_PRIO,
	COLUMN_COMM,
	COLUMN_FLAGS,
	COLUMN_COUNT,
};

/* What both events say of a task, as the kernel lays it out. */
struct task_fields {
	char comm[COMM_SIZE];
	int32_t pid, prio;
};

/* Encoded once, and then copied whole. */
struct ready_varint {
	uint8_t bytes[15];
	uint8_t size;
};

ALWAYS_INLINE uint8_t *put_ready_varint(uint8_t *out, const struct ready_varint *varint)
{
	size_t size = varint->size;

	memcpy(out, varint, sizeof(*varint));
	return out + size;
}

/* Those fields, ready to be copied into the columns. */
struct recent_task {
	uint64_t raw[3]; /* with whatever follows the NUL of the name */
	uint32_t era;	 /* it counts only in the era that set it */
	uint32_t comm_index;
	struct ready_varint pid, prio;
};

struct comm {
	uint64_t low, high;
};

/* The columns of one kind of event. */
struct compact_columns {
	uint8_t *ends[COLUMN_COUNT];
	uint64_t last_ns;
};

struct compact {
	struct compact_columns kinds[COMPACT_KINDS];
	unsigned events; /* at COMPACT_MAX_EVENTS, the bundle must end before the next one */
	unsigned comm_count;
	uint32_t era; /* a bundle's */
	uint8_t *columns;
	struct recent_task *tasks;
	struct comm comms[COMPACT_MAX_COMMS];
	uint8_t comm_slots[COMPACT_COMM_SLOTS]; /* an open hash table of their indexes plus one */
};

/* Until this, an all-zero struct is an empty one that takes no events. False: out of memory. */
bool compact_init(struct compact *compact);
void compact_clear(struct compact *compact);

/* No less than compact_write will write now, and than it adds for a first event. */
size_t compact_size(const struct compact *compact);
size_t compact_count(const struct compact *compact);
/* Writes the bundle's compact_sched field, if there are events, and starts afresh. */
uint8_t *compact_write(struct compact *compact, uint8_t *out);

/* `fields` is a struct task_fields, which may be unaligned. */
ALWAYS_INLINE struct recent_task *compact_task_slot(const struct compact *compact,
						    const uint8_t *fields)
{
	return &compact->tasks[load32(fields + COMM_SIZE) % COMPACT_RECENT_TASKS];
}

ALWAYS_INLINE bool compact_knows_task(const struct compact *compact, const struct recent_task *task,
				      const uint8_t *fields)
{
	return task->era == compact->era && task->raw[0] == load64(fields) &&
	       task->raw[1] == load64(fields + 8) && task->raw[2] == load64(fields + 16);
}

void compact_learn_task(struct compact *compact, struct recent_task *task, const uint8_t *fields);

/* A switch's `detail` is its prev_state, and a waking's its target CPU. The caller counts it. */
ALWAYS_INLINE void compact_add(struct compact_columns *columns, enum compact_kind kind,
			       uint64_t time, const struct recent_task *task, uint64_t detail,
			       uint8_t flags)
{
	uint8_t **ends = columns->ends;

	ends[COLUMN_TIME] = put_short_varint(ends[COLUMN_TIME], time - columns->last_ns);
	columns->last_ns = time;
	ends[COLUMN_DETAIL] = put_small_varint(ends[COLUMN_DETAIL], detail);
	ends[COLUMN_PID] = put_ready_varint(ends[COLUMN_PID], &task->pid);
	ends[COLUMN_PRIO] = put_ready_varint(ends[COLUMN_PRIO], &task->prio);
	*ends[COLUMN_COMM]++ = (uint8_t)task->comm_index;
	if (kind == COMPACT_WAKING)
		ends[COLUMN_FLAGS] = put_small_varint(ends[COLUMN_FLAGS], flags);
}
