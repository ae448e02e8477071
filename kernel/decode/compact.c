#include "kernel/decode/compact.h"

#include <stdlib.h>

/* Only the start of each is ever touched. The odd size keeps them in different cache sets. */
#define COLUMN_SIZE ((size_t)COMPACT_MAX_EVENTS * WIRE_MAX_VARINT + 320)
#define ROWS_AT_ONCE 16
#define LENGTH_SIZE 3
#define FRAMES_SIZE ((size_t)COMPACT_KINDS * (2 + NARROW_COLUMNS) * (1 + LENGTH_SIZE))
#define NUMBER_OF(field) FIELD_FtraceEventBundle_CompactSched_##field

_Static_assert(ROWS_AT_ONCE <= VARINT_OVERRUN, "a narrow column is written past its end");

struct compact_columns {
	uint8_t times[COLUMN_SIZE], pids[COLUMN_SIZE];
	struct compact_row rows[COMPACT_MAX_EVENTS + ROWS_AT_ONCE];
	uint8_t overflows[NARROW_COLUMNS][COLUMN_SIZE];
};

static const struct field_numbers {
	uint8_t time, detail, pid, prio, comm, flags;
} field_numbers[COMPACT_KINDS] = {
	{ NUMBER_OF(switch_timestamp), NUMBER_OF(switch_prev_state), NUMBER_OF(switch_next_pid),
	  NUMBER_OF(switch_next_prio), NUMBER_OF(switch_next_comm_index) },
	{ NUMBER_OF(waking_timestamp), NUMBER_OF(waking_target_cpu), NUMBER_OF(waking_pid),
	  NUMBER_OF(waking_prio), NUMBER_OF(waking_comm_index), NUMBER_OF(waking_common_flags) },
};

static size_t count_of(const struct compact *compact, enum compact_kind kind)
{
	return (size_t)(compact->cursors[kind].row - compact->columns[kind].rows);
}

static size_t overflow_size(const struct compact *compact, enum compact_kind kind,
			    enum narrow_column column)
{
	return (size_t)(compact->overflow_ends[kind][column] -
			compact->columns[kind].overflows[column]);
}

/* An empty slot holds a pid that belongs in another, so that no record can match it. */
static void forget_tasks(struct compact *compact)
{
	for (size_t word = 0; word < ARRAY_SIZE(compact->used_tasks); word++) {
		for (uint64_t *bits = &compact->used_tasks[word]; *bits; *bits &= *bits - 1) {
			size_t slot = 64 * word + (size_t)__builtin_ctzll(*bits);

			compact->tasks[slot] = (struct recent_task){ .raw[2] = slot + 1 };
		}
	}
}

static void start_afresh(struct compact *compact)
{
	for (size_t kind = 0; kind < COMPACT_KINDS; kind++) {
		struct compact_columns *columns = &compact->columns[kind];

		compact->cursors[kind] =
			(struct compact_cursor){ columns->times, columns->pids, columns->rows };
		for (size_t column = 0; column < NARROW_COLUMNS; column++)
			compact->overflow_ends[kind][column] = columns->overflows[column];
	}
	compact->events = 0;
	compact->comm_count = 0;
	memset(compact->comm_slots, 0, sizeof(compact->comm_slots));
	forget_tasks(compact);
}

bool compact_init(struct compact *compact)
{
	compact->columns = malloc(COMPACT_KINDS * sizeof(*compact->columns));
	compact->tasks = aligned_alloc(_Alignof(struct recent_task),
				       COMPACT_RECENT_TASKS * sizeof(*compact->tasks));
	if (!compact->columns || !compact->tasks) {
		compact_clear(compact);
		return false;
	}
	memset(compact->used_tasks, 0xff, sizeof(compact->used_tasks));
	start_afresh(compact);
	return true;
}

void compact_clear(struct compact *compact)
{
	free(compact->columns);
	free(compact->tasks);
	*compact = (struct compact){ 0 };
}

