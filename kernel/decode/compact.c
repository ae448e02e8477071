#include "kernel/decode/compact.h"

#include <stdlib.h>

/* Only the start of each is ever touched. The odd size keeps them in different cache sets. */
#define COLUMN_SIZE ((size_t)COMPACT_MAX_EVENTS * WIRE_MAX_VARINT + 320)
#define LENGTH_SIZE 3
#define ALL_COLUMNS ((size_t)COMPACT_KINDS * COLUMN_COUNT)
#define FRAMES_SIZE (ALL_COLUMNS * (1 + LENGTH_SIZE))
#define NUMBER_OF(field) FIELD_FtraceEventBundle_CompactSched_##field

static const uint8_t column_numbers[ALL_COLUMNS] = {
	NUMBER_OF(switch_timestamp),
	NUMBER_OF(switch_prev_state),
	NUMBER_OF(switch_next_pid),
	NUMBER_OF(switch_next_prio),
	NUMBER_OF(switch_next_comm_index),
	0, /* switches have no flags */
	NUMBER_OF(waking_timestamp),
	NUMBER_OF(waking_target_cpu),
	NUMBER_OF(waking_pid),
	NUMBER_OF(waking_prio),
	NUMBER_OF(waking_comm_index),
	NUMBER_OF(waking_common_flags),
};

static struct span column_bytes(const struct compact *compact, size_t column)
{
	const uint8_t *start = compact->columns + column * COLUMN_SIZE;

	return span_of(start,
		       (size_t)(compact->kinds[column / COLUMN_COUNT].ends[column % COLUMN_COUNT] -
				start));
}

static void start_afresh(struct compact *compact)
{
	for (size_t column = 0; column < ALL_COLUMNS; column++)
		compact->kinds[column / COLUMN_COUNT].ends[column % COLUMN_COUNT] =
			compact->columns + column * COLUMN_SIZE;
	compact->kinds[COMPACT_SWITCH].last_ns = compact->kinds[COMPACT_WAKING].last_ns = 0;
	compact->events = 0;
	compact->comm_count = 0;
	memset(compact->comm_slots, 0, sizeof(compact->comm_slots));
	if (++compact->era == 0) {
		memset(compact->tasks, 0, COMPACT_RECENT_TASKS * sizeof(*compact->tasks));
		compact->era = 1;
	}
}

bool compact_init(struct compact *compact)
{
	compact->columns = malloc(ALL_COLUMNS * COLUMN_SIZE);
	if (!compact->columns)
		return false;
	start_afresh(compact);
	compact->tasks = calloc(COMPACT_RECENT_TASKS, sizeof(*compact->tasks));
	return compact->tasks;
}

void compact_clear(struct compact *compact)
{
	free(compact->columns);
	free(compact->tasks);
}

size_t compact_size(const struct compact *compact)
{
	if (!compact->columns)
		return 0;
	size_t size = FRAMES_SIZE + (size_t)compact->comm_count * (2 + COMM_SIZE);
	for (size_t column = 0; column < ALL_COLUMNS; column++)
		size += column_bytes(compact, column).size;
	return size;
}

/* A name's index takes one byte, so that column counts the events. */
size_t compact_count(const struct compact *compact)
{
	if (!compact->columns)
		return 0;
	return column_bytes(compact, COLUMN_COMM).size +
	       column_bytes(compact, COLUMN_COUNT + COLUMN_COMM).size;
}

uint8_t *compact_write(struct compact *compact, uint8_t *out)
{
	if (!compact->columns || compact->comm_count == 0)
		return out;

	size_t length_size = wire_varint_size(compact_size(compact));
	uint8_t *body = wire_begin(out, FIELD_FtraceEventBundle_compact_sched, length_size);
	out = body;
	for (size_t i = 0; i < compact->comm_count; i++) {
		const char *comm = (const char *)&compact->comms[i];

		out = wire_put_bytes(out, FIELD_FtraceEventBundle_CompactSched_intern_table, comm,
				     strnlen(comm, COMM_SIZE));
	}
	for (size_t column = 0; column < ALL_COLUMNS; column++) {
		struct span bytes = column_bytes(compact, column);

		if (bytes.size)
			out = wire_put_bytes(out, column_numbers[column], bytes.data, bytes.size);
	}
	wire_end(body, out, length_size);
	start_afresh(compact);
	return out;
}

static uint8_t intern(struct compact *compact, const char *comm)
{
	struct comm name = { 0 };

	memcpy(&name, comm, strnlen(comm, COMM_SIZE));
	size_t at = (size_t)((name.low + name.high * 31) * GOLDEN_RATIO >> 56);
	for (;; at++) {
		uint8_t *slot = &compact->comm_slots[at % COMPACT_COMM_SLOTS];

		if (*slot == 0) {
			compact->comms[compact->comm_count] = name;
			*slot = (uint8_t)++compact->comm_count;
		}
		if (memcmp(&compact->comms[*slot - 1], &name, sizeof(name)) == 0)
			return *slot - 1;
	}
}

static void make_ready(struct ready_varint *varint, int64_t value)
{
	varint->size = (uint8_t)(put_varint(varint->bytes, (uint64_t)value) - varint->bytes);
}

void compact_learn_task(struct compact *compact, struct recent_task *task, const uint8_t *fields)
{
	struct task_fields parts;

	memcpy(&parts, fields, sizeof(parts));
	memcpy(task->raw, fields, sizeof(task->raw));
	task->era = compact->era;
	task->comm_index = intern(compact, parts.comm);
	make_ready(&task->pid, parts.pid);
	make_ready(&task->prio, parts.prio);
	if (compact->comm_count == COMPACT_MAX_COMMS)
		compact->events = COMPACT_MAX_EVENTS;
}
