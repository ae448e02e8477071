#include "tests/report/fixture.h"

#include <stdarg.h>

#include "base/cleanup.h"

void write_trace_pieces(const char *first, ...)
{
	const char *text = first;
	va_list pieces;

	va_start(pieces, first);
	for (const char *piece; (piece = va_arg(pieces, const char *));)
		text = test_format("%s%s", text, piece);
	va_end(pieces);
	test_need_program("protoc");
	test_write_file("t.txtpb", text);
	shell_ok("protoc -I '%s' --encode=Trace protos/trace.proto <t.txtpb >t.pftrace",
		 test_source_path("."));
}

const char *report_text(const char *options)
{
	return shell_ok("tracetap report %s t.pftrace", options);
}

const char *dump_text(const char *options)
{
	return shell_ok("tracetap dump %s t.pftrace | tr -s ' ' | sed 's/^ //'", options);
}

json_t *report_json(const char *options)
{
	static json_t *last;
	json_error_t error;

	json_decref(last);
	last = json_loads(report_text(test_format("--json %s", options)), JSON_ALLOW_NUL, &error);
	ck_assert_msg(last, "line %d: %s", error.line, error.text);
	return last;
}

json_t *json_at(json_t *root, const char *path)
{
	for (const char *rest = path; root && *rest; rest += strspn(rest, "/")) {
		size_t size = strcspn(rest, "/");

		root = json_is_array(root) ? json_array_get(root, (size_t)atoi(rest))
					   : json_object_getn(root, rest, size);
		rest += size;
	}
	if (!root)
		ck_abort_msg("there is no %s", path);
	return root;
}

long long number_at(json_t *root, const char *path)
{
	json_t *value = json_at(root, path);

	if (!json_is_integer(value))
		ck_abort_msg("%s is no integer", path);
	return json_integer_value(value);
}

static bool matches(json_t *value, json_t *pattern)
{
	bool all = value && json_typeof(value) == json_typeof(pattern);
	const char *key;
	json_t *part;
	size_t i;

	if (!json_is_object(pattern) && !json_is_array(pattern))
		return json_equal(value, pattern);
	json_object_foreach(pattern, key, part)
		all &= matches(json_object_get(value, key), part);
	json_array_foreach(pattern, i, part) all &= matches(json_array_get(value, i), part);
	return all && json_array_size(value) == json_array_size(pattern);
}

static bool matches_text(json_t *value, const char *pattern)
{
	AUTO_FREE char *text = strdup(pattern);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';

	json_t *parsed = json_loads(text, JSON_DECODE_ANY, NULL);
	if (!parsed)
		ck_abort_msg("bad pattern: %s", pattern);

	bool result = matches(value, parsed);
	json_decref(parsed);
	return result;
}

void assert_json(json_t *root, const char *path, const char *pattern)
{
	json_t *value = json_at(root, path);
	AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

	ck_assert_msg(matches_text(value, pattern), "%s is not %s but %.2500s", path, pattern,
		      text);
}

json_t *json_entry(json_t *list, const char *key, const char *pattern)
{
	json_t *found = NULL;
	json_t *entry;
	size_t i;

	json_array_foreach(list, i, entry)
	{
		if (!matches_text(json_object_get(entry, key), pattern))
			continue;
		ck_assert_msg(!found, "two entries have the %s %s", key, pattern);
		found = entry;
	}
	ck_assert_msg(found, "no entry has the %s %s", key, pattern);
	return found;
}
