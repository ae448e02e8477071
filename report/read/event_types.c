#include "report/read/event_types.h"

#include <stdlib.h>

#include "report/read/message.h"
#include "trace/event_table.h"

/* Of protobuf's own DescriptorProto and FieldDescriptorProto. */
enum {
	DESCRIPTOR_NAME = 1,
	DESCRIPTOR_FIELD = 2,
	DESCRIPTOR_NUMBER = 3,
	DESCRIPTOR_TYPE = 5
};
enum {
	TYPE_INT64 = 3,
	TYPE_INT32 = 5,
	TYPE_STRING = 9,
	TYPE_BYTES = 12
};

static const struct {
	const char *name;
	enum replay_role role;
} typed_roles[] = {
	{ "sched_switch", ROLE_SWITCH },
	{ "sched_waking", ROLE_WAKING },
	{ "sched_wakeup", ROLE_WAKEUP },
	{ "sched_wakeup_new", ROLE_FIRST_WAKEUP },
	{ "sched_migrate_task", ROLE_MIGRATE },
	{ "cgroup_attach_task", ROLE_CGROUP_MOVE },
	{ "task_newtask", ROLE_NEW_TASK },
	{ "task_rename", ROLE_RENAME },
	{ "sched_process_exec", ROLE_EXEC },
	{ "sched_process_free", ROLE_FREE },
	{ "sys_enter", ROLE_SYSCALL_ENTER },
	{ "sys_exit", ROLE_SYSCALL_EXIT },
	{ "print", ROLE_MARKER },
	{ "tracing_mark_write", ROLE_MARKER },
	{ "0", ROLE_MARKER },
};

void event_types_init(struct event_types *types, struct name_pool *names)
{
	*types = (struct event_types){ .names = names, .by_key = MAP_OF(struct event_type) };
}

static void release_type(void *value)
{
	free(((struct event_type *)value)->fields.items);
}

void event_types_clear(struct event_types *types)
{
	map_clear(&types->by_key, release_type);
}

static struct event_type *put_type(struct event_types *types, struct span key)
{
	return diagnostics_put(types->names->diagnostics, &types->by_key, key, LIMIT_EVENT_TYPES,
			       "kinds of event");
}

static void name_type(struct event_type *type, const struct name *group, const struct name *name)
{
	type->group = group;
	type->name = name;
	if (span_starts_with(name_span(name), "sys_enter_"))
		type->role = ROLE_NAMED_SYSCALL_ENTER;
	if (span_starts_with(name_span(name), "sys_exit_"))
		type->role = ROLE_NAMED_SYSCALL_EXIT;
}

static void add_field_type(struct event_types *types, struct event_type *type, struct span name,
			   uint32_t number, enum value_kind kind)
{
	struct field_type field = { name_of(types->names, name), number, kind };

	if (type->fields.count < LIMIT_FIELDS)
		diagnostics_check_memory(types->names->diagnostics,
					 ARRAY_PUSH(&type->fields, field));
	type->may_name_file |= span_is(name, INODE_FIELD) || span_is(name, OTHER_INODE_FIELD);
}

static enum value_kind kind_of_descriptor(uint64_t type)
{
	if (type == TYPE_INT64 || type == TYPE_INT32)
		return VALUE_SIGNED;
	if (type == TYPE_STRING)
		return VALUE_TEXT;
	return type == TYPE_BYTES ? VALUE_BYTES : VALUE_UNSIGNED;
}

static void add_described_fields(struct event_types *types, struct event_type *type,
				 struct span event)
{
	struct message inner;
	struct wire_field field;

	WIRE_FOR_EACH(field, event) {
		if (field.number != DESCRIPTOR_FIELD)
			continue;
		message_read(&inner, field.bytes);
		add_field_type(types, type, message_bytes(&inner, DESCRIPTOR_NAME),
			       (uint32_t)message_number(&inner, DESCRIPTOR_NUMBER),
			       kind_of_descriptor(message_number(&inner, DESCRIPTOR_TYPE)));
	}
}

