#include "kernel/decode/format.h"

#include <traceevent/event-parse.h>

#include "base/cleanup.h"
#include "kernel/decode/print_format.h"

/* The kernel allows sub-buffers of 128 pages, and pages of 64 KiB. */
#define MAX_PAGE_SIZE (8 * MIB)
#define MAX_FIELD_LINE 1024
#define MAX_FIELDS 1024

static void tep_cleanup(struct tep_handle **tep)
{
	tep_free(*tep);
}

/* libtraceevent gives up on a whole format at one bad line, so it gets one line at a time. */
static const struct tep_format_field *parse_line(struct tep_handle *tep, struct span line)
{
	char text[MAX_FIELD_LINE + 64];
	struct tep_event *event = NULL;

	if (line.size > MAX_FIELD_LINE)
		return NULL;
	int size =
		snprintf(text, sizeof(text), "name: e\nID: 1\nformat:\n%.*s\n\n\nprint fmt: \"\"\n",
			 (int)line.size, line.data);
	tep_parse_format(tep, &event, text, (unsigned long)size, "");
	return event ? event->format.common_fields : NULL;
}

static enum field_place place_of(const struct tep_format_field *parsed)
{
	if (strstr(parsed->type, "__rel_loc"))
		return PLACE_REL_LOC;
	if (strstr(parsed->type, "__data_loc"))
		return PLACE_DATA_LOC;
	return parsed->size == 0 ? PLACE_REST : PLACE_FIXED;
}

static bool is_usable(const struct tep_format_field *parsed, size_t max_size)
{
	if (!parsed || !parsed->name || !parsed->type || parsed->offset < 0 || parsed->size < 0)
		return false;
	enum field_place place = place_of(parsed);
	return (size_t)parsed->offset + (size_t)parsed->size <= max_size &&
	       (place == PLACE_FIXED || place == PLACE_REST || parsed->size == 4);
}

static bool add_field(struct event_format *format, const struct tep_format_field *parsed)
{
	AUTO_FREE char *name = strdup(parsed->name);
	AUTO_FREE char *type = strdup(parsed->type);

	if (!name || !type || !ARRAY_RESERVE(&format->fields, 1))
		return false;
	format->fields.items[format->fields.count++] = (struct format_field){
		.is_common = span_starts_with(span_of_text(parsed->name), "common_"),
		.name = TAKE(name),
		.type = TAKE(type),
		.offset = (uint32_t)parsed->offset,
		.size = (uint32_t)parsed->size,
		.place = place_of(parsed),
		.is_array = place_of(parsed) != PLACE_FIXED || parsed->flags & TEP_FIELD_IS_ARRAY,
		.is_signed = parsed->flags & TEP_FIELD_IS_SIGNED,
	};
	return true;
}

static int parse_fields(struct event_format *format, const char *text, size_t max_size,
			struct error *err)
{
	AUTO(tep_cleanup) struct tep_handle *tep = tep_alloc();

	if (!tep)
		return error_no_memory(err);
	tep_set_loglevel(TEP_LOG_NONE);
	for (const char *line = text; (line = strstr(line, "\tfield:"));) {
		const char *end = strchrnul(line, '\n');
		const struct tep_format_field *parsed = NULL;

		if (format->fields.count + format->odd_fields < MAX_FIELDS)
			parsed = parse_line(tep, span_of(line, (size_t)(end - line)));
		if (!is_usable(parsed, max_size))
			format->odd_fields++;
		else if (!add_field(format, parsed))
			return error_no_memory(err);
		line = end;
	}
	return 0;
}

static char *copy_text(struct span text)
{
	return strndup(text.size ? (const char *)text.data : "", text.size);
}

int format_parse(struct event_format *format, struct span text, const struct page_layout *layout,
		 struct error *err)
{
	AUTO_FREE char *copy = copy_text(text);

	if (!copy)
		return error_no_memory(err);
	const char *id = strstr(copy, "\nID: ");
	unsigned long number = id ? strtoul(id + strlen("\nID: "), NULL, 10) : 0;
	if (number == 0 || number > UINT16_MAX)
		return error_say(err, EINVAL, "its format has no valid ID line");
	format->id = (unsigned)number;

	char *print = strstr(copy, "\nprint fmt: ");
	if (print)
		*print++ = '\0';
	if (parse_fields(format, copy, layout->size, err) < 0)
		return -err->code;
	if (print)
		print_format_scan(format->fields.items, format->fields.count,
				  print + strlen("print fmt: "));
	for (size_t i = 0; i < format->fields.count; i++)
		field_classify(&format->fields.items[i], layout->word_size);
	return 0;
}

void format_clear(struct event_format *format)
{
	for (size_t i = 0; i < format->fields.count; i++) {
		free(format->fields.items[i].name);
		free(format->fields.items[i].type);
	}
	free(format->fields.items);
	*format = (struct event_format){ 0 };
}

const struct format_field *format_find(const struct event_format *format, const char *name)
{
	for (size_t i = 0; i < format->fields.count; i++)
		if (strcmp(format->fields.items[i].name, name) == 0)
			return &format->fields.items[i];
	return NULL;
}

const struct format_field *format_find_number(const struct event_format *format, const char *name,
					      size_t size)
{
	const struct format_field *field = format_find(format, name);

	return field && field_is_number(field) && field->size == size ? field : NULL;
}

const struct format_field *format_find_device(const struct event_format *format)
{
	const struct format_field *found = NULL;

	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];

		if (!field_is_number(field) || field->size < 4)
			continue;
		if (field_is_named_as_device(field))
			return field;
		if (!found && field->kind == KIND_DEVICE)
			found = field;
	}
	return found;
}

int page_layout_parse(struct page_layout *layout, struct span header_page, struct error *err)
{
	AUTO(format_clear) struct event_format header = { 0 };
	AUTO_FREE char *copy = copy_text(header_page);

	if (!copy)
		return error_no_memory(err);
	if (parse_fields(&header, copy, MAX_PAGE_SIZE, err) < 0)
		return -err->code;

	const struct format_field *time = format_find_number(&header, "timestamp", 8);
	const struct format_field *commit = format_find_number(&header, "commit", 8)
						    ?: format_find_number(&header, "commit", 4);
	const struct format_field *data = format_find(&header, "data");
	if (!time || !commit || !data || data->size == 0 || time->offset + 8 > data->offset ||
	    commit->offset + commit->size > data->offset)
		return error_say(err, EINVAL, "events/header_page describes no known page layout");
	*layout = (struct page_layout){
		.time_offset = time->offset,
		.commit_offset = commit->offset,
		.data_offset = data->offset,
		.size = data->offset + data->size,
		.word_size = commit->size,
	};
	return 0;
}
