#include "kernel/decode/event_plan.h"

#include "base/cleanup.h"
#include "kernel/decode/encode.h"
#include "kernel/decode/payload.h"

static void free_one(struct event_plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; i < plan->steps.count; i++)
		free(plan->steps.items[i].label);
	free(plan->steps.items);
	free(plan->mentions.items);
	free((void *)plan->opening.data);
	free((void *)plan->descriptor.data);
	free(plan);
}

void event_plan_free(struct event_plan *plan)
{
	if (plan)
		free_one(plan->extra);
	free_one(plan);
}

static bool is_event(const struct event_spec *spec, const char *group, const char *name)
{
	return strcmp(spec->group, group) == 0 && strcmp(spec->name, name) == 0;
}

/* The format and the arguments become one field, named as a marker's text is. */
static void amend_printk(struct event_format *format)
{
	struct format_field *text = (struct format_field *)format_find(format, "buf");
	struct format_field *address = (struct format_field *)format_find(format, "fmt");

	if (!text || !address || address->is_array ||
	    address->offset + address->size != text->offset)
		return;
	text->kind = KIND_PRINTK;
	text->place = PLACE_REST;
	text->offset = address->offset;
	text->size = 0;
	text->element_size = address->element_size;
	address->is_common = true;
}

/* These tell who is behind a waking, unless an interrupt has only borrowed the thread. */
static bool needs_flags(const struct event_spec *spec)
{
	return is_event(spec, "sched", "sched_waking") || is_event(spec, "sched", "sched_wakeup") ||
	       is_event(spec, "net", "netif_rx") || is_event(spec, "signal", "signal_generate") ||
	       is_event(spec, "workqueue", "workqueue_queue_work");
}

/* Corrects what the formats of some events say, or leave unsaid. */
static void amend_format(struct event_format *format, const struct event_spec *spec)
{
	bool is_stack = is_event(spec, "ftrace", "kernel_stack");
	bool is_raw = is_event(spec, "ftrace", "raw_data");
	bool is_syscall = strcmp(spec->group, "syscalls") == 0;

	for (size_t i = 0; i < format->fields.count; i++) {
		struct format_field *field = &format->fields.items[i];

		/* It declares eight callers, and holds as many as there were. */
		if (is_stack && field->is_array) {
			field->place = PLACE_REST;
			field->size = 0;
		}
		if (strcmp(field->name, "common_flags") == 0 && needs_flags(spec))
			field->is_common = false;
		if (is_raw && field->kind == KIND_TEXT)
			field->kind = KIND_BYTES;
		/* Arguments are in user space, even where that lies as high as a kernel could. */
		if (is_syscall && field->kind >= KIND_POINTER && field->kind <= KIND_TEXT_POINTER)
			field->kind = KIND_NUMBER;
	}
	if (is_event(spec, "ftrace", "bprint"))
		amend_printk(format);
}

static bool compile_payload(struct event_plan *plan, const struct event_format *format,
			    const struct event_spec *spec, const struct decoder_options *options)
{
	struct typed_event typed;

	if (spec->role == EVENT_OBSERVED)
		return true;
	if (spec->role != EVENT_RECORDED)
		return payload_compile_kprobe(plan, spec);
	if (!event_table_find(spec->group, spec->name, &typed) ||
	    !payload_suits_typed(format, &typed))
		return payload_compile_generic(plan, format, spec, options);
	plan->extra = calloc(1, sizeof(*plan->extra));
	return plan->extra && payload_compile_typed(plan, format, &typed) &&
	       payload_compile_extra(plan->extra, format, &typed, options->symbolize);
}

static void measure(struct event_plan *plan)
{
	plan->room = EVENT_FRAME_ROOM + plan->opening.size + plan->descriptor.size;
	for (size_t i = 0; i < plan->steps.count; i++) {
		struct copy_step *step = &plan->steps.items[i];
		bool is_scalar = step->op < STEP_PARSE && step->place == PLACE_FIXED &&
				 !step->label && step->size == step->element_size &&
				 step->element_op < STEP_PARSE;

		step->scalar_end = is_scalar ? step->offset + step->size : UINT32_MAX;
		plan->fixed_size = MAX(plan->fixed_size, step->offset + step->size);
		plan->room += encode_step_room(step);
		if (step->place == PLACE_FIXED)
			plan->room += step->size * encode_step_growth(step);
		else
			plan->growth = MAX(plan->growth, encode_step_growth(step));
		plan->has_functions |=
			step->op == STEP_FUNCTION_INDEX || step->element_op == STEP_FUNCTION_NAME;
		plan->has_text_pointers |= step->op >= STEP_TEXT_POINTER;
	}
}

static void adopt_extra(struct event_plan *plan)
{
	struct event_plan *extra = plan->extra;

	if (!extra->steps.count && !plan->is_marker) {
		free_one(TAKE(plan->extra));
		return;
	}
	measure(extra);
	if (extra->steps.count == 1 && extra->steps.items[0].offset < plan->pid_offset &&
	    extra->steps.items[0].size == 1)
		extra->only_flags = extra->steps.items;
	plan->room += extra->room;
	plan->growth += extra->growth;
	/* Not for a marker's ip, which is nearly always the same and would be dear to name. */
	plan->has_functions |= extra->has_functions && !plan->is_marker;
	plan->has_text_pointers |= extra->has_text_pointers;
}

