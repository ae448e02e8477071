/* The columns of a CompactSched message, gathered while a bundle is open. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "protos/varint.h"

#define COMPACT_MAX_EVENTS 8192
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

/* The columns whose values nearly always take one byte. */
enum narrow_column {
	NARROW_COMM,
	NARROW_PRIO,
	NARROW_DETAIL,
	NARROW_FLAGS,
	NARROW_COLUMNS,
};

/* What both events say of a task, as the kernel lays it out. */
struct task_fields {
	char comm[COMM_SIZE];
	int32_t pid, prio;
};

/*
 * The first byte of each narrow column's varint. The columns share one cursor this way, and are
 * taken apart with vector instructions when the bundle is written.
 */
struct compact_row {
	uint8_t bytes[NARROW_COLUMNS];
};

/* Those fields, and what they become in the columns. */
struct recent_task {
	_Alignas(32) uint64_t raw[3]; /* with whatever follows the NUL of the name */
	struct {
		uint8_t pid[5], pid_size; /* a varint */
		uint8_t row_start[2];	  /* a prio of 0x80 stands for any that needs more bytes */
	} encoded;
};

struct comm {
	uint64_t low, high;
};

/* Where the next event of one kind goes. */
struct compact_cursor {
	uint8_t *time, *pid;
	struct compact_row *row;
	uint64_t last_ns;
};

struct compact {
	struct compact_cursor cursors[COMPACT_KINDS];
	uint8_t *overflow_ends[COMPACT_KINDS][NARROW_COLUMNS]; /* the bytes that rows leave out */
	unsigned events; /* at COMPACT_MAX_EVENTS, the bundle must end before the next one */
	unsigned comm_count;
	struct compact_columns *columns; /* for each kind */
	struct recent_task *tasks;
	uint64_t used_tasks[COMPACT_RECENT_TASKS / 64]; /* a bit for each slot */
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

/* `fields` is a struct task_fields, which may be unaligned. One load serves for pid and prio. */
ALWAYS_INLINE struct recent_task *compact_task_slot(struct recent_task *tasks,
						    const uint8_t *fields)
{
	return &tasks[load64(fields + COMM_SIZE) % COMPACT_RECENT_TASKS];
}

ALWAYS_INLINE bool compact_knows_task(const struct recent_task *task, const uint8_t *fields)
{
#ifdef __SSE2__
	__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)fields),
				      _mm_load_si128((const __m128i *)task->raw));
	bool has_name = _mm_movemask_epi8(same) == 0xffff;
#else
	bool has_name = task->raw[0] == load64(fields) && task->raw[1] == load64(fields + 8);
#endif
	return has_name && task->raw[2] == load64(fields + COMM_SIZE);
}

void compact_learn_task(struct compact *compact, struct recent_task *task, const uint8_t *fields);

ALWAYS_INLINE void compact_put_narrow(struct compact_row *row, uint8_t **overflow_ends,
				      enum narrow_column column, uint64_t value)
{
	row->bytes[column] = (uint8_t)value;
	if (LIKELY(value < 0x80))
		return;
	row->bytes[column] |= 0x80;
	overflow_ends[column] = wire_put_varint(overflow_ends[column], value >> 7);
}

/* A switch's `detail` is its prev_state, and a waking's its target CPU. The caller counts it. */
ALWAYS_INLINE void compact_add(struct compact *compact, enum compact_kind kind,
			       struct compact_cursor *cursor, uint64_t time,
			       const struct recent_task *task, uint64_t detail,
			       const uint8_t *flags)
{
	uint8_t **overflow_ends = compact->overflow_ends[kind];
	struct compact_row *row = cursor->row++;

	compact_put_narrow(row, overflow_ends, NARROW_DETAIL, detail);
	if (kind == COMPACT_WAKING)
		compact_put_narrow(row, overflow_ends, NARROW_FLAGS, *flags);

	uint16_t start = load16(task->encoded.row_start);
	memcpy(row, &start, sizeof(start));
	if (UNLIKELY(start >> 8 * NARROW_PRIO >= 0x80))
		compact_put_narrow(row, overflow_ends, NARROW_PRIO,
				   (uint64_t)((int64_t)task->raw[2] >> 32));
	memcpy(cursor->pid, &task->encoded, sizeof(task->encoded));
	cursor->pid += task->encoded.pid_size;
	cursor->time = put_short_varint(cursor->time, time - cursor->last_ns);
	cursor->last_ns = time;
}
