#include "kernel/decode/payload.h"

#include <stdlib.h>

#include "kernel/decode/descriptor.h"

#define MAX_DENSE_FIELDS 31 /* the importer refuses a descriptor with more */

static uint8_t *put_text(uint8_t *out, uint32_t number, const char *text)
{
	return wire_put_bytes(out, number, text, strlen(text));
}

static void set_payload_number(struct event_plan *plan, uint32_t number)
{
	uint8_t tag[WIRE_MAX_TAG] = { 0 };

	plan->payload_tag_size = (uint32_t)(wire_put_tag(tag, number, WIRE_BYTES) - tag);
	plan->payload_tag = load32(tag);
}

static bool writes_string(const struct copy_step *step)
{
	return step->op >= STEP_TEXT;
}

static bool add_step(struct event_plan *plan, struct copy_step step, uint32_t number)
{
	uint8_t tag[WIRE_MAX_TAG] = { 0 };
	const uint8_t *end =
		wire_put_tag(tag, number, writes_string(&step) ? WIRE_BYTES : WIRE_VARINT);

	step.tag = load16(tag);
	step.tag_size = (uint8_t)(end - tag);
	return ARRAY_PUSH(&plan->steps, step);
}

/* The form that says most about a field when the choice is ours. */
static struct copy_step natural_step(const struct format_field *field, bool symbolize)
{
	static const uint8_t ops[] = {
		[KIND_NUMBER] = STEP_NUMBER,
		[KIND_DEVICE] = STEP_DEVICE,
		[KIND_POINTER] = STEP_POINTER,
		[KIND_FUNCTION] = STEP_CODE_ADDRESS,
		[KIND_TEXT_POINTER] = STEP_TEXT_POINTER,
		[KIND_TEXT] = STEP_TEXT,
		[KIND_BYTES] = STEP_HEX,
		[KIND_CPU_MASK] = STEP_CPU_LIST,
		[KIND_PRINTK] = STEP_PRINTK,
	};
	struct copy_step step = step_reading(field);

	step.op = field->kind == KIND_FUNCTION && symbolize ? STEP_FUNCTION_NAME : ops[field->kind];
	step.element_op = step.op;
	if (field->is_array && field->kind <= KIND_FUNCTION)
		step.op = STEP_LIST;
	return step;
}

static struct copy_step typed_string_step(const struct format_field *field,
					  enum typed_field_type type)
{
	struct copy_step step = natural_step(field, true);

	if (type == TYPED_BYTES && field->is_array && field->kind != KIND_FUNCTION)
		step.op = STEP_BYTES;
	else if (field->kind == KIND_BYTES)
		step.op = STEP_TEXT;
	else if (field->kind == KIND_POINTER && !field->is_array && strstr(field->type, "char"))
		step.op = STEP_TEXT_POINTER;
	else if (!writes_string(&step))
		step.op = STEP_DECIMAL;
	return step;
}

/*
 * A number is written as the kernel has it, whatever width and sign the message declares: the
 * importer shows all of it, and other readers cut it as a cast would.
 */
static bool add_typed_number(struct event_plan *plan, const struct format_field *field,
			     uint32_t number)
{
	struct copy_step step = natural_step(field, false);

	if (field->kind == KIND_TEXT)
		step.op = STEP_PARSE;
	else if (field->kind == KIND_FUNCTION)
		step.op = STEP_FUNCTION_INDEX;
	else if (field->kind == KIND_TEXT_POINTER)
		step.op = STEP_POINTER;
	else if (field->kind == KIND_BYTES || field->kind == KIND_CPU_MASK)
		step.op = STEP_NUMBER;
	else
		step.op = step.element_op;
	if (field->kind >= KIND_TEXT)
		step.mask = UINT64_MAX; /* the first eight bytes */
	if (field->kind >= KIND_TEXT || !field->is_array || field->place != PLACE_FIXED)
		return add_step(plan, step, number);

	/* An array of numbers is a repeated field. */
	step.size = field->element_size;
	for (; step.offset < field->offset + field->size; step.offset += step.size)
		if (!add_step(plan, step, number))
			return false;
	return true;
}

static const struct format_field *field_for(const struct event_format *format,
					    const struct typed_event *event, const char *name)
{
	const struct format_field *field = format_find(format, name);

	/* Some kernels leave it out, since a task nearly always renames itself. */
	if (!field && event->number == FIELD_FtraceEvent_task_rename && strcmp(name, "pid") == 0)
		return format_find(format, "common_pid");
	return field;
}

bool payload_compile_typed(struct event_plan *plan, const struct event_format *format,
			   const struct typed_event *event)
{
	set_payload_number(plan, event->number);
	for (struct typed_field typed = { 0 }; typed_event_next_field(event, &typed);) {
		const struct format_field *field = field_for(format, event, typed.name);
		bool is_string = typed.type == TYPED_STRING || typed.type == TYPED_BYTES;

		if (field &&
		    !(is_string ? add_step(plan, typed_string_step(field, typed.type), typed.number)
				: add_typed_number(plan, field, typed.number)))
			return false;
	}
	return true;
}

static enum described_type described_type_of(const struct copy_step *step)
{
	if (writes_string(step))
		return DESCRIBED_STRING;
	return step->sign_bit ? DESCRIBED_INT64 : DESCRIBED_UINT64;
}

/* With room for one short field more. */
static size_t descriptor_room(const struct event_format *format, const char *group,
			      const char *name)
{
	size_t room =
		strlen(group) + strlen(name) + DESCRIPTOR_ROOM + 2 * (size_t)DESCRIPTOR_FIELD_ROOM;

	for (size_t i = 0; i < format->fields.count; i++)
		room += strlen(format->fields.items[i].name) + DESCRIPTOR_FIELD_ROOM;
	return room;
}

