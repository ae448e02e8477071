/* The columns of a CompactSched message, gathered while a bundle is open. */
#pragma once

#include "ftrace/decode/bytes.h"

#define COMPACT_MAX_EVENTS 4096
#define COMPACT_MAX_COMMS 128 /* so that an index takes one byte */
#define COMPACT_RECENT_BITS 8
#define COMM_SIZE 16
/* The most that one event adds: four numbers, two more bytes and a new name. */
#define COMPACT_EVENT_ROOM (4 * WIRE_MAX_VARINT + 3 + 2 + COMM_SIZE)

enum column {
	COLUMN_SWITCH_TIME,
	COLUMN_SWITCH_STATE,
	COLUMN_SWITCH_PID,
	COLUMN_SWITCH_PRIO,
	COLUMN_SWITCH_COMM,
	COLUMN_WAKING_TIME,
	COLUMN_WAKING_PID,
	COLUMN_WAKING_CPU,
	COLUMN_WAKING_PRIO,
	COLUMN_WAKING_COMM,
	COLUMN_WAKING_FLAGS,
	COLUMN_COUNT,
};

struct comm {
	uint64_t low, high;
};

struct recent_comm {
	struct comm raw; /* with whatever follows its NUL */
	uint32_t era;	 /* it counts only in the era that set it */
	uint32_t index;
};

struct compact {
	uint8_t *ends[COLUMN_COUNT];
	uint64_t last_switch_ns, last_waking_ns;
	unsigned events_left; /* 0: the bundle must end before the next one */
	unsigned comm_count;
	uint32_t era;
	uint8_t *columns;
	struct comm comms[COMPACT_MAX_COMMS];
	struct recent_comm recent[1 << COMPACT_RECENT_BITS];
};

/* Until this, an all-zero struct is an empty one that takes no events. False: out of memory. */
bool compact_init(struct compact *compact);
void compact_clear(struct compact *compact);

/* No less than compact_write will write now, and than it adds for a first event. */
size_t compact_size(const struct compact *compact);
/* Writes the bundle's compact_sched field, if there are events, and starts afresh. */
uint8_t *compact_write(struct compact *compact, uint8_t *out);

void compact_intern(struct compact *compact, struct recent_comm *recent, const uint8_t *comm);

ALWAYS_INLINE void compact_add(struct compact *compact, enum column column, uint64_t value)
{
	compact->ends[column] = put_varint(compact->ends[column], value);
}

/* Comes last in an event, and counts it. */
ALWAYS_INLINE void compact_add_comm(struct compact *compact, enum column column,
				    const uint8_t *comm)
{
	uint64_t low = load64(comm);
	uint64_t high = load64(comm + 8);
	uint64_t hash = (low + high * 31) * UINT64_C(0x9e3779b97f4a7c15);
	struct recent_comm *recent = &compact->recent[hash >> (64 - COMPACT_RECENT_BITS)];

	compact->events_left--;
	if (UNLIKELY(recent->raw.low != low || recent->raw.high != high ||
		     recent->era != compact->era))
		compact_intern(compact, recent, comm);
	*compact->ends[column]++ = (uint8_t)recent->index;
}
