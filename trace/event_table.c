#include "trace/event_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

static const char table[] = "\n" /* so that every row follows a newline */
#include "protos/ftrace_events.inc"
	;

/* Returns what follows the separator. */
static const char *copy_until(const char *from, char separator, char *to, size_t size)
{
	size_t length = (size_t)(strchrnul(from, separator) - from);

	*(char *)mempcpy(to, from, MIN(length, size - 1)) = '\0';
	return from + length + 1;
}

static bool read_row(const char *row, struct typed_event *event)
{
	char *end;

	if (!*row)
		return false;
	row = copy_until(row, '\t', event->group, sizeof(event->group));
	row = copy_until(row, '\t', event->name, sizeof(event->name));
	event->number = (uint32_t)strtoul(row, &end, 10);
	event->fields = end + 1;
	return true;
}

static const char *row_around(const char *position)
{
	return (const char *)memrchr(table, '\n', (size_t)(position - table)) + 1;
}

static const char *row_after(const char *position)
{
	return strchrnul(position, '\n') + 1;
}

bool event_table_find(const char *group, const char *name, struct typed_event *event)
{
	const char *low = table + 1;
	const char *high = table + sizeof(table) - 1;

	while (low < high) {
		const char *row = row_around(low + (high - low) / 2);

		read_row(row, event);
		int order = strcmp(group, event->group) ?: strcmp(name, event->name);
		if (order == 0)
			return true;
		if (order < 0)
			high = row;
		else
			low = row_after(row);
	}
	return false;
}

bool event_table_next(struct typed_event *event)
{
	return read_row(row_after(event->fields ? event->fields : table), event);
}

bool event_table_find_name(const char *name, struct typed_event *event)
{
	for (event->fields = NULL; event_table_next(event);)
		if (strcmp(event->name, name) == 0)
			return true;
	return false;
}

bool event_table_find_number(uint32_t number, struct typed_event *event)
{
	char column[16];

	snprintf(column, sizeof(column), "\t%u\t", number);
	/* systrace/0 has a number for a name. */
	const char *found = number ? strstr(table, column) : NULL;
	return found && read_row(row_around(found), event);
}

bool typed_event_next_field(const struct typed_event *event, struct typed_field *field)
{
	static const char type_names[][4] = {
		[TYPED_INT32] = "i32",	[TYPED_INT64] = "i64",	[TYPED_UINT32] = "u32",
		[TYPED_UINT64] = "u64", [TYPED_STRING] = "str", [TYPED_BYTES] = "raw",
	};
	const char *at = field->rest ? field->rest : event->fields;
	char *end;

	if (*at == '\n')
		return false;
	field->number = (uint32_t)strtoul(at, &end, 10);
	at = copy_until(end + 1, ':', field->name, sizeof(field->name));
	for (size_t i = 0; i < ARRAY_SIZE(type_names); i++)
		if (memcmp(at, type_names[i], 3) == 0)
			field->type = (enum typed_field_type)i;
	field->rest = at + 3;
	return true;
}

bool typed_event_find_field(const struct typed_event *event, const char *name,
			    struct typed_field *field)
{
	for (field->rest = NULL; typed_event_next_field(event, field);)
		if (strcmp(field->name, name) == 0)
			return true;
	return false;
}
