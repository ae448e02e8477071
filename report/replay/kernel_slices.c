#include "report/replay/kernel_slices.h"

#include <inttypes.h>

#include "report/read/message.h"

/* What pairs an end with its beginning. */
enum slice_owner {
	OWNER_THREAD,
	OWNER_CPU,
	OWNER_REQUEST, /* a device and a sector */
	OWNER_NAME,
};

enum slice_naming {
	NAMED_BY_RULE,
	NAMED_BY_SYMBOL,
	NAMED_BY_HANDLER,
	NAMED_BY_SOFTIRQ,
	NAMED_BY_PROBE,
	NAMED_BY_ACTION,
};

struct slice_rule {
	const char *begin, *end; /* the same for an event that says itself which it is */
	enum slice_owner owner;
	enum slice_naming naming;
	uint32_t field; /* that the name comes from */
	const char *name;
};

static const struct slice_rule slice_rules[] = {
	{ "kprobe", "kprobe", OWNER_THREAD, NAMED_BY_PROBE, FIELD_KprobeEvent_name },
	{ "funcgraph_entry", "funcgraph_exit", OWNER_THREAD, NAMED_BY_SYMBOL, 2 },
	{ "workqueue_execute_start", "workqueue_execute_end", OWNER_THREAD, NAMED_BY_SYMBOL, 2 },
	{ "hrtimer_expire_entry", "hrtimer_expire_exit", OWNER_CPU, NAMED_BY_SYMBOL, 3 },
	{ "irq_handler_entry", "irq_handler_exit", OWNER_CPU, NAMED_BY_HANDLER, 2 },
	{ "softirq_entry", "softirq_exit", OWNER_CPU, NAMED_BY_SOFTIRQ, 1 },
	{ "local_timer_entry", "local_timer_exit", OWNER_CPU, .name = "IRQ (LocalTimer)" },
	{ "mm_vmscan_direct_reclaim_begin", "mm_vmscan_direct_reclaim_end", OWNER_THREAD,
	  .name = "mm_vmscan_direct_reclaim" },
	{ "mm_vmscan_memcg_reclaim_begin", "mm_vmscan_memcg_reclaim_end", OWNER_THREAD,
	  .name = "mm_vmscan_memcg_reclaim" },
	{ "mm_shrink_slab_start", "mm_shrink_slab_end", OWNER_THREAD,
	  .name = "mm_vmscan_shrink_slab" },
	{ "cma_alloc_start", "cma_alloc_finish", OWNER_THREAD, .name = "mm_cma_alloc" },
	{ "block_io_start", "block_io_done", OWNER_REQUEST, .name = "block_io" },
	{ "suspend_resume", "suspend_resume", OWNER_NAME, NAMED_BY_ACTION, 1 },
};

/* Of suspend_resume, and of block_io_start and block_io_done. */
enum {
	ACTION_VALUE = 2,
	ACTION_START = 3,
	REQUEST_DEVICE = 1,
	REQUEST_SECTOR = 2
};

struct known_rule {
	const struct slice_rule *rule; /* NULL for most events */
	bool is_begin;
};

const char *softirq_name(uint64_t vector)
{
	static const char *const names[SOFTIRQ_KINDS] = {
		"HI",		"TIMER",   "NET_TX", "NET_RX",	"BLOCK",
		"BLOCK_IOPOLL", "TASKLET", "SCHED",  "HRTIMER", "RCU",
	};

	return vector < SOFTIRQ_KINDS ? names[vector] : "softirq";
}

void kernel_slices_init(struct kernel_slices *slices, const struct replay *replay)
{
	*slices = (struct kernel_slices){ replay, .rules = MAP_OF(struct known_rule) };
	nesting_init(&slices->nesting, &replay->reader->diagnostics);
}

void kernel_slices_clear(struct kernel_slices *slices)
{
	nesting_clear(&slices->nesting);
	map_clear(&slices->rules, NULL);
}

static struct known_rule rule_of(struct kernel_slices *slices, const struct event_type *type)
{
	bool is_new;
	struct known_rule *known = map_put(&slices->rules, &type, sizeof(void *), &is_new);

