#include "tests/live/ftrace_support.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

const char *ftrace_config(const char *fields)
{
	return test_format(
		"data_sources { config { name: 'linux.ftrace' ftrace_config { %s } } }\n", fields);
}

struct job ftrace_record(const char *format, ...)
{
	char fields[KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(fields, sizeof(fields), format, args);
	va_end(args);
	return recording_start_config(ftrace_config(fields));
}

struct outcome ftrace_try(const char *flags, const char *fields)
{
	test_write_file("try.pbtxt", test_format("buffers { size_kb: 4096 } duration_ms: 1 %s",
						 ftrace_config(fields)));
	return shell("tracetap -c try.pbtxt -o try.pftrace %s", flags);
}

void ftrace_pin_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		test_skip("cannot run on CPU %d", cpu);
}

bool ftrace_can_copy_markers(void)
{
	return access(TEST_TRACEFS "/options/copy_trace_marker", F_OK) == 0;
}

static const char *marker_text(const char *name)
{
	return test_format("I|%d|ftrace-test %s", getpid(), name);
}

void ftrace_write_markers(const char *name, int count)
{
	AUTO_FD int fd = open(TEST_TRACEFS "/trace_marker", O_WRONLY | O_CLOEXEC);
	const char *text = marker_text(name);

	/* Perfetto and trace-cmd leave the top level off. Then a write fails after its copies. */
	for (int i = 0; i < count; i++)
		if (write(fd, text, strlen(text)) < 0)
			ck_assert_str_eq(test_read_file(TEST_TRACEFS "/tracing_on", NULL), "0\n");
}

uint64_t ftrace_count_markers(const struct trace_file *trace, const char *name)
{
	return trace_count_markers(trace, marker_text(name));
}

long long ftrace_count_own_slices(const char *pattern)
{
	return trace_query_number(
		FTRACE_TRACE,
		test_format(
			"select count(*) from slice join thread_track t on track_id = t.id join "
			"thread using (utid) where tid = %d and slice.name glob '%s'",
			getpid(), pattern));
}

void ftrace_make_calls(int count)
{
	for (int i = 0; i < count; i++)
		syscall(SYS_getppid);
}

uint64_t ftrace_count_calls(const struct trace_file *trace, int cpu, int tid)
{
	uint64_t count = 0;

	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;

		if (!bundle || (cpu >= 0 && (int)bundle->cpu != cpu))
			continue;
		for (size_t i = 0; i < bundle->n_event; i++)
			count += (bundle->event[i]->sys_enter || bundle->event[i]->sys_exit) &&
				 (tid < 0 || (int)bundle->event[i]->pid == tid);
	}
	return count;
}

const FtraceStats *ftrace_find_stats(const struct trace_file *trace, FtraceStats__Phase phase)
{
	const FtraceStats *last = NULL;

	TRACE_FOR_EACH(packet, trace)
		if (packet->ftrace_stats && packet->ftrace_stats->phase == phase)
			last = packet->ftrace_stats;
	ck_assert_ptr_nonnull(last);
	return last;
}

const char *ftrace_settings(const char *dir)
{
	/* A top-level buffer grows on first use, and a size is rounded up to whole pages. */
	return shell_ok("cd " TEST_TRACEFS "/%s && grep '' tracing_on current_tracer trace_clock "
			"set_event set_event_pid trace_options tracing_cpumask buffer_percent "
			"events/ftrace/print/trigger events/raw_syscalls/*/filter; "
			"cat set_ftrace_filter set_ftrace_pid set_graph_function max_graph_depth "
			"kprobe_events synthetic_events 2>/dev/null; "
			"sed 's/.*expanded: 1408.*/1410/' buffer_size_kb",
			dir);
}

const char *ftrace_instances_of(pid_t pid)
{
	return shell("ls -d " TEST_TRACEFS "/instances/tracetap-%d-*", pid).out;
}

const char *ftrace_read_own(const struct job *recording, const char *file)
{
	return shell_ok("cat " TEST_TRACEFS "/instances/tracetap-%d-*/%s", recording->pid, file);
}

/* A failing test ends without running any clean-up, so a process of its own waits for that. */
static void remove_at_end(const char *path)
{
	int ends[2];
	char byte;

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
	if (fork() != 0) {
		close(ends[0]);
		return;
	}
	setsid();
	dup2(ends[0], STDIN_FILENO);
	closefrom(STDOUT_FILENO);
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	for (int attempt = 0; attempt < 500 && rmdir(path) < 0 && errno == EBUSY; attempt++)
		usleep(10000);
	_exit(0);
}

const char *ftrace_make_instance(void)
{
	const char *path = test_format(TEST_TRACEFS "/instances/test%d", getpid());

	remove_at_end(path);
	ck_assert_int_eq(mkdir(path, 0700), 0);
	return strrchr(path, '/') + 1;
}
