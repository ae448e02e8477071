#include "tests/live/serials.h"

#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

void serials_configure(const char *fields)
{
	test_write_file(
		"config.pbtxt",
		test_format("%s %s data_sources { config { name: 'linux.ftrace' ftrace_config { "
			    "ftrace_events: 'task/task_rename' tids_to_trace: %d "
			    "buffer_size_kb: 4096 } } }",
			    strstr(fields, "buffers") ? "" : "buffers { size_kb: 16384 }", fields,
			    gettid()));
}

struct job serials_record(const char *arguments, const char *fields)
{
	test_need_kernel();
	serials_configure(fields);
	return recording_start("-c config.pbtxt %s", arguments);
}

unsigned serials_emit(unsigned count)
{
	static unsigned last;
	static cpu_set_t one;
	cpu_set_t all;

	if (!CPU_COUNT(&one))
		CPU_SET(sched_getcpu(), &one);
	sched_getaffinity(0, sizeof(all), &all);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	while (count--) {
		char name[16];

		snprintf(name, sizeof(name), "#%u", ++last);
		prctl(PR_SET_NAME, name);
	}
	sched_setaffinity(0, sizeof(all), &all);
	return last;
}

static unsigned scan(const char *path, struct serial_range *range)
{
	const struct trace_file *trace = trace_load(path);
	unsigned count = 0;

	*range = (struct serial_range){ 0 };
	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;

		for (size_t i = 0; bundle && i < bundle->n_event; i++) {
			const TaskRenameFtraceEvent *rename = bundle->event[i]->task_rename;

			if (!rename || *rename->newcomm != '#')
				continue;
			unsigned serial = strtoul(rename->newcomm + 1, NULL, 10);
			if (serial <= range->last)
				ck_abort_msg("%s has %u after %u", path, serial, range->last);
			*range = (struct serial_range){ range->first ?: serial, serial };
			count++;
		}
	}
	return count;
}

struct serial_range serials_in(const char *path)
{
	struct serial_range range;
	unsigned count = scan(path, &range);

	ck_assert_msg(!count || count == range.last - range.first + 1,
		      "%s has only %u of the events %u to %u", path, count, range.first,
		      range.last);
	return range;
}

void serials_assert_range(const char *path, unsigned first, unsigned last)
{
	struct serial_range range = serials_in(path);

	ck_assert_msg(range.first == first && range.last == last, "%s has %u to %u, not %u to %u",
		      path, range.first, range.last, first, last);
}

unsigned serials_count(const char *path)
{
	struct serial_range range;

	return scan(path, &range);
}

int64_t serials_attribute(const char *path, const char *key)
{
	const struct trace_file *trace = trace_load(path);

	TRACE_FOR_EACH(packet, trace) {
		const TraceAttributes *list = packet->trace_attributes;

		for (size_t i = 0; list && i < list->n_attribute; i++)
			if (strcmp(list->attribute[i]->key, key) == 0)
				return list->attribute[i]->long_value;
	}
	ck_abort_msg("%s has no attribute %s", path, key);
	return 0;
}

uint64_t serials_file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : 0;
}
