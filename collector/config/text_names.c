#include "collector/config/text_names.h"

#include <stdarg.h>

#include "base/text.h"
#include "collector/config/load.h"
#include "protos/numbers.h"

#define VALUES_LISTED 5
/* So few edits away, a name is a slip of the fingers even if another block has it. */
#define TYPO_DISTANCE 1

/* The old number of for_testing has a name only because a .proto file needs one. */
static bool has_text_name(const ProtobufCFieldDescriptor *field)
{
	return field->id != FIELD_DataSourceConfig_for_testing_2018;
}

const ProtobufCFieldDescriptor *text_find_field(const ProtobufCMessageDescriptor *type,
						const char *name)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(type, name);

	return field && has_text_name(field) ? field : NULL;
}

static PRINTF_LIKE(2, 3) void advise(struct advice *advice, const char *format, ...)
{
	size_t used = strlen(advice->text);
	va_list args;

	va_start(args, format);
	vsnprintf(advice->text + used, sizeof(advice->text) - used, format, args);
	va_end(args);
}

/* Looks for `name` exactly `levels` blocks below `type`, and appends the way there. */
static bool find_home(const ProtobufCMessageDescriptor *type, const char *name, int levels,
		      struct advice *way)
{
	size_t used = strlen(way->text);

	if (levels == 0)
		return text_find_field(type, name);
	for (unsigned i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];

		if (field->type != PROTOBUF_C_TYPE_MESSAGE)
			continue;
		advise(way, "%s%s", used ? "." : "", field->name);
		if (find_home(field->descriptor, name, levels - 1, way))
			return true;
		way->text[used] = '\0';
	}
	return false;
}

static bool find_nearest_home(const ProtobufCMessageDescriptor *type, const char *name,
			      struct advice *way)
{
	for (int levels = 0; levels <= 4; levels++)
		if (find_home(type, name, levels, way))
			return true;
	return false;
}

struct advice text_advise_field(const ProtobufCMessageDescriptor *type, const char *name)
{
	struct suggestion nearest = { .typed = name };
	struct advice advice = { "" };
	struct advice way = { "" };

	for (unsigned i = 0; i < type->n_fields; i++)
		if (has_text_name(&type->fields[i]))
			suggestion_offer(&nearest, type->fields[i].name);

	bool typo = nearest.best && nearest.distance <= TYPO_DISTANCE;
	if (!typo && (find_nearest_home(type, name, &way) ||
		      find_nearest_home(&trace_config__descriptor, name, &way))) {
		if (way.text[0])
			advise(&advice, "; it belongs in %s", way.text);
		else
			advise(&advice, "; it belongs at the top level (is a '}' missing?)");
	}
	if (nearest.best)
		advise(&advice, "; %sdid you mean '%s'?", advice.text[0] ? "or " : "",
		       nearest.best);
	return advice;
}

struct advice text_advise_value(const ProtobufCEnumDescriptor *type, const char *name)
{
	struct suggestion nearest = { .typed = name };
	struct advice advice = { "" };

	for (unsigned i = 0; i < type->n_values; i++)
		suggestion_offer(&nearest, type->values[i].name);
	if (nearest.best) {
		advise(&advice, "; did you mean '%s'?", nearest.best);
		return advice;
	}
	for (unsigned i = 0; i < MIN(type->n_values, VALUES_LISTED); i++)
		advise(&advice, "%s%s", i ? ", " : "; the values are ", type->values[i].name);
	if (type->n_values > VALUES_LISTED)
		advise(&advice, " and %u more", type->n_values - VALUES_LISTED);
	return advice;
}