	if (!known) {
		diagnostics_check_memory(slices->nesting.diagnostics, false);
		return (struct known_rule){ 0 };
	}
	for (size_t i = 0; is_new && !type->names_own_fields && i < ARRAY_SIZE(slice_rules); i++) {
		const struct slice_rule *rule = &slice_rules[i];
		bool is_begin = span_is(name_span(type->name), rule->begin);

		if ((is_begin || span_is(name_span(type->name), rule->end)) &&
		    (rule->owner == OWNER_THREAD || !slices->wants_threads_only))
			*known = (struct known_rule){ rule, is_begin };
	}
	return *known;
}

static const struct name *slice_name(const struct replay *replay, const struct slice_rule *rule,
				     const struct message *fields)
{
	struct name_pool *names = &replay->reader->names;
	struct span text = message_bytes(fields, rule->field);
	uint64_t number = message_number(fields, rule->field);
	int size = (int)MIN(text.size, LIMIT_NAME_LENGTH);
	const char *letters = text.size ? (const char *)text.data : "";

	switch (rule->naming) {
	case NAMED_BY_SYMBOL:
		return merge_symbol(&replay->merge, number)
			       ?: name_format(names, "%#" PRIx64, number);
	case NAMED_BY_HANDLER:
		return name_format(names, "IRQ (%.*s)", size, letters);
	case NAMED_BY_SOFTIRQ:
		return name_of(names, span_of_text(softirq_name(number)));
	case NAMED_BY_PROBE:
		return name_of(names, text);
	case NAMED_BY_ACTION:
		/* Timekeeping may be frozen on one CPU and thawed on another. */
		return name_format(names, "%.*s(%d)", size, letters,
				   span_is(text, "timekeeping_freeze")
					   ? 0
					   : message_int(fields, ACTION_VALUE));
	default:
		return name_of(names, span_of_text(rule->name));
	}
}

static enum mark_kind edge_of(struct known_rule known, const struct message *fields)
{
	if (known.rule->naming == NAMED_BY_ACTION)
		return message_number(fields, ACTION_START) ? MARK_BEGIN : MARK_END;
	if (known.rule->naming != NAMED_BY_PROBE)
		return known.is_begin ? MARK_BEGIN : MARK_END;
	switch (message_number(fields, FIELD_KprobeEvent_type)) {
	case ENUM_KprobeEvent_KPROBE_TYPE_BEGIN:
		return MARK_BEGIN;
	case ENUM_KprobeEvent_KPROBE_TYPE_END:
		return MARK_END;
	case ENUM_KprobeEvent_KPROBE_TYPE_INSTANT:
		return MARK_INSTANT;
	default:
		return MARK_NONE;
	}
}

static uint64_t owner_id(const struct slice_rule *rule, const struct step *step,
			 const struct message *fields, const struct name *name)
{
	if (rule->owner == OWNER_REQUEST)
		return message_number(fields, REQUEST_DEVICE) * GOLDEN_RATIO ^
		       message_number(fields, REQUEST_SECTOR);
	if (rule->owner == OWNER_NAME)
		return (uintptr_t)name;
	/* Each CPU has an idle thread of its own. */
	return rule->owner == OWNER_THREAD && step->thread->tid ? (uintptr_t)step->thread
								: step->event->cpu;
}

bool kernel_slices_take(struct kernel_slices *slices, const struct step *step,
			struct kernel_slice *finished)
{
	struct known_rule known = rule_of(slices, step->event->type);
	const struct slice_rule *rule = known.rule;
	struct message fields;

	if (!rule)
		return false;
	message_read(&fields, step->event->payload);

	struct step edge = { step->event, .mark = { .kind = edge_of(known, &fields),
						    .scope = SCOPE_GLOBAL_ID } };
	if (known.is_begin)
		edge.mark.name = slice_name(slices->replay, rule, &fields);
	edge.mark.id = owner_id(rule, step, &fields, edge.mark.name);
	edge.mark.id_scope = name_of(&slices->replay->reader->names, span_of_text(rule->begin));
	finished->is_of_thread = rule->owner == OWNER_THREAD && step->thread->tid;
	finished->is_probe = rule->naming == NAMED_BY_PROBE;
	return nesting_take(&slices->nesting, &edge, &finished->slice);
}