static bool compile_dense(struct event_plan *plan, const struct event_format *format,
			  const struct event_spec *spec, bool symbolize)
{
	uint32_t payload_number = FIRST_DENSE_NUMBER + format->id;
	uint8_t *start = malloc(descriptor_room(format, spec->group, spec->name));

	if (!start)
		return false;
	plan->descriptor.data = start;
	set_payload_number(plan, payload_number);

	struct descriptor descriptor =
		descriptor_begin(start, FIELD_FtraceEventBundle_generic_event_descriptors,
				 payload_number, spec->group, spec->name);
	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];
		struct copy_step step = natural_step(field, symbolize);
		uint32_t number = (uint32_t)plan->steps.count + 1;

		if (field->is_common)
			continue;
		if (!add_step(plan, step, number))
			return false;
		descriptor_add_field(&descriptor, field->name, number, described_type_of(&step));
	}
	plan->descriptor.size = (size_t)(descriptor_end(&descriptor) - start);
	return true;
}

bool payload_suits_typed(const struct event_format *format, const struct typed_event *event)
{
	bool has_any = false;

	for (struct typed_field typed = { 0 }; typed_event_next_field(event, &typed);) {
		if (field_for(format, event, typed.name))
			return true;
		has_any = true;
	}
	return !has_any;
}

static bool add_extra(struct event_plan *extra, struct descriptor *descriptor, const char *name,
		      struct copy_step step, uint32_t number)
{
	descriptor_add_field(descriptor, name, number, described_type_of(&step));
	return add_step(extra, step, number);
}

bool payload_compile_extra(struct event_plan *extra, const struct event_format *format,
			   const struct typed_event *event, bool symbolize)
{
	uint8_t *start = malloc(descriptor_room(format, event->group, event->name));
	uint32_t number = ENUM_ExtraFtraceFields_FIRST_OTHER;
	struct typed_field typed;

	if (!start)
		return false;
	extra->descriptor.data = start;

	struct descriptor descriptor = descriptor_begin(start, FIELD_ExtraFtraceFields_described,
							event->number, event->group, event->name);
	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];
		bool is_flags = strcmp(field->name, "common_flags") == 0;

		if (!field->is_common && !typed_event_find_field(event, field->name, &typed) &&
		    !add_extra(extra, &descriptor, field->name, natural_step(field, symbolize),
			       is_flags ? ENUM_ExtraFtraceFields_COMMON_FLAGS : number++))
			return false;
	}
	if (event->number == FIELD_FtraceEvent_print)
		descriptor_add_field(&descriptor, "written_pid", ENUM_ExtraFtraceFields_WRITTEN_PID,
				     DESCRIBED_UINT64);
	extra->descriptor.size = (size_t)(descriptor_end(&descriptor) - start);
	return true;
}

/* Returns the end of the opening, with room for one small field more. NULL: out of memory. */
static uint8_t *open_with_name(struct event_plan *plan, uint32_t number, const char *name)
{
	uint8_t *start = malloc(strlen(name) + 16);

	if (!start)
		return NULL;
	uint8_t *end = put_text(start, number, name);
	plan->opening = span_of(start, (size_t)(end - start));
	return end;
}

static uint32_t legacy_value_number(const struct copy_step *step)
{
	if (writes_string(step))
		return FIELD_GenericFtraceEvent_Field_str_value;
	return step->sign_bit ? FIELD_GenericFtraceEvent_Field_int_value
			      : FIELD_GenericFtraceEvent_Field_uint_value;
}

static bool compile_legacy(struct event_plan *plan, const struct event_format *format,
			   const char *name, bool symbolize)
{
	set_payload_number(plan, FIELD_FtraceEvent_generic);
	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];
		struct copy_step step = natural_step(field, symbolize);

		if (field->is_common)
			continue;
		if (!add_step(plan, step, legacy_value_number(&step)))
			return false;
		char **label = &plan->steps.items[plan->steps.count - 1].label;
		*label = strdup(field->name);
		if (!*label)
			return false;
	}
	return open_with_name(plan, FIELD_GenericFtraceEvent_event_name, name);
}

bool payload_compile_generic(struct event_plan *plan, const struct event_format *format,
			     const struct event_spec *spec, const struct decoder_options *options)
{
	size_t count = 0;

	for (size_t i = 0; i < format->fields.count; i++)
		count += !format->fields.items[i].is_common;
	if (options->dense_generic_events && count <= MAX_DENSE_FIELDS)
		return compile_dense(plan, format, spec, options->symbolize);
	return compile_legacy(plan, format, spec->name, options->symbolize);
}

bool payload_compile_kprobe(struct event_plan *plan, const struct event_spec *spec)
{
	static const uint8_t types[] = {
		[EVENT_KPROBE_BEGIN] = ENUM_KprobeEvent_KPROBE_TYPE_BEGIN,
		[EVENT_KPROBE_END] = ENUM_KprobeEvent_KPROBE_TYPE_END,
		[EVENT_KPROBE_INSTANT] = ENUM_KprobeEvent_KPROBE_TYPE_INSTANT,
	};
	uint8_t *out = open_with_name(plan, FIELD_KprobeEvent_name, spec->probe);

	if (!out)
		return false;
	out = wire_put_number(out, FIELD_KprobeEvent_type, types[spec->role]);
	plan->opening.size = (size_t)(out - plan->opening.data);
	set_payload_number(plan, FIELD_FtraceEvent_kprobe_event);
	return true;
}