size_t compact_size(const struct compact *compact)
{
	if (!compact->columns)
		return 0;
	size_t size = FRAMES_SIZE + (size_t)compact->comm_count * (2 + COMM_SIZE);
	for (enum compact_kind kind = 0; kind < COMPACT_KINDS; kind++) {
		const struct compact_cursor *cursor = &compact->cursors[kind];

		size += (size_t)(cursor->time - compact->columns[kind].times) +
			(size_t)(cursor->pid - compact->columns[kind].pids);
		for (enum narrow_column column = 0;
		     column < (kind == COMPACT_WAKING ? NARROW_COLUMNS : NARROW_FLAGS); column++)
			size += count_of(compact, kind) + overflow_size(compact, kind, column);
	}
	return size;
}

size_t compact_count(const struct compact *compact)
{
	return compact->columns
		       ? count_of(compact, COMPACT_SWITCH) + count_of(compact, COMPACT_WAKING)
		       : 0;
}

/* With a fixed count, the compiler makes vector instructions of it. */
static void take_bytes(uint8_t *restrict out, const struct compact_row *restrict rows,
		       enum narrow_column column)
{
	for (size_t i = 0; i < ROWS_AT_ONCE; i++)
		out[i] = (uint8_t)(load32(rows[i].bytes) >> 8 * column);
}

static uint8_t *put_narrow(uint8_t *out, unsigned number, const struct compact *compact,
			   enum compact_kind kind, enum narrow_column column)
{
	const struct compact_row *rows = compact->columns[kind].rows;
	const uint8_t *overflow = compact->columns[kind].overflows[column];
	const uint8_t *overflow_end = compact->overflow_ends[kind][column];
	size_t count = count_of(compact, kind);
	size_t size = count + overflow_size(compact, kind, column);

	out = wire_put_varint(wire_put_varint(out, WIRE_TAG(number, WIRE_BYTES)), size);

	uint8_t *end = out + size;
	for (; overflow < overflow_end; rows++)
		for (*out = rows->bytes[column]; *out++ & 0x80;)
			*out = *overflow++;
	for (; out < end; out += ROWS_AT_ONCE, rows += ROWS_AT_ONCE)
		take_bytes(out, rows, column);
	return end;
}

static uint8_t *put_kind(uint8_t *out, const struct compact *compact, enum compact_kind kind)
{
	const struct field_numbers *numbers = &field_numbers[kind];
	const struct compact_columns *columns = &compact->columns[kind];
	const struct compact_cursor *cursor = &compact->cursors[kind];

	out = wire_put_bytes(out, numbers->time, columns->times,
			     (size_t)(cursor->time - columns->times));
	out = put_narrow(out, numbers->detail, compact, kind, NARROW_DETAIL);
	out = wire_put_bytes(out, numbers->pid, columns->pids,
			     (size_t)(cursor->pid - columns->pids));
	out = put_narrow(out, numbers->prio, compact, kind, NARROW_PRIO);
	out = put_narrow(out, numbers->comm, compact, kind, NARROW_COMM);
	return numbers->flags ? put_narrow(out, numbers->flags, compact, kind, NARROW_FLAGS) : out;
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
	for (enum compact_kind kind = 0; kind < COMPACT_KINDS; kind++)
		if (count_of(compact, kind))
			out = put_kind(out, compact, kind);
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

void compact_learn_task(struct compact *compact, struct recent_task *task, const uint8_t *fields)
{
	size_t slot = (size_t)(task - compact->tasks);
	struct task_fields parts;

	compact->used_tasks[slot / 64] |= UINT64_C(1) << slot % 64;
	memcpy(&parts, fields, sizeof(parts));
	memcpy(task->raw, fields, sizeof(task->raw));
	task->encoded.pid_size = (uint8_t)(wire_put_varint(task->encoded.pid, (uint32_t)parts.pid) -
					   task->encoded.pid);
	task->encoded.row_start[NARROW_COMM] = intern(compact, parts.comm);
	task->encoded.row_start[NARROW_PRIO] = (uint8_t)MIN((uint32_t)parts.prio, 0x80);
	if (compact->comm_count == COMPACT_MAX_COMMS)
		compact->events = COMPACT_MAX_EVENTS;
}
