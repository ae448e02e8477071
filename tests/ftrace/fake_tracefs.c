#include "tests/ftrace/fake_tracefs.h"

#include <sys/stat.h>
#include <tracefs.h>

#include "tests/support/test.h"

void fake_tracefs_put(const char *path, const char *text)
{
	char *whole = test_format("tracing/%s", path);

	for (char *slash = whole; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(whole, 0700);
	}
	test_write_file(whole, text);
}

const char *fake_tracefs_get(const char *path)
{
	return test_read_file(test_format("tracing/%s", path), NULL);
}

struct tracefs_instance *fake_tracefs(void)
{
	static const char *const events[] = {
		"sched/sched_switch",	    "sched/sched_waking",     "sched/sched_process_exec",
		"sched/sched_process_free", "task/task_newtask",      "task/task_rename",
		"irq/irq_handler_entry",    "irq/untyped_irq",	      "raw_syscalls/sys_enter",
		"raw_syscalls/sys_exit",    "signal/signal_generate", "kmem/rss_stat",
	};
	static const char *const files[][2] = {
		{ "events/enable", "0\n" },
		{ "events/sched/enable", "0\n" },
		{ "events/ftrace/print/format", "" },
		{ "events/ftrace/function/format", "" },
		{ "available_tracers", "function_graph function nop\n" },
		{ "current_tracer", "nop\n" },
		{ "kprobe_events", "" },
		{ "set_event", "" },
		{ "tracing_on", "1\n" },
		{ "trace_clock", "[local] global mono boot\n" },
		{ "buffer_size_kb", "7 (expanded: 1408)\n" },
		{ "per_cpu/cpu0/stats", "entries: 0\n" },
		{ "per_cpu/cpu1/stats", "entries: 0\n" },
		{ "instances/theirs/tracing_on", "1\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		fake_tracefs_put(test_format("events/%s/enable", events[i]), "0\n");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		fake_tracefs_put(files[i][0], files[i][1]);
	tracefs_set_tracing_dir("tracing");

	static struct tracefs_instance *top;
	return top = top ?: tracefs_instance_alloc(NULL, NULL);
}
