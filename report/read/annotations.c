#include "report/read/annotations.h"

#include <stdio.h>

#include "report/read/fields.h"

#define ANNOTATION(field) FIELD_DebugAnnotation_##field
#define GENERIC(field) FIELD_GenericFtraceEvent_Field_##field
#define MOST_DEPTH 8
#define LONGEST_PATH 128
#define FRAMING_BYTES 32

struct flattening {
	struct annotations *out;
	const struct sequence_state *sequence;
};

static void put_value(struct annotations *out, const char *path, uint32_t number, uint64_t value,
		      struct span text)
{
	text.size = MIN(text.size, LIMIT_NAME_LENGTH);
	if (out->size + strlen(path) + text.size + FRAMING_BYTES > sizeof(out->bytes))
		return;

	uint8_t *body = wire_begin(out->bytes + out->size, FIELD_GenericFtraceEvent_field, 2);
	uint8_t *end = wire_put_bytes(body, GENERIC(name), path, strlen(path));
	end = number == GENERIC(str_value) ? wire_put_bytes(end, number, text.data, text.size)
					   : wire_put_number(end, number, value);
	wire_end(body, end, 2);
	out->size = (size_t)(end - out->bytes);
}

static struct span interned(const struct flattening *in, uint32_t kind, uint64_t id)
{
	const struct name *name;

	return sequence_find_name(in->sequence, kind, id, &name) ? name_span(name)
								 : span_of_text("?");
}

static void put_scalar(const struct flattening *in, const char *path, struct wire_field field)
{
	static const uint8_t generic_numbers[] = {
		[ANNOTATION(bool_value)] = GENERIC_FIELD_BOOL,
		[ANNOTATION(uint_value)] = GENERIC(uint_value),
		[ANNOTATION(pointer_value)] = GENERIC(uint_value),
		[ANNOTATION(int_value)] = GENERIC(int_value),
		[ANNOTATION(double_value)] = GENERIC_FIELD_REAL,
		[ANNOTATION(string_value)] = GENERIC(str_value),
		[ANNOTATION(legacy_json_value)] = GENERIC(str_value),
		[ANNOTATION(string_value_iid)] = GENERIC(str_value),
	};

	if (field.number == ANNOTATION(string_value_iid))
		field.bytes = interned(in, FIELD_InternedData_debug_annotation_string_values,
				       field.value);
	if (field.number < ARRAY_SIZE(generic_numbers) && generic_numbers[field.number])
		put_value(in->out, path, generic_numbers[field.number], field.value, field.bytes);
}

static void put_named(const struct flattening *in, struct span annotation, const char *parent,
		      int depth);

static void put_annotation(const struct flattening *in, struct span annotation, const char *path,
			   int depth)
{
	struct wire_field field;
	unsigned index = 0;

	if (depth > MOST_DEPTH)
		return;
	WIRE_FOR_EACH(field, annotation) {
		char element[LONGEST_PATH];

		if (field.number == ANNOTATION(dict_entries)) {
			put_named(in, field.bytes, path, depth + 1);
		} else if (field.number == ANNOTATION(array_values)) {
			snprintf(element, sizeof(element), "%.100s[%u]", path, index++);
			put_annotation(in, field.bytes, element, depth + 1);
		} else {
			put_scalar(in, path, field);
		}
	}
}

static void put_named(const struct flattening *in, struct span annotation, const char *parent,
		      int depth)
{
	struct span name = wire_find(annotation, ANNOTATION(name)).bytes;
	char path[LONGEST_PATH];

	if (!name.size)
		name = interned(in, FIELD_InternedData_debug_annotation_names,
				wire_find(annotation, ANNOTATION(name_iid)).value);
	snprintf(path, sizeof(path), "%.100s.%.*s", parent, (int)name.size, name.data);
	put_annotation(in, annotation, path, depth);
}

void annotations_flatten(struct annotations *out, struct span track_event,
			 const struct sequence_state *sequence)
{
	struct flattening in = { out, sequence };
	struct wire_field field;

	WIRE_FOR_EACH(field, track_event)
		if (field.number == FIELD_TrackEvent_debug_annotations)
			put_named(&in, field.bytes, "args", 0);
}
