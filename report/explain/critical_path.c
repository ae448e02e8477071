#include "report/explain/critical_path.h"

#include <stdlib.h>

#define FOLDS 500 /* in the period */
#define PIECES_IN_FOLD 8

struct path_builder {
	struct piece_sink sink;
	struct trace_history *history;
	struct critical_path *path;
	struct path_piece open; /* grows while pieces of its thread and kind follow */
	int64_t fold_ns;
	bool is_folding;
	/* The totals that have time in the current fold, which ends at `fold_end`. */
	ARRAY(uint32_t) unfolded;
	int64_t fold_end;
};

/* NULL: out of memory. */
static struct path_total *total_of(struct path_builder *builder, struct thread_history *thread,
				   enum cause_kind kind)
{
	struct critical_path *path = builder->path;

	for (uint32_t at = thread->first_total; at; at = path->totals.items[at - 1].next)
		if (path->totals.items[at - 1].kind == kind)
			return &path->totals.items[at - 1];
	if (!diagnostics_check_memory(
		    builder->history->diagnostics,
		    ARRAY_PUSH(&path->totals,
			       (struct path_total){ thread, .next = thread->first_total,
						    .kind = kind })))
		return NULL;
	thread->first_total = (uint32_t)path->totals.count;
	return &path->totals.items[path->totals.count - 1];
}

static void add_piece(struct path_builder *builder, struct path_piece piece)
{
	diagnostics_check_memory(builder->history->diagnostics,
				 ARRAY_PUSH(&builder->path->pieces, piece));
}

/* Removes the largest from the current fold. */
static struct path_total *take_largest(struct path_builder *builder)
{
	struct path_total *totals = builder->path->totals.items;
	uint32_t *indexes = builder->unfolded.items;
	size_t largest = 0;

	for (size_t i = 1; i < builder->unfolded.count; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an index implies a total. */
		if (totals[indexes[i]].unfolded_ns > totals[indexes[largest]].unfolded_ns)
			largest = i;

	struct path_total *total = &totals[indexes[largest]];
	indexes[largest] = indexes[--builder->unfolded.count];
	return total;
}

/* The last piece of a crowded fold stands for all that are left. */
static void close_fold(struct path_builder *builder)
{
	int64_t end = builder->fold_end;

	for (int count = 1; builder->unfolded.count; count++) {
		struct path_total *total = take_largest(builder);
		struct path_piece piece = { total->thread, 0, total->unfolded_ns,
					    total->kind,   1, true };

		total->unfolded_ns = 0;
		for (; count == PIECES_IN_FOLD && builder->unfolded.count;
		     builder->unfolded.count--) {
			total = &builder->path->totals.items
					 [builder->unfolded.items[builder->unfolded.count - 1]];
			piece.ns += total->unfolded_ns;
			piece.thread_count += total->thread != piece.thread;
			total->unfolded_ns = 0;
		}
		piece.start = end -= piece.ns;
		add_piece(builder, piece);
	}
}

static void fold(struct path_builder *builder, struct path_piece piece)
{
	struct path_total *total = total_of(builder, piece.thread, piece.kind);

	if (!total || piece.ns >= builder->fold_ns) {
		close_fold(builder);
		add_piece(builder, piece);
		return;
	}
	if (!builder->unfolded.count)
		builder->fold_end = piece.start + piece.ns;
	if (!total->unfolded_ns)
		diagnostics_check_memory(
			builder->history->diagnostics,
			ARRAY_PUSH(&builder->unfolded,
				   (uint32_t)(total - builder->path->totals.items)));
	total->unfolded_ns += piece.ns;
	if (builder->fold_end - piece.start >= builder->fold_ns)
		close_fold(builder);
}

static void start_folding(struct path_builder *builder)
{
	struct path_piece *exact = builder->path->pieces.items;
	size_t count = builder->path->pieces.count;

	builder->is_folding = true;
	memset(&builder->path->pieces, 0, sizeof(builder->path->pieces));
	for (size_t i = 0; i < count; i++)
		fold(builder, exact[i]);
	free(exact);
}

static void close_piece(struct path_builder *builder)
{
	if (!builder->open.ns)
		return;
	if (!builder->is_folding && builder->path->pieces.count == MOST_EXACT_PIECES)
		start_folding(builder);
	if (builder->is_folding)
		fold(builder, builder->open);
	else
		add_piece(builder, builder->open);
}

static void take_piece(struct piece_sink *sink, const struct time_piece *piece)
{
	struct path_builder *builder = CONTAINER_OF(sink, struct path_builder, sink);
	struct path_total *total = total_of(builder, piece->thread, piece->kind);
	int64_t ns = piece->end - piece->start;

	if (!total)
		return;
	if (!total->ns)
		total->last = piece->end;
	total->first = piece->start;
	total->ns += ns;
	if (ns > total->longest) {
		total->longest = ns;
		total->path = piece->path;
	}
	builder->path->by_kind[piece->kind] += ns;
	if (piece->thread != builder->open.thread || piece->kind != builder->open.kind) {
		close_piece(builder);
		builder->open = (struct path_piece){ piece->thread, 0, 0, piece->kind, 1 };
	}
	builder->open.start = piece->start;
	builder->open.ns += ns;
}

void critical_path_init(struct critical_path *path, struct trace_history *history,
			struct thread_history *thread, struct period period)
{
	struct path_builder builder = {
		{ take_piece }, history, path, .fold_ns = (period.last - period.first) / FOLDS
	};

	*path = (struct critical_path){ 0 };
	walk_critical_path(history, thread, period, &builder.sink);
	close_piece(&builder);
	close_fold(&builder);
	free(builder.unfolded.items);
	for (size_t i = 0; i < path->totals.count; i++)
		path->totals.items[i].thread->first_total = 0;
}

void critical_path_clear(struct critical_path *path)
{
	free(path->pieces.items);
	free(path->totals.items);
}
