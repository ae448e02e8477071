#include "report/dump/line.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/json_values.h"
#include "report/read/message.h"

#define NAME_WIDTH 15

static const char *const context_names[] = { [CONTEXT_TASK] = "task",
					     [CONTEXT_SOFTIRQ] = "softirq",
					     [CONTEXT_HARDIRQ] = "hardirq",
					     [CONTEXT_NMI] = "nmi" };

static bool repeats_last(const struct fields *fields, size_t i)
{
	const struct named_value *field = &fields->items[i];

	return i > 0 && i < fields->count && field->name.size &&
	       field->name.size == field[-1].name.size &&
	       memcmp(field->name.data, field[-1].name.data, field->name.size) == 0;
}

static void print_text(struct span text, FILE *out)
{
	if (text.size && !memchr(text.data, ' ', text.size) && !memchr(text.data, '"', text.size)) {
		text_print_escaped(out, text);
		return;
	}
	fputc('"', out);
	for (const uint8_t *quote; text.size && (quote = memchr(text.data, '"', text.size));) {
		size_t size = (size_t)(quote - text.data);

		text_print_escaped(out, span_of(text.data, size));
		fputs("\\\"", out);
		text = span_of(quote + 1, text.size - size - 1);
	}
	text_print_escaped(out, text);
	fputc('"', out);
}

static void print_hex(struct span bytes, FILE *out)
{
	for (size_t i = 0; i < bytes.size; i++)
		fprintf(out, "%02x", bytes.data[i]);
}

static void print_value(const struct named_value *field, FILE *out)
{
	switch (field->kind) {
	case VALUE_UNSIGNED:
		/* Numbers this large are addresses or masks. */
		fprintf(out, field->number >> 44 ? "0x%" PRIx64 : "%" PRIu64, field->number);
		break;
	case VALUE_SIGNED:
		fprintf(out, "%" PRId64, (int64_t)field->number);
		break;
	case VALUE_REAL:
		fprintf(out, "%.15g", double_of_bits(field->number));
		break;
	case VALUE_BOOL:
		fputs(field->number ? "true" : "false", out);
		break;
	case VALUE_TEXT:
		print_text(field->text, out);
		break;
	case VALUE_BYTES:
		print_hex(field->text, out);
		break;
	}
}

static void print_id(int32_t id, int width, FILE *out)
{
	if (id == LINE_UNKNOWN)
		fprintf(out, "%*s ", width, "-");
	else
		fprintf(out, "%*d ", width, id);
}

void dump_line_print(const struct dump_line *line, FILE *out)
{
	uint64_t distance = (uint64_t)(line->time < 0 ? -line->time : line->time);
	struct span name = line->thread_name ? name_span(line->thread_name) : span_of_text("-");
	char seconds[32];

	snprintf(seconds, sizeof(seconds), "%s%" PRIu64 ".%09" PRIu64, line->time < 0 ? "-" : "",
		 distance / NS_PER_S, distance % NS_PER_S);
	fprintf(out, "%13s ", seconds);
	print_id(line->cpu, 3, out);
	print_id(line->pid, 7, out);
	print_id(line->tid, 7, out);
	print_text(name, out);
	fprintf(out, "%*s ", (int)(NAME_WIDTH - MIN(name.size, NAME_WIDTH)), "");
	print_text(line->event, out);
	for (size_t i = 0; i < line->fields.count; i++) {
		if (repeats_last(&line->fields, i)) {
			fputc(',', out);
		} else {
			fputc(' ', out);
			text_print_escaped(out, line->fields.items[i].name);
			fputc('=', out);
		}
		print_value(&line->fields.items[i], out);
	}
	if (line->context > CONTEXT_TASK)
		fprintf(out, " [%s]", context_names[line->context]);
	fputc('\n', out);
}

static json_t *hex_json(struct span bytes)
{
	AUTO_FREE char *text = calloc(bytes.size + 1, 2);

	for (size_t i = 0; text && i < bytes.size; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes.data[i]);
	return json_string(text);
}

static json_t *value_json(const struct named_value *field)
{
	switch (field->kind) {
	case VALUE_UNSIGNED:
		return json_of_unsigned(field->number);
	case VALUE_SIGNED:
		return json_integer((json_int_t)field->number);
	case VALUE_REAL:
		return json_of_real(double_of_bits(field->number));
	case VALUE_BOOL:
		return json_boolean(field->number);
	case VALUE_TEXT:
		return json_of_text(field->text);
	default:
		return hex_json(field->text);
	}
}

static json_t *fields_json(const struct fields *fields)
{
	json_t *object = json_object();

	for (size_t i = 0; object && i < fields->count; i++) {
		AUTO_FREE char *key = text_escape(fields->items[i].name);
		json_t *value = value_json(&fields->items[i]);

		if (repeats_last(fields, i + 1))
			value = json_pack("[o]", value);
		while (repeats_last(fields, i + 1))
			json_list_add(&value, value_json(&fields->items[++i]));
		if (json_object_set_new(object, key, value) != 0) {
			json_decref(object);
			object = NULL;
		}
	}
	return object;
}

static json_t *id_json(int32_t id)
{
	return id == LINE_UNKNOWN ? json_null() : json_integer(id);
}

bool dump_line_print_json(const struct dump_line *line, FILE *out)
{
	json_t *object = json_pack(
		"{sI sI so so so so so so ss?}", "time_ns", (json_int_t)line->time, "ts",
		(json_int_t)line->timestamp, "cpu", id_json(line->cpu), "pid", id_json(line->pid),
		"tid", id_json(line->tid), "thread", json_of_name(line->thread_name), "event",
		json_of_text(line->event), "fields", fields_json(&line->fields), "context",
		context_names[line->context]);
	AUTO_FREE char *text = json_dumps(object, JSON_OUTPUT_FLAGS | JSON_COMPACT);

	json_decref(object);
	if (text)
		fprintf(out, "%s\n", text);
	return text;
}
