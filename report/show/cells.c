#include "report/show/cells.h"

#include <ctype.h>

#include "base/units.h"
#include "report/read/names.h"

void cell_text_value(struct cell *cell, const json_t *value)
{
	cell_print(cell, "%s", json_string_length(value) ? json_string_value(value) : "(no name)");
}

void cell_integer(struct cell *cell, const json_t *value)
{
	cell_print(cell, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
}

static void print_amount(struct cell *cell, const json_t *value,
			 struct units_text (*show)(uint64_t))
{
	if (json_integer_value(value) > 0)
		cell_print(cell, "%s", show((uint64_t)json_integer_value(value)).text);
}

void cell_count(struct cell *cell, const json_t *value)
{
	print_amount(cell, value, units_count);
}

void cell_bytes(struct cell *cell, const json_t *value)
{
	print_amount(cell, value, units_size);
}

void cell_duration(struct cell *cell, const json_t *value)
{
	print_amount(cell, value, units_time);
}

void cell_real(struct cell *cell, const json_t *value)
{
	double number = json_number_value(value);
	double size = number < 0 ? -number : number;

	if (!json_is_number(value))
		return;
	if (size >= 1000 && size < 1e7)
		cell_print(cell, "%s%s", number < 0 ? "-" : "", units_count((uint64_t)size).text);
	else if (size >= 1e7 && size < 1e12)
		cell_print(cell, size < 1e9 ? "%.4gM" : "%.4gG", number / (size < 1e9 ? 1e6 : 1e9));
	else
		cell_print(cell, "%.4g", number);
}

void cell_moment(struct cell *cell, const json_t *value)
{
	cell_print(cell, "%.4fs", json_number_value(value) / 1e9);
}

static const char *without_folder(const char *name)
{
	return (const char *)name_without_folder(span_of_text(name)).data;
}

void cell_task(struct cell *cell, const json_t *task)
{
	const char *name = without_folder(member_text(task, "name"));
	json_int_t id = member_integer(task, json_object_get(task, "tid") ? "tid" : "pid");

	cell_print(cell, "%s", name);
	if (id)
		cell_print(cell, "%s%" JSON_INTEGER_FORMAT, *name ? " " : "", id);
}

void cell_shell_word(struct cell *cell, const json_t *value)
{
	const char *text = json_string_length(value) ? json_string_value(value) : "";
	bool is_plain = *text;

	for (const char *at = text; *at; at++)
		is_plain &= isalnum((unsigned char)*at) || strchr("_./:-", *at);
	if (is_plain) {
		cell_print(cell, "%.200s", text);
		return;
	}
	cell_print(cell, "'");
	for (size_t i = 0; text[i] && i < 200; i++)
		cell_print(cell, text[i] == '\'' ? "'\\%c'" : "%c", text[i]);
	cell_print(cell, "'");
}

void cell_process_command(struct cell *cell, const json_t *process)
{
	const char *name = member_text(process, "name");
	const char *line = member_text(process, "cmdline");

	cell_print(cell, "%s", *name ? without_folder(name) : "(no name)");
	if (strncmp(line, name, strlen(name)) == 0)
		cell_print(cell, "%s", line + strlen(name));
}

static bool names_file(const char *word, size_t size)
{
	const char *dot = memrchr(word, '.', size);

	return dot && *word != '-' && isalpha((unsigned char)dot[1]) &&
	       !memchr(dot, '/', size - (size_t)(dot - word));
}

/* The first argument that looks like a file, or rather the first such that follows no option. */
static char *find_operand(char *arguments)
{
	char *first = NULL;
	bool follows_option = false;

	for (char *word = arguments; *(word += strspn(word, " "));) {
		size_t size = strcspn(word, " ");

		if (names_file(word, size) && !follows_option)
			return word;
		if (names_file(word, size) && !first)
			first = word;
		follows_option = *word == '-';
		word += size;
	}
	return first;
}

void shorten_command(char *line, size_t width)
{
	static const char gap[] = " …";
	char *arguments = line + strcspn(line, " ");
	char *operand = find_operand(arguments);
	char *end = operand ? operand + strcspn(operand, " ") : line;

	if (!operand || (size_t)(end - line) < width)
		return;

	char *slash = memrchr(operand, '/', (size_t)(end - operand));
	char *kept = slash ? slash : operand - 1;
	if ((size_t)(kept - arguments) <= strlen(gap))
		return;
	memcpy(arguments, gap, sizeof(gap) - 1);
	memmove(arguments + strlen(gap), kept, strlen(kept) + 1);
}

void cell_wakeup_holder(struct cell *cell, const json_t *wakeup)
{
	json_int_t latency = member_integer(wakeup, "latency_ns");

	cell_task(cell, json_object_get(wakeup, "held_by"));
	if (!cell->text[0])
		cell_print(cell, "(unknown)");
	else if (latency)
		cell_print(cell, " (%.0f%%)",
			   100 * (double)member_integer(wakeup, "held_ns") / (double)latency);
}

void cell_group(struct cell *cell, const json_t *group)
{
	const char *type = member_text(group, "type");
	const char *name = member_text(group, "name");
	/* Container tools show as much of an id. */
	bool is_id = strcmp(type, "container") == 0 && strlen(name) == 64;

	if (strcmp(type, "unit") != 0)
		cell_print(cell, "%s ", type);
	cell_print(cell, "%.*s", is_id ? 12 : (int)LIMIT_NAME_LENGTH, name);
}

void cell_file_use(struct cell *cell, const json_t *file)
{
	cell_print(cell, "%s%s", member_integer(file, "reads") ? "r" : "",
		   member_integer(file, "writes") ? "w" : "");
}

void cell_file_syncs(struct cell *cell, const json_t *file)
{
	const json_t *sync = json_object_get(file, "sync");

	if (json_is_object(sync))
		cell_print(cell, "%s, %s",
			   units_count((uint64_t)member_integer(sync, "count")).text,
			   units_time((uint64_t)member_integer(sync, "max_ns")).text);
}

void cell_file_users(struct cell *cell, const json_t *file)
{
	const json_t *users = json_object_get(file, "processes");

	if (json_array_size(users) > 1)
		cell_print(cell, "%s +%zu",
			   without_folder(member_text(json_array_get(users, 0), "name")),
			   json_array_size(users) - 1);
	else
		cell_task(cell, json_array_get(users, 0));
}

void cell_file_path(struct cell *cell, const json_t *file)
{
	size_t count = json_array_size(json_object_get(file, "paths"));

	cell_print(cell, "%s", member_text(file, "path"));
	if (count > 1)
		cell_print(cell, " (+%zu)", count - 1);
	if (count)
		return;
	cell_print(cell, "(inode %s", member_text(file, "inode"));
	if (json_is_integer(json_object_get(file, "inode")))
		cell_integer(cell, json_object_get(file, "inode"));
	cell_print(cell, " on %s)", member_text(file, "device"));
}

void cell_counter_name(struct cell *cell, const json_t *counter)
{
	cell_text_value(cell, json_object_get(counter, "name"));
	if (*member_text(counter, "unit"))
		cell_print(cell, " (%s)", member_text(counter, "unit"));
}

void cell_event_name(struct cell *cell, const json_t *event)
{
	cell_text_value(cell, json_object_get(event, "name"));
	if (strcmp(member_text(event, "kind"), "packet") == 0)
		cell_print(cell, " (packets)");
	else if (strcmp(member_text(event, "name"), "track_event") == 0)
		cell_print(cell, " (slice ends, and others with no category)");
}
