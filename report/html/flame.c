#include "report/html/flame.h"

#include "base/cleanup.h"

#define MOST_FRAMES 2000000
#define MOST_SHOWN_FRAMES 8000
#define MOST_DEPTH 200

struct flame_name {
	bool is_listed;
	size_t index;
};

struct flame_frame {
	struct flame_name *name;
	struct flame_frame *first_callee, *next;
	double ns, good_ns;
	bool is_kernel;
};

struct flame_listing {
	struct page_draft *draft;
	double too_narrow;
	json_t *names, *frames;
};

/* NULL if it is not there and may not be added. */
static struct flame_frame *callee_of(struct flame_graph *graph, struct flame_frame *caller,
				     struct span text, bool is_kernel, bool may_add)
{
	struct flame_name *name = map_put(&graph->names, text.data, text.size, NULL);
	const uintptr_t key[] = { (uintptr_t)caller, (uintptr_t)name, is_kernel };
	struct flame_frame *frame = map_find(&graph->frames, key, sizeof(key));

	if (frame || !may_add || map_count(&graph->frames) >= MOST_FRAMES)
		return frame;
	frame = name ? map_put(&graph->frames, key, sizeof(key), NULL) : NULL;
	graph->has_failed |= !frame;
	if (frame)
		*frame = (struct flame_frame){ .name = name,
					       .next = caller ? caller->first_callee : NULL,
					       .is_kernel = is_kernel };
	if (frame && caller)
		caller->first_callee = frame;
	return frame;
}

void flame_graph_init(struct flame_graph *graph)
{
	*graph = (struct flame_graph){ MAP_OF(struct flame_name), MAP_OF(struct flame_frame) };
	graph->root = callee_of(graph, NULL, span_of_text("all"), false, true);
}

void flame_graph_clear(struct flame_graph *graph)
{
	map_clear(&graph->names, NULL);
	map_clear(&graph->frames, NULL);
}

static void add_stack(struct flame_graph *graph, const struct profile_entry *entry, double ns,
		      bool is_good)
{
	uint32_t depth = entry->stack ? MIN(entry->stack->depth, MOST_DEPTH) : 0;
	struct flame_frame *frame = graph->root;

	for (uint32_t level = 0; frame; level++) {
		*(is_good ? &frame->good_ns : &frame->ns) += ns;
		if (level > depth)
			break;

		const struct trace_function *function =
			level ? entry->stack->functions[level - 1] : NULL;
		frame = function ? callee_of(graph, frame, name_span(function->name),
					     function->is_kernel, !is_good)
				 : callee_of(graph, frame,
					     name_of_program(
						     name_span(process_of(entry->thread)->name
								       ?: entry->thread_name)),
					     false, !is_good);
	}
}

void flame_graph_add(struct flame_graph *graph, const struct profiles *profiles,
		     enum profile_kind kind)
{
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries)
		if (entry->timebase->kind == kind && entry->thread->tid)
			add_stack(graph, entry, (double)entry->ns, false);
}

void flame_graph_add_good(struct flame_graph *graph, const struct profiles *profiles,
			  enum profile_kind kind, double scale)
{
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries)
		if (entry->timebase->kind == kind && entry->thread->tid)
			add_stack(graph, entry, scale * (double)entry->ns, true);
}

static int compare_widths(const void *left, const void *right)
{
	double a = (*(struct flame_frame *const *)left)->ns;
	double b = (*(struct flame_frame *const *)right)->ns;

	return (a < b) - (a > b);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp((const char *)map_key((*(struct flame_frame *const *)left)->name).data,
		      (const char *)map_key((*(struct flame_frame *const *)right)->name).data);
}

/* `spare` has room for all frames that are not listed yet. */
static void list_frame(struct flame_listing *listing, const struct flame_frame *frame, int depth,
		       struct flame_frame **spare)
{
	size_t count = 0;

	if (!frame->name->is_listed) {
		json_t *text = json_of_text(map_key(frame->name));

		*frame->name = (struct flame_name){ true, json_array_size(listing->names) };
		json_list_add(&listing->names, page_trimmed(listing->draft, text, 0));
		json_decref(text);
	}
	json_list_add(&listing->frames,
		      json_pack("[I i o o i]", (json_int_t)frame->name->index, depth,
				json_of_real(frame->ns),
				json_of_count((uint64_t)MIN(frame->good_ns, (double)LIMIT_TIME)),
				frame->is_kernel));
	for (struct flame_frame *callee = frame->first_callee; callee; callee = callee->next)
		if (callee->ns > listing->too_narrow)
			spare[count++] = callee;
	qsort(spare, count, sizeof(void *), compare_names);
	for (size_t i = 0; i < count; i++)
		list_frame(listing, spare[i], depth + 1, spare + count);
}

json_t *flame_graph_json(struct flame_graph *graph, struct page_draft *draft)
{
	size_t room = page_room(draft, MOST_SHOWN_FRAMES);
	AUTO_FREE struct flame_frame **frames =
		calloc(map_count(&graph->frames) + 1, sizeof(void *));
	size_t count = 0;

	if (graph->has_failed || !frames)
		return NULL;
	if (graph->root->ns <= 0)
		return json_null();
	MAP_FOR_EACH(struct flame_frame, frame, &graph->frames) {
		frames[count++] = frame;
		frame->name->is_listed = false;
	}
	qsort(frames, count, sizeof(void *), compare_widths);

	struct flame_listing listing = { draft, count > room ? frames[room]->ns : -1, json_array(),
					 json_array() };
	list_frame(&listing, graph->root, 0, frames);
	page_leave_out(draft, json_array_size(listing.frames), count,
		       "frames of a flame graph, the narrowest or deepest");
	return json_pack("{so so}", "names", listing.names, "frames", listing.frames);
}