static bool is_plain_number(const struct copy_step *step)
{
	return step->op == STEP_NUMBER && step->scalar_end != UINT32_MAX && step->tag_size == 1;
}

static enum plan_shape choose_shape(const struct event_plan *plan)
{
	if (plan->opening.size || plan->extra)
		return SHAPE_STEPS;
	for (size_t i = 0; i < plan->steps.count; i++)
		if (!is_plain_number(&plan->steps.items[i]))
			return SHAPE_STEPS;
	return SHAPE_NUMBERS;
}

static bool find_offset(const struct event_format *format, const char *name, size_t size,
			uint32_t *offset)
{
	const struct format_field *field = format_find_number(format, name, size);

	if (field)
		*offset = field->offset;
	return field;
}

static bool find_task(const struct event_format *format, const char *const names[3],
		      uint32_t *offset)
{
	const struct format_field *comm = format_find(format, names[0]);
	const struct format_field *pid = format_find_number(format, names[1], 4);
	const struct format_field *prio = format_find_number(format, names[2], 4);

	if (!comm || !pid || !prio || comm->kind != KIND_TEXT || comm->size != COMM_SIZE)
		return false;
	*offset = comm->offset;
	return pid->offset == *offset + offsetof(struct task_fields, pid) &&
	       prio->offset == *offset + offsetof(struct task_fields, prio);
}

static enum plan_shape compile_compact(struct event_plan *plan, const struct event_format *format,
				       const struct event_spec *spec)
{
	static const char *const switch_names[] = { "next_comm", "next_pid", "next_prio",
						    "prev_state" };
	static const char *const waking_names[] = { "comm", "pid", "prio", "target_cpu" };
	bool is_switch = is_event(spec, "sched", "sched_switch");
	const char *const *names = is_switch ? switch_names : waking_names;
	const struct format_field *detail = format_find(format, names[3]);
	struct sched_fields *sched = &plan->sched;

	if ((!is_switch && !is_event(spec, "sched", "sched_waking")) || !detail ||
	    !field_is_number(detail) || !find_task(format, names, &sched->task) ||
	    !find_offset(format, "common_flags", 1, &sched->flags))
		return SHAPE_STEPS;
	sched->detail = step_reading(detail);
	plan->fixed_size = MAX(plan->fixed_size, sched->flags + 1);
	return is_switch ? SHAPE_SWITCH : SHAPE_WAKING;
}

static void compile_sched_stack(struct event_plan *plan, const struct event_format *format)
{
	const struct format_field *callers = format_find(format, "caller");
	const struct format_field *depth = format_find_number(format, "size", 4);

	if (!callers || callers->place != PLACE_REST ||
	    (depth && depth->offset + 4 > callers->offset))
		return;
	plan->stack = (struct stack_fields){ step_reading(depth), step_reading(callers) };
	plan->is_sched_stack = plan->has_functions = true;
}

static int compile(struct event_plan *plan, const struct event_format *format,
		   const struct event_spec *spec, const struct decoder_options *options,
		   struct error *err)
{
	if (!find_offset(format, "common_pid", 4, &plan->pid_offset))
		return error_say(err, EINVAL, "its format has no common_pid");
	if (!compile_payload(plan, format, spec, options) ||
	    !mention_rules_compile(&plan->mentions, format, spec, options))
		return error_no_memory(err);

	plan->odd_fields = format->odd_fields;
	plan->fixed_size = plan->pid_offset + 4;
	plan->described_in = plan->descriptor.size ? 0 : UINT64_MAX;
	measure(plan);
	if (plan->extra && is_event(spec, "ftrace", "print")) {
		plan->is_marker = true;
		plan->marker_text = step_reading(format_find(format, "buf"));
		plan->marker_ip = step_reading(format_find(format, "ip"));
	}
	if (plan->extra)
		adopt_extra(plan);
	if (options->blocked_stacks && is_event(spec, "ftrace", "kernel_stack"))
		compile_sched_stack(plan, format);
	plan->shape = spec->role == EVENT_OBSERVED ? SHAPE_OBSERVED : choose_shape(plan);
	plan->compact_shape =
		spec->role == EVENT_RECORDED ? compile_compact(plan, format, spec) : SHAPE_STEPS;
	return 0;
}

struct event_plan *event_plan_new(const struct event_spec *spec,
				  const struct decoder_options *options,
				  const struct page_layout *layout, unsigned *id, struct error *err)
{
	AUTO(format_clear) struct event_format format = { 0 };

	if (format_parse(&format, spec->format, layout, err) < 0)
		return NULL;
	amend_format(&format, spec);
	*id = format.id;

	struct event_plan *plan = calloc(1, sizeof(*plan));
	if (!plan) {
		error_no_memory(err);
	} else if (compile(plan, &format, spec, options, err) < 0) {
		event_plan_free(plan);
		return NULL;
	}
	return plan;
}
