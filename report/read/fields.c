#include "report/read/fields.h"

#include "report/read/message.h"

static const char *const inode_fields[] = { INODE_FIELD, OTHER_INODE_FIELD };
static const char *const device_fields[] = { "dev", "s_dev" };

void fields_add(struct fields *fields, struct named_value field)
{
	if (fields->count < LIMIT_FIELDS)
		fields->items[fields->count++] = field;
}

static enum value_kind kind_of_generic(uint32_t number)
{
	switch (number) {
	case FIELD_GenericFtraceEvent_Field_str_value:
		return VALUE_TEXT;
	case FIELD_GenericFtraceEvent_Field_int_value:
		return VALUE_SIGNED;
	case GENERIC_FIELD_REAL:
		return VALUE_REAL;
	case GENERIC_FIELD_BOOL:
		return VALUE_BOOL;
	default:
		return VALUE_UNSIGNED;
	}
}

void fields_add_generic(struct fields *fields, struct span generic_event)
{
	struct wire_field entry;
	struct wire_field part;

	WIRE_FOR_EACH(entry, generic_event) {
		struct named_value field = { .kind = VALUE_TEXT };

		if (entry.number != FIELD_GenericFtraceEvent_field)
			continue;
		WIRE_FOR_EACH(part, entry.bytes) {
			if (part.number == FIELD_GenericFtraceEvent_Field_name)
				field.name = part.bytes;
			else
				field = (struct named_value){ field.name,
							      kind_of_generic(part.number),
							      part.value, part.bytes };
		}
		fields_add(fields, field);
	}
}

static struct named_value field_of_wire(const struct event_type *type,
					const struct wire_field *wire)
{
	struct named_value field = { span_of_text("unknown"), VALUE_UNSIGNED, wire->value,
				     wire->bytes };

	for (size_t i = 0; i < type->fields.count; i++) {
		if (type->fields.items[i].number == wire->number) {
			field.name = name_span(type->fields.items[i].name);
			field.kind = type->fields.items[i].kind;
			break;
		}
	}
	if (wire->type == WIRE_BYTES && field.kind != VALUE_TEXT)
		field.kind = VALUE_BYTES;
	if (wire->type != WIRE_BYTES && field.kind != VALUE_SIGNED)
		field.kind = VALUE_UNSIGNED;
	return field;
}

void fields_of_event(struct fields *fields, const struct event *event)
{
	struct wire_field wire;

	fields->count = 0;
	if (event->type->names_own_fields)
		fields_add_generic(fields, event->payload);
	else
		WIRE_FOR_EACH(wire, event->payload)
			fields_add(fields, field_of_wire(event->type, &wire));
}

const struct named_value *fields_find(const struct fields *fields, const char *name)
{
	for (size_t i = 0; i < fields->count; i++)
		if (span_is(fields->items[i].name, name))
			return &fields->items[i];
	return NULL;
}

static uint64_t number_called(const struct fields *fields, const char *const names[2])
{
	const struct named_value *field = fields_find(fields, names[0]);

	if (!field)
		field = fields_find(fields, names[1]);
	return field ? field->number : 0;
}

bool fields_find_file(const struct fields *fields, struct file_id *file)
{
	file->inode = number_called(fields, inode_fields);
	file->device = number_called(fields, device_fields);
	return file->inode != 0;
}
