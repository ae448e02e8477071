#include "kernel/decode/decoder.h"

#include <stdlib.h>

#include "kernel/decode/decoder_state.h"

static void renew_strings(void *context)
{
	struct decoder *decoder = context;

	decoder->options.renew_strings(decoder->options.context, decoder);
}

struct decoder *decoder_new(const struct decoder_options *options, struct sequence *sequence,
			    struct error *err)
{
	struct page_layout layout;

	if (page_layout_parse(&layout, options->header_page, err) < 0)
		return NULL;

	struct decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder) {
		error_no_memory(err);
		return NULL;
	}
	decoder->layout = layout;
	decoder->options = *options;
	decoder->header = EVENT_HEADER_NONE;
	decoder->bundle.sequence = sequence;
	decoder->encoder =
		(struct encoder){ &decoder->bundle, &decoder->addresses, &decoder->stats };
	decoder->stacks = MAP_OF(struct sched_stack);
	addresses_init(&decoder->addresses, layout.word_size);
	decoder->addresses.renew_strings = options->renew_strings ? renew_strings : NULL;
	decoder->addresses.context = decoder;
	if (!mentions_init(&decoder->mentions)) {
		decoder_free(decoder);
		error_no_memory(err);
		return NULL;
	}
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	for (size_t id = 0; id < decoder->plan_count; id++)
		event_plan_free(decoder->plans[id]);
	free(decoder->plans);
	bundle_clear(&decoder->bundle);
	mentions_clear(&decoder->mentions);
	sched_stacks_clear(&decoder->stacks);
	addresses_clear(&decoder->addresses);
	free(decoder);
}

size_t decoder_page_size(const struct decoder *decoder)
{
	return decoder->layout.size;
}

static bool extend_plans(struct decoder *decoder, size_t count)
{
	if (count <= decoder->plan_count)
		return true;
	struct event_plan **plans =
		reallocarray(decoder->plans, count, sizeof(struct event_plan *));
	if (!plans)
		return false;
	while (decoder->plan_count < count)
		plans[decoder->plan_count++] = NULL;
	decoder->plans = plans;
	return true;
}

int decoder_add_event(struct decoder *decoder, const struct event_spec *spec, struct error *err)
{
	unsigned id;
	struct event_plan *plan =
		event_plan_new(spec, &decoder->options, &decoder->layout, &id, err);

	if (!plan)
		return -err->code;
	if (!extend_plans(decoder, (size_t)id + 1)) {
		event_plan_free(plan);
		return error_no_memory(err);
	}
	event_plan_free(decoder->plans[id]);
	decoder->plans[id] = plan;
	decoder->stats.fields_odd += plan->odd_fields;
	decoder->has_functions |= plan->has_functions;
	decoder->has_text_pointers |= plan->has_text_pointers;
	return 0;
}

bool decoder_needs_symbols(const struct decoder *decoder)
{
	return decoder->has_functions;
}

bool decoder_needs_strings(const struct decoder *decoder)
{
	return decoder->has_text_pointers;
}

void decoder_set_symbols(struct decoder *decoder, struct kallsyms *symbols)
{
	kallsyms_free(decoder->addresses.kallsyms);
	decoder->addresses.kallsyms = symbols;
}

int decoder_set_strings(struct decoder *decoder, struct span printk_formats, struct error *err)
{
	return addresses_set_strings(&decoder->addresses, printk_formats, err);
}

static void make_compact(struct decoder *decoder, size_t id)
{
	struct event_plan *plan = decoder->plans[id];

	plan->shape = plan->compact_shape;
	decoder->sched_patterns[plan->shape == SHAPE_SWITCH ? COMPACT_SWITCH : COMPACT_WAKING] =
		sched_pattern_of(plan, id);
}

int decoder_ready(struct decoder *decoder, struct error *err)
{
	bool has_compact_switch = false;

	for (size_t id = 0; id < decoder->plan_count; id++) {
		struct event_plan *plan = decoder->plans[id];

		if (!plan)
			continue;
		has_compact_switch |= plan->compact_shape == SHAPE_SWITCH;
		if (syscall_patterns_add(&decoder->syscall_patterns, plan, id))
			plan->shape = SHAPE_SYSCALL;
	}
	/* The importer learns who woke a task from the switches, so wakings alone stay verbose. */
	if (decoder->options.compact_sched && has_compact_switch) {
		if (!decoder->bundle.compact.tasks && !compact_init(&decoder->bundle.compact))
			return error_no_memory(err);
		for (size_t id = 0; id < decoder->plan_count; id++)
			if (decoder->plans[id] && decoder->plans[id]->compact_shape != SHAPE_STEPS)
				make_compact(decoder, id);
	}
	return 0;
}

void decoder_set_clock(struct decoder *decoder, FtraceClock clock, int64_t ftrace_ns,
		       int64_t boot_ns)
{
	decoder->bundle.clock = clock;
	decoder->bundle.ftrace_ns = ftrace_ns;
	decoder->bundle.boot_ns = boot_ns;
	decoder->mentions.to_boot_ns = clock ? (uint64_t)boot_ns - (uint64_t)ftrace_ns : 0;
}

void decoder_set_time_offset(struct decoder *decoder, int64_t offset_ns)
{
	decoder->time_offset_ns = (uint64_t)offset_ns;
}

void decoder_begin(struct decoder *decoder, struct decoder_cpu *cpu)
{
	decoder->bundle.cpu = cpu;
}

void decoder_end(struct decoder *decoder)
{
	bundle_close(&decoder->bundle);
	decoder->stats.mentions_dropped = decoder->mentions.dropped;
	if (decoder->addresses.kallsyms && decoder->addresses.last_index) {
		decoder->stats.symbols_parsed = kallsyms_count(decoder->addresses.kallsyms);
		decoder->stats.symbols_hidden = decoder->stats.symbols_parsed == 0;
	}
}

struct seen decoder_seen(struct decoder *decoder)
{
	const struct mentions *mentions = &decoder->mentions;

	return (struct seen){
		.changes = mentions->changes.items,
		.change_count = mentions->changes.count,
		.tids = mentions->tids.items,
		.tid_count = mentions->tids.count,
		.inodes = mentions->inodes.items,
		.inode_count = mentions->inodes.count,
	};
}

void decoder_forget_seen(struct decoder *decoder)
{
	mentions_forget(&decoder->mentions);
	decoder->header = EVENT_HEADER_NONE; /* its pid has to be mentioned anew */
}

const struct decoder_stats *decoder_stats(const struct decoder *decoder)
{
	return &decoder->stats;
}
