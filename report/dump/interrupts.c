#include "report/dump/interrupts.h"

struct handler_edge {
	enum event_context context;
	bool opens;
};

/* The length of the name up to "_entry" or "_exit", or 0. */
static size_t stem_of(const struct event_type *type, const char *ending)
{
	const char *last_word = strrchr(name_text(type->name), '_');

	return last_word && strcmp(last_word, ending) == 0
		       ? (size_t)(last_word - name_text(type->name))
		       : 0;
}

static enum event_context context_of_handler(const struct event_type *type)
{
	struct span stem =
		span_of(name_text(type->name), stem_of(type, "_entry") + stem_of(type, "_exit"));

	if (span_is(stem, "softirq"))
		return CONTEXT_SOFTIRQ;
	return span_is(stem, "irq_handler") || span_is(stem, "ipi") ||
			       span_is(stem, "local_timer") ||
			       (stem.size && span_is(name_span(type->group), "irq_vectors"))
		       ? CONTEXT_HARDIRQ
		       : CONTEXT_UNKNOWN;
}

static bool has_exit(const struct event_types *types, const struct event_type *entry)
{
	size_t stem = stem_of(entry, "_entry");

	MAP_FOR_EACH(struct event_type, type, &types->by_key)
		if (stem && stem_of(type, "_exit") == stem &&
		    memcmp(name_text(type->name), name_text(entry->name), stem) == 0)
			return true;
	return false;
}

void interrupt_nesting_init(struct interrupt_nesting *nesting, const struct event_types *types)
{
	*nesting = (struct interrupt_nesting){ MAP_OF(struct handler_edge) };
	MAP_FOR_EACH(struct event_type, type, &types->by_key) {
		enum event_context context = context_of_handler(type);
		struct handler_edge *edge =
			context ? diagnostics_put(types->names->diagnostics, &nesting->edges,
						  KEY_OF(type), LIMIT_INTERRUPT_EVENTS,
						  "kinds of interrupt event")
				: NULL;

		if (edge)
			*edge = (struct handler_edge){ context, has_exit(types, type) };
	}
}

void interrupt_nesting_clear(struct interrupt_nesting *nesting)
{
	map_clear(&nesting->edges, NULL);
}

enum event_context interrupt_nesting_take(struct interrupt_nesting *nesting,
					  const struct step *step)
{
	const struct event *event = step->event;
	uint8_t *open = &nesting->open[event->cpu];

	if (!event_is_from_kernel(event))
		return CONTEXT_UNKNOWN;
	if (event->kind == EVENT_LOST || step->role == ROLE_SWITCH ||
	    event->context == CONTEXT_TASK) {
		*open = 0;
		return event->kind == EVENT_LOST ? CONTEXT_UNKNOWN : CONTEXT_TASK;
	}

	const struct handler_edge *edge = map_find(&nesting->edges, &event->type, sizeof(void *));
	if (edge) {
		*open = (uint8_t)((*open & ~(1U << edge->context)) | (unsigned)edge->opens
									     << edge->context);
		return edge->context;
	}
	if (event->context || !*open)
		return event->context;
	return *open & 1U << CONTEXT_HARDIRQ ? CONTEXT_HARDIRQ : CONTEXT_SOFTIRQ;
}
