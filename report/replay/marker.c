#include "report/replay/marker.h"

#include <stdlib.h>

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
		mark->value = (double)(int64_t)value;
	}
	mark->name = name_of(names, name);
	return name.size;
}

bool marker_parse(struct span text, struct name_pool *names, struct marker *marker)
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
