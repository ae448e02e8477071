#include "report/replay/nesting.h"

#include <stdlib.h>

enum stack_kind {
	OF_MARKERS,
	OF_TRACK_EVENTS,
	OF_UNNESTED_MARKERS
};

struct stack_key {
	uint64_t kind, owner, id_scope, id;
};

struct stack {
	ARRAY(struct slice) open;
	size_t too_deep; /* beginnings that were left out, whose ends must be too */
};

void nesting_init(struct nesting *nesting, struct diagnostics *diagnostics)
{
	*nesting = (struct nesting){ diagnostics, MAP_OF(struct stack) };
}

static void release_stack(void *value)
{
	free(((struct stack *)value)->open.items);
}

void nesting_clear(struct nesting *nesting)
{
	map_clear(&nesting->stacks, release_stack);
}

static const void *owner_of(const struct step *step)
{
	const struct track *track = step->mark.track;

	if (step->mark.scope != SCOPE_TRACK)
		return step->mark.scope == SCOPE_PROCESS_ID ? step->process : NULL;
	if (!track || (track->tid && !track->is_separate && step->thread))
		return step->thread;
	return track;
}

static struct stack_key key_of(const struct step *step)
{
	const struct mark *mark = &step->mark;
	enum stack_kind kind = mark->ignores_repeats ? OF_UNNESTED_MARKERS : OF_MARKERS;

	return (struct stack_key){ mark->track ? OF_TRACK_EVENTS : kind, (uintptr_t)owner_of(step),
				   (uintptr_t)mark->id_scope, mark->id };
}

static struct slice slice_of(const struct step *step)
{
	const struct mark *mark = &step->mark;

	return (struct slice){ .name = mark->name,
			       .category = mark->category,
			       .thread = step->thread,
			       .start = step->event->time,
			       .thread_time = mark->thread_time,
			       .instructions = mark->instructions,
			       .has_thread_time = mark->has_thread_time,
			       .has_instructions = mark->has_instructions,
			       .is_hidden = mark->is_hidden };
}

static void begin(struct nesting *nesting, const struct step *step)
{
	struct stack_key key = key_of(step);
	struct stack *stack = diagnostics_put(nesting->diagnostics, &nesting->stacks, KEY_OF(key),
					      LIMIT_OPEN_SLICES, "open slices");

	if (!stack || (step->mark.ignores_repeats && stack->open.count))
		return;
	if (!diagnostics_has_room(nesting->diagnostics, stack->open.count, LIMIT_SLICE_DEPTH,
				  "slices inside one another") ||
	    !diagnostics_has_room(nesting->diagnostics, nesting->open_count, LIMIT_OPEN_SLICES,
				  "open slices"))
		stack->too_deep++;
	else if (diagnostics_check_memory(nesting->diagnostics,
					  ARRAY_PUSH(&stack->open, slice_of(step))))
		nesting->open_count++;
}

/* An end that has a name or a category closes the innermost slice that shares it. */
static bool matches(const struct slice *slice, const struct mark *end)
{
	return slice->is_hidden || ((!end->name || !slice->name || end->name == slice->name) &&
				    (!end->category || end->category == slice->category));
}

static void close_slice(struct slice *slice, const struct step *step)
{
	const struct mark *end = &step->mark;

	slice->duration = step->event->time - slice->start;
	slice->has_thread_time &= end->has_thread_time && end->thread_time >= slice->thread_time;
	slice->has_instructions &=
		end->has_instructions && end->instructions >= slice->instructions;
	slice->thread_time = slice->has_thread_time ? end->thread_time - slice->thread_time : 0;
	slice->instructions = slice->has_instructions ? end->instructions - slice->instructions : 0;
}

static bool end(struct nesting *nesting, const struct step *step, struct slice *slice)
{
	struct stack_key key = key_of(step);
	struct stack *stack = map_find(&nesting->stacks, &key, sizeof(key));

	if (!stack)
		return false;
	if (stack->too_deep) {
		stack->too_deep--;
		return false;
	}

	struct slice *open = stack->open.items;
	size_t above = stack->open.count;
	while (above && !matches(&open[above - 1], &step->mark))
		above--;
	if (!above)
		return false;
	*slice = open[above - 1];
	close_slice(slice, step);
	memmove(open + above - 1, open + above, (stack->open.count - above) * sizeof(*open));
	nesting->open_count--;
	if (--stack->open.count == 0) {
		release_stack(stack);
		map_remove(&nesting->stacks, stack);
	}
	return !slice->is_hidden;
}

bool nesting_take(struct nesting *nesting, const struct step *step, struct slice *slice)
{
	switch (step->mark.kind) {
	case MARK_BEGIN:
		begin(nesting, step);
		return false;
	case MARK_END:
		return end(nesting, step, slice);
	case MARK_INSTANT:
		*slice = slice_of(step);
		slice->thread_time = slice->instructions = 0;
		return !slice->is_hidden;
	case MARK_COMPLETE:
		*slice = slice_of(step);
		slice->duration = step->mark.duration;
		return !slice->is_hidden;
	default:
		return false;
	}
}

void nesting_visit_open(const struct nesting *nesting,
			void (*visit)(void *context, const struct slice *slice), void *context)
{
	MAP_FOR_EACH(struct stack, stack, &nesting->stacks)
		for (size_t i = 0; i < stack->open.count; i++)
			if (!stack->open.items[i].is_hidden)
				visit(context, &stack->open.items[i]);
}
