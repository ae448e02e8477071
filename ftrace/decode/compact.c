#include "ftrace/decode/compact.h"

#include <stdlib.h>

/* Only the start of each is ever touched. The odd size keeps them in different cache sets. */
#define COLUMN_SIZE ((size_t)COMPACT_MAX_EVENTS * WIRE_MAX_VARINT + 320)
#define LENGTH_SIZE 3
#define FRAMES_SIZE ((size_t)(COLUMN_COUNT + 1) * (1 + LENGTH_SIZE))

static const uint8_t column_numbers[COLUMN_COUNT] = {
	[COLUMN_SWITCH_TIME] = FIELD_FtraceEventBundle_CompactSched_switch_timestamp,
	[COLUMN_SWITCH_STATE] = FIELD_FtraceEventBundle_CompactSched_switch_prev_state,
	[COLUMN_SWITCH_PID] = FIELD_FtraceEventBundle_CompactSched_switch_next_pid,
	[COLUMN_SWITCH_PRIO] = FIELD_FtraceEventBundle_CompactSched_switch_next_prio,
	[COLUMN_SWITCH_COMM] = FIELD_FtraceEventBundle_CompactSched_switch_next_comm_index,
	[COLUMN_WAKING_TIME] = FIELD_FtraceEventBundle_CompactSched_waking_timestamp,
	[COLUMN_WAKING_PID] = FIELD_FtraceEventBundle_CompactSched_waking_pid,
	[COLUMN_WAKING_CPU] = FIELD_FtraceEventBundle_CompactSched_waking_target_cpu,
	[COLUMN_WAKING_PRIO] = FIELD_FtraceEventBundle_CompactSched_waking_prio,
	[COLUMN_WAKING_COMM] = FIELD_FtraceEventBundle_CompactSched_waking_comm_index,
	[COLUMN_WAKING_FLAGS] = FIELD_FtraceEventBundle_CompactSched_waking_common_flags,
};

static struct span column_bytes(const struct compact *compact, size_t column)
{
	const uint8_t *start = compact->columns + column * COLUMN_SIZE;

	return span_of(start, (size_t)(compact->ends[column] - start));
}

static void start_afresh(struct compact *compact)
{
	for (size_t column = 0; column < COLUMN_COUNT; column++)
		compact->ends[column] = compact->columns + column * COLUMN_SIZE;
	compact->last_switch_ns = 0;
	compact->last_waking_ns = 0;
	compact->events_left = COMPACT_MAX_EVENTS;
	compact->comm_count = 0;
	if (++compact->era == 0) {
		memset(compact->recent, 0, sizeof(compact->recent));
		compact->era = 1;
	}
}

bool compact_init(struct compact *compact)
{
	compact->columns = malloc(COLUMN_COUNT * COLUMN_SIZE);
	if (compact->columns)
		start_afresh(compact);
	return compact->columns;
}

void compact_clear(struct compact *compact)
{
	free(compact->columns);
}

size_t compact_size(const struct compact *compact)
{
	if (!compact->columns)
		return 0;
	size_t size = FRAMES_SIZE + (size_t)compact->comm_count * (2 + COMM_SIZE);
	for (size_t column = 0; column < COLUMN_COUNT; column++)
		size += column_bytes(compact, column).size;
	return size;
}

uint8_t *compact_write(struct compact *compact, uint8_t *out)
{
	if (compact->comm_count == 0)
		return out;

	size_t length_size = wire_varint_size(compact_size(compact));
	uint8_t *body = wire_begin(out, FIELD_FtraceEventBundle_compact_sched, length_size);
	out = body;
	for (size_t i = 0; i < compact->comm_count; i++) {
		const char *comm = (const char *)&compact->comms[i];

		out = wire_put_bytes(out, FIELD_FtraceEventBundle_CompactSched_intern_table, comm,
				     strnlen(comm, COMM_SIZE));
	}
	for (size_t column = 0; column < COLUMN_COUNT; column++) {
		struct span bytes = column_bytes(compact, column);

		if (bytes.size)
			out = wire_put_bytes(out, column_numbers[column], bytes.data, bytes.size);
	}
	wire_end(body, out, length_size);
	start_afresh(compact);
	return out;
}

void compact_intern(struct compact *compact, struct recent_comm *recent, const uint8_t *comm)
{
	struct comm name = { 0 };
	uint32_t index = 0;

	memcpy(&name, comm, strnlen((const char *)comm, COMM_SIZE));
	while (index < compact->comm_count &&
	       (compact->comms[index].low != name.low || compact->comms[index].high != name.high))
		index++;
	if (index == compact->comm_count)
		compact->comms[compact->comm_count++] = name;
	if (compact->comm_count == COMPACT_MAX_COMMS)
		compact->events_left = 0;
	*recent = (struct recent_comm){ { load64(comm), load64(comm + 8) }, compact->era, index };
}
