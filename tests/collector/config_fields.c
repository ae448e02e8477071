/* docs/config-fields.md against the .proto files, and against what the program says. */
#include <stdlib.h>

#include "base/map.h"
#include "protos/config.pb-c.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static const struct section {
	const ProtobufCMessageDescriptor *message;
	const char *before, *after; /* a config that has the section's fields in between */
	bool needs_kernel;
} sections[] = {
#define TEST_SOURCE "data_sources { config { name: 'tracetap.test' for_testing { seed: 1 }"
	{ &trace_config__descriptor, TEST_SOURCE "} }", "" },
	{ &data_source_config__descriptor, TEST_SOURCE, "} }" },
	{ &process_stats_config__descriptor,
	  "data_sources { config { name: 'linux.process_stats' process_stats_config {", "} } }" },
	{ &ftrace_config__descriptor,
	  "data_sources { config { name: 'linux.ftrace' ftrace_config { ftrace_events: "
	  "'sched_switch'",
	  "} } }", true },
	{ &perf_event_config__descriptor,
	  "data_sources { config { name: 'linux.perf' perf_event_config {", "} } }", true },
	{ &inode_file_config__descriptor },
	{ &sys_stats_config__descriptor },
	{ &system_info_config__descriptor },
	{ &test_config__descriptor },
	{ &track_event_config__descriptor },
};

#define SECTIONS_WITH_IDLE_FIELDS 5

/* The text of the second column, by each `name` in the first. */
static struct map rows_of(const struct section *section)
{
	char *page = test_read_file(test_source_path("docs/config-fields.md"), NULL);
	char *rest = strstr(page, test_format("\n## %s\n", section->message->name));
	struct map rows = MAP_OF(const char *);

	ck_assert_msg(rest, "no section on %s", section->message->name);
	rest += strlen("\n## ");
	for (char *line; (line = strsep(&rest, "\n")) && line[0] != '#';) {
		if (strncmp(line, "| `", 3) != 0)
			continue;
		line++;
		char *names = strsep(&line, "|");
		for (char *name; strsep(&names, "`") && (name = strsep(&names, "`"));)
			*(const char **)map_put(&rows, name, strlen(name), NULL) = line;
	}
	return rows;
}

/* Such a row stands for all the fields inside its message. */
static bool covers_message(const char *text, const ProtobufCMessageDescriptor *message)
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (sections[i].message == message)
			return strstr(text, message->name);
	return !message->n_fields || strstr(text, "No effect") || strstr(text, "Passed on");
}

static void take_rows(struct map *rows, const ProtobufCMessageDescriptor *message,
		      const char *prefix)
{
	for (size_t i = 0; i < message->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->fields[i];
		const char *path = test_format("%s%s", prefix, field->name);
		const char **row = map_find(rows, path, strlen(path));
		const ProtobufCMessageDescriptor *inner =
			field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;

		ck_assert_msg(row || (inner && inner->n_fields), "the page lacks %s", path);
		if (inner && !(row && covers_message(*row, inner)))
			take_rows(rows, inner, test_format("%s.", path));
		if (row)
			map_remove(rows, row);
	}
}

TEST_LOOP(the_page_has_every_field_and_no_other, ARRAY_SIZE(sections))
{
	struct map rows = rows_of(&sections[_i]);

	take_rows(&rows, sections[_i].message, "");
	ck_assert_msg(!map_count(&rows), "there is no field %s", map_key(map_first(&rows)).data);
}

static const char *setting_of(const ProtobufCMessageDescriptor *message, const char *path)
{
	const char *name = test_keep(strndup(path, strcspn(path, ".")));
	const char *inner = path + strlen(name);
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(message, name);

	if (field->type != PROTOBUF_C_TYPE_MESSAGE)
		return test_format("%s: %s", name,
				   field->type == PROTOBUF_C_TYPE_STRING ? "'a'" : "1");
	return test_format("%s { %s %s }", name, strcmp(name, "buffers") == 0 ? "size_kb: 4" : "",
			   *inner ? setting_of(field->descriptor, inner + 1) : "");
}

TEST_LOOP(each_field_with_no_effect_gets_a_warning, SECTIONS_WITH_IDLE_FIELDS)
{
	const struct section *section = &sections[_i];

	if (section->needs_kernel)
		test_need_kernel();
	struct map rows = rows_of(section);
	for (const char **row = map_first(&rows); row; row = map_next(row)) {
		const char *path = (const char *)map_key(row).data;

		if (!strstr(*row, "No effect"))
			continue;
		test_write_file("config.pbtxt",
				test_format("buffers { size_kb: 4 } %s %s %s", section->before,
					    setting_of(section->message, path), section->after));
		assert_contains(shell_ok("tracetap check config.pbtxt 2>&1"),
				test_format("%s has no effect",
					    strrchr(path, '.') ? strrchr(path, '.') + 1 : path));
	}
	map_clear(&rows, NULL);
}
