#include "report/explain/own_time.h"

#include <stdlib.h>

#include "base/cleanup.h"

/* Causes with less than this part of their kind's time share a row. */
#define SMALL_ROW_DIVISOR 10

struct gathering {
	struct piece_sink sink;
	struct trace_history *history;
	struct own_time *time;
	struct map parts;
	struct time_part *latest[CAUSE_KINDS];
};

static void take_piece(struct piece_sink *sink, const struct time_piece *piece)
{
	struct gathering *gathering = CONTAINER_OF(sink, struct gathering, sink);
	struct time_part_key key = { piece->by, piece->via, piece->detail, piece->path,
				     piece->kind };
	struct time_part *part = gathering->latest[piece->kind];
	int64_t ns = piece->end - piece->start;

	if (!part || memcmp(&part->key, &key, sizeof(key)) != 0) {
		if (map_count(&gathering->parts) >= LIMIT_FILES &&
		    !map_find(&gathering->parts, &key, sizeof(key)))
			key = (struct time_part_key){ .kind = piece->kind };
		part = gathering->latest[piece->kind] =
			map_put(&gathering->parts, &key, sizeof(key), NULL);
	}
	if (!part) {
		diagnostics_check_memory(gathering->history->diagnostics, false);
		return;
	}
	gathering->time->by_kind[piece->kind] += ns;
	part->key = key;
	part->ns += ns;
	part->count++;
	if (ns > part->longest.last - part->longest.first)
		part->longest = (struct period){ piece->start, piece->end };
}

/* What the parts of one row agree in. */
struct row_key {
	const struct name *by;
	const char *detail;
	const struct name *path;
	uint64_t kind;
};

struct ranked_part {
	const struct time_part *part;
	int64_t *total; /* of its row */
	size_t row, order;
};

static struct row_key row_key_of(struct trace_history *history, const struct time_part *part)
{
	struct name_pool *names = &history->replay->reader->names;
	const struct thread_history *by = part->key.by;
	struct row_key key = { .path = part->key.path, .kind = part->key.kind };

	/* One read or sync is several waits, which interrupts and helper threads end in turn. */
	if (key.kind == CAUSE_DISK || key.kind == CAUSE_PAGE_FAULT || key.kind == CAUSE_MEMORY)
		return key;
	if (key.kind == CAUSE_OTHER || key.kind == CAUSE_UNKNOWN)
		key.detail = part->key.detail;
	if (by)
		key.by = history_name_at(history, by, part->longest.last)
				 ?: name_format(names, "%d", by->thread->tid);
	return key;
}

static int compare_parts(const void *left, const void *right)
{
	const struct ranked_part *a = left;
	const struct ranked_part *b = right;

	if (*a->total != *b->total)
		return *a->total > *b->total ? -1 : 1;
	if (a->row != b->row)
		return a->row < b->row ? -1 : 1;
	if (a->part->ns != b->part->ns)
		return a->part->ns > b->part->ns ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* A row names a thread only if threads of that name account for most of it. */
static void choose_culprit(struct trace_history *history, struct time_row *row, bool is_one_name)
{
	const struct time_part *largest = NULL;
	uint64_t visit = ++history->visits;

	for (size_t i = 0; i < row->part_count; i++) {
		const struct time_part *part = &row->parts[i];

		if (!part->key.by)
			continue;
		largest = largest ?: part;
		row->by_ns += part->key.by == largest->key.by ? part->ns : 0;
		row->thread_count += part->key.by->visit != visit;
		part->key.by->visit = visit;
	}
	if (largest && (is_one_name || row->by_ns > row->ns / 2))
		row->by = largest->key.by;
	if (!is_one_name || !row->by)
		row->thread_count = row->by != NULL;
	if (!row->by)
		row->by_ns = 0;
}

static void describe_row(struct trace_history *history, struct time_row *row)
{
	struct row_key first = row_key_of(history, row->parts);
	bool is_one_name = first.by;
	int64_t detail_ns = 0;

	row->kind = first.kind;
	row->path = first.path;
	for (size_t i = 0; i < row->part_count; i++) {
		const struct time_part *part = &row->parts[i];

		row->ns += part->ns;
		row->count += part->count;
		detail_ns += part->key.detail == row->parts->key.detail ? part->ns : 0;
		is_one_name = is_one_name && row_key_of(history, part).by == first.by;
		if (part->key.path != row->path)
			row->path = NULL;
	}
	if (detail_ns > row->ns / 2)
		row->detail = row->parts->key.detail;
	choose_culprit(history, row, is_one_name);
}

struct row_total {
	int64_t ns;
	size_t number;
};

/* Gives each part its row. `rests` has one for each kind. */
static bool rank_parts(struct gathering *gathering, struct ranked_part *ranks, struct map *totals,
		       int64_t *rests)
{
	size_t count = 0;

	MAP_FOR_EACH(struct time_part, part, &gathering->parts) {
		struct row_key key = row_key_of(gathering->history, part);
		bool is_new;
		struct row_total *total = map_put(totals, &key, sizeof(key), &is_new);

		if (!total)
			return false;
		if (is_new)
			total->number = CAUSE_KINDS + count;
		total->ns += part->ns;
		ranks[count] = (struct ranked_part){ part, &total->ns, total->number, count };
		count++;
	}
	for (struct ranked_part *rank = ranks; rank < ranks + count; rank++) {
		size_t kind = rank->part->key.kind;

		if (*rank->total >= gathering->time->by_kind[kind] / SMALL_ROW_DIVISOR)
			continue;
		rests[kind] += rank->part->ns;
		rank->total = &rests[kind];
		rank->row = kind;
	}
	qsort(ranks, count, sizeof(*ranks), compare_parts);
	return true;
}

static bool make_rows(struct gathering *gathering, struct map *totals)
{
	struct own_time *time = gathering->time;
	size_t count = map_count(&gathering->parts);
	AUTO_FREE struct ranked_part *ranks = calloc(count + 1, sizeof(*ranks));
	int64_t rests[CAUSE_KINDS] = { 0 };

	time->parts = calloc(count + 1, sizeof(*time->parts));
	if (!ranks || !time->parts || !rank_parts(gathering, ranks, totals, rests))
		return false;
	for (size_t i = 0; i < count; i++) {
		time->parts[i] = *ranks[i].part;
		if ((!i || ranks[i].row != ranks[i - 1].row) &&
		    !ARRAY_PUSH(&time->rows, (struct time_row){ .parts = &time->parts[i] }))
			return false;
		time->rows.items[time->rows.count - 1].part_count++;
	}
	for (size_t i = 0; i < time->rows.count; i++)
		describe_row(gathering->history, &time->rows.items[i]);
	return true;
}

void own_time_init(struct own_time *time, struct trace_history *history,
		   struct thread_history *thread, struct period period)
{
	struct gathering gathering = { { take_piece }, history, time, MAP_OF(struct time_part) };
	struct map totals = MAP_OF(struct row_total);

	*time = (struct own_time){ 0 };
	for (int64_t end = period.last; end > period.first;) {
		struct stretch stretch = stretch_before(history, thread, period.first, end);

		stretch_divide(history, &stretch, &gathering.sink);
		end = stretch.start;
	}
	if (!diagnostics_check_memory(history->diagnostics, make_rows(&gathering, &totals)))
		time->rows.count = 0;
	map_clear(&totals, NULL);
	map_clear(&gathering.parts, NULL);
}

void own_time_clear(struct own_time *time)
{
	free(time->parts);
	free(time->rows.items);
}