void event_types_describe(struct event_types *types, struct span descriptor)
{
	struct message outer;

	message_read(&outer, descriptor);
	uint32_t number = (uint32_t)message_number(
		&outer, FIELD_FtraceEventBundle_GenericEventDescriptor_field_id);
	struct event_type *type =
		number >= ARRAY_SIZE(types->typed) ? put_type(types, KEY_OF(number)) : NULL;
	if (!type || type->name)
		return;

	struct span event = message_bytes(
		&outer, FIELD_FtraceEventBundle_GenericEventDescriptor_event_descriptor);
	struct span group =
		message_bytes(&outer, FIELD_FtraceEventBundle_GenericEventDescriptor_group_name);
	name_type(type, name_of(types->names, group),
		  name_of(types->names, wire_find(event, DESCRIPTOR_NAME).bytes));
	add_described_fields(types, type, event);
}

static void describe_typed(struct event_types *types, struct event_type *type,
			   const struct typed_event *typed)
{
	static const enum value_kind kinds[] = {
		[TYPED_INT32] = VALUE_SIGNED,	 [TYPED_INT64] = VALUE_SIGNED,
		[TYPED_UINT32] = VALUE_UNSIGNED, [TYPED_UINT64] = VALUE_UNSIGNED,
		[TYPED_STRING] = VALUE_TEXT,	 [TYPED_BYTES] = VALUE_BYTES,
	};

	name_type(type, name_of(types->names, span_of_text(typed->group)),
		  name_of(types->names, span_of_text(typed->name)));
	for (size_t i = 0; i < ARRAY_SIZE(typed_roles); i++)
		if (strcmp(typed->name, typed_roles[i].name) == 0)
			type->role = typed_roles[i].role;
	for (struct typed_field field = { 0 }; typed_event_next_field(typed, &field);)
		add_field_type(types, type, span_of_text(field.name), field.number,
			       kinds[field.type]);
}

static void describe_by_number(struct event_types *types, struct event_type *type, uint32_t number)
{
	struct typed_event typed;

	if (number == FIELD_FtraceEvent_kprobe_event) {
		name_type(type, NULL, name_format(types->names, "kprobe"));
		add_field_type(types, type, span_of_text("name"), FIELD_KprobeEvent_name,
			       VALUE_TEXT);
		add_field_type(types, type, span_of_text("type"), FIELD_KprobeEvent_type,
			       VALUE_UNSIGNED);
	} else if (number < ARRAY_SIZE(types->typed) && event_table_find_number(number, &typed)) {
		describe_typed(types, type, &typed);
	} else {
		name_type(type, NULL, name_format(types->names, "unknown_%u", number));
	}
}

struct event_type *event_types_of_name(struct event_types *types, const struct name *group,
				       const struct name *name)
{
	const struct name *key[] = { group, name };
	struct event_type *type = put_type(types, KEY_OF(key));

	if (type && !type->name) {
		name_type(type, group, name);
		type->names_own_fields = type->may_name_file = true;
	}
	return type;
}

struct event_type *event_types_find_kernel(struct event_types *types, uint32_t number,
					   struct span payload)
{
	if (number == FIELD_FtraceEvent_generic) {
		struct span name = wire_find(payload, FIELD_GenericFtraceEvent_event_name).bytes;

		return event_types_of_name(types, NULL, name_of(types->names, name));
	}

	struct event_type *type = put_type(types, KEY_OF(number));
	if (type && !type->name)
		describe_by_number(types, type, number);
	if (number < ARRAY_SIZE(types->typed))
		types->typed[number] = type;
	return type;
}

void event_types_extend(struct event_types *types, struct span descriptor)
{
	uint64_t number =
		wire_find(descriptor, FIELD_FtraceEventBundle_GenericEventDescriptor_field_id)
			.value;
	struct event_type *type =
		number < ARRAY_SIZE(types->typed) && number != FIELD_FtraceEvent_generic
			? event_types_of_kernel(types, (uint32_t)number, descriptor)
			: NULL;

	if (!type || type->is_extended)
		return;
	type->is_extended = true;
	add_described_fields(
		types, type,
		wire_find(descriptor,
			  FIELD_FtraceEventBundle_GenericEventDescriptor_event_descriptor)
			.bytes);
}
