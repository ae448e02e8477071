#include "report/replay/marker.h"

#include <stdlib.h>

#include "protos/wire.h"
#include "report/read/fields.h"

struct span marker_trim(struct span text)
{
	while (text.size && (text.data[text.size - 1] == '\n' || !text.data[text.size - 1]))
		text.size--;
	return text;
}

static struct span take_part(struct span *rest)
{
	const uint8_t *bar = memchr(rest->data, '|', rest->size);
	struct span part = span_of(rest->data, bar ? (size_t)(bar - rest->data) : rest->size);
	size_t taken = part.size + (bar != NULL);

	*rest = span_of(rest->data + taken, rest->size - taken);
	return part;
}

static bool parse_number(struct span part, uint64_t *number)
{
	char digits[24];
	char *end;

	if (!part.size || part.size >= sizeof(digits))
		return false;
	memcpy(digits, part.data, part.size);
	digits[part.size] = '\0';
	*number = (uint64_t)strtoll(digits, &end, 10);
	return !*end;
}

/* S and F have a name and a cookie. G has a track before them, and H may leave the name out. */
static bool parse_async(char phase, struct span rest, struct name_pool *names, struct mark *mark)
{
	bool has_track = phase == 'G' || phase == 'H';
	struct span scope = take_part(&rest);
	struct span name = has_track ? take_part(&rest) : scope;
	struct span cookie = take_part(&rest);

	mark->kind = phase == 'S' || phase == 'G' ? MARK_BEGIN : MARK_END;
	mark->scope = SCOPE_PROCESS_ID;
	mark->ignores_repeats = !has_track;
	mark->id_scope = name_of(names, scope);
	if (mark->kind == MARK_BEGIN)
		mark->name = name_of(names, name);
	return scope.size && (phase == 'H' || name.size) &&
	       parse_number(phase == 'H' && !cookie.size ? name : cookie, &mark->id);
}

static bool parse_named(char phase, struct span rest, struct name_pool *names, struct mark *mark)
{
	uint64_t value;

	if (phase == 'N' && !take_part(&rest).size)
		return false;

	struct span name = take_part(&rest);
	mark->kind = phase == 'C' ? MARK_COUNTER : MARK_INSTANT;
	if (phase == 'C') {
		if (!parse_number(take_part(&rest), &value))
			return false;
		mark_set_whole(mark, (int64_t)value);
	}
	mark->name = name_of(names, name);
	return name.size;
}

static bool parse_text(struct span text, struct name_pool *names, struct marker *marker)
{
	struct span rest = marker_trim(text);
	uint64_t pid = 0;

	if (!rest.size)
		return false;

	char phase = (char)rest.data[0];
	take_part(&rest);
	bool has_pid = parse_number(take_part(&rest), &pid);
	*marker = (struct marker){ .pid = has_pid ? (int32_t)pid : 0,
				   .is_of_thread = phase == 'B' || phase == 'E' || phase == 'I' };
	if (phase == 'E') {
		marker->mark.kind = MARK_END;
		return true;
	}
	if (!has_pid)
		return false;
	switch (phase) {
	case 'B':
		marker->mark.kind = MARK_BEGIN;
		marker->mark.name =
			name_of(names, rest.size ? rest : span_of_text("[empty slice name]"));
		return true;
	case 'S':
	case 'F':
	case 'G':
	case 'H':
		return parse_async(phase, rest, names, &marker->mark);
	case 'I':
	case 'N':
	case 'C':
		return parse_named(phase, rest, names, &marker->mark);
	default:
		return false;
	}
}

static const struct named_value *either_field(const struct fields *fields, const char *name,
					      const char *other)
{
	return fields_find(fields, name) ?: fields_find(fields, other);
}

static char phase_of_driver(const struct fields *fields)
{
	enum {
		FLAG_BEGIN = 1,
		FLAG_END = 2,
		FLAG_COUNTER = 4
	};
	const struct named_value *type = either_field(fields, "type", "trace_type");
	const struct named_value *begins = fields_find(fields, "trace_begin");
	const struct named_value *flag = fields_find(fields, "flag");

	if (type && type->number)
		return (char)type->number;
	if (begins)
		return begins->number ? 'B' : 'E';
	if (flag && flag->number & (FLAG_BEGIN | FLAG_END))
		return flag->number & FLAG_BEGIN ? 'B' : 'E';
	return flag && flag->number & FLAG_COUNTER ? 'C' : 0;
}

/* Each vendor's event has the parts of a marker as fields, under names of its own. */
static bool parse_driver_event(const struct event *event, struct name_pool *names,
			       struct marker *marker)
{
	static const uint8_t kinds[] = { MARK_BEGIN, MARK_END, MARK_INSTANT, MARK_COUNTER };
	static const char phases[] = "BEIC";
	struct fields fields;

	fields_of_event(&fields, event);

	const char *phase = memchr(phases, phase_of_driver(&fields), sizeof(kinds));
	const struct named_value *name =
		either_field(&fields, "name", "func_name") ?: fields_find(&fields, "trace_name");
	const struct named_value *pid = fields_find(&fields, "pid");
	const struct named_value *value = fields_find(&fields, "value");
	if (!phase)
		return false;
	/* Drivers also write in interrupts and with made-up pids, so only a counter's is of use. */
	*marker = (struct marker){ .mark.kind = kinds[phase - phases],
				   .pid = *phase == 'C' && pid ? (int32_t)pid->number : 0 };
	if (*phase != 'E' && name)
		marker->mark.name = name_of(names, name->text);
	if (*phase == 'C')
		mark_set_whole(&marker->mark, value ? (int64_t)value->number : 0);
	return true;
}

enum marker_form marker_parse(const struct event *event, struct name_pool *names,
			      struct marker *marker)
{
	if (!span_is(name_span(event->type->name), "print"))
		return parse_driver_event(event, names, marker) ? MARKER_VALID : MARKER_MALFORMED;

	struct span text = wire_find(event->payload, FIELD_PrintFtraceEvent_buf).bytes;
	if (parse_text(text, names, marker))
		return MARKER_VALID;
	return text.size > 1 && text.data[1] == '|' && text.data[0] &&
			       strchr("BCFGHINS", text.data[0])
		       ? MARKER_MALFORMED
		       : MARKER_PLAIN_TEXT;
}
