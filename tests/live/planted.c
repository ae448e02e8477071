#include "tests/live/planted.h"

#include <fnmatch.h>
#include <unistd.h>

#define ATTEMPTS 4

/* The kind, culprit and path of the largest row, then the path's longest thread. */
static const char *const expected[][2] = {
	{ "spin", "running - - stalls" },
	{ "preempted", "cpu_wait hog - stalls" },
	{ "late_wakeup", "cpu_wait hog - stalls" },
	{ "throttled", "throttled - /tracetap-stalls-* stalls" },
	{ "interrupt", "interrupt - - stalls" },
	{ "mutex", "lock refresher - refresher" },
	{ "condition", "lock computer - computer" },
	{ "flock", "lock locker /*/whole.lock locker" },
	{ "range_lock", "lock locker /*/range.lock locker" },
	{ "inode_lock", "lock extender - extender" },
	{ "chain", "lock client - server" },
	{ "pipe", "pipe producer - producer" },
	{ "pipe_epoll", "pipe producer - producer" },
	{ "full_pipe", "pipe consumer - consumer" },
	{ "unix_socket", "network server - server" },
	{ "unix_poll", "network server - server" },
	{ "tcp", "network server - server" },
	{ "tcp_epoll", "network server - server" },
	{ "eventfd", "other notifier - notifier" },
	{ "terminal", "other typist - typist" },
	{ "child", "child slow-child - slow-child" },
	{ "sleep", "timer - - stalls" },
	{ "poll_timeout", "timer - - stalls" },
	{ "futex_timeout", "timer - - stalls" },
	{ "fsync", "disk * /*/journal.log *" },
	{ "direct_read", "disk * /*/direct.dat *" },
	{ "cold_read", "disk * /*/cold.dat *" },
	{ "page_fault", "page_fault * /*/mapped.dat *" },
	{ "memory", "memory - - stalls" },
};

const char *planted_command(const char *names)
{
	return test_format("sh -c 'echo $$ >stalls.pid; exec stalls %s'", names);
}

/* One line for each slice that meets jq's `condition`, slowest first. */
static const char *explain_slices(const char *trace, const char *condition)
{
	return shell_ok("tracetap explain --json --slice '*' --top 0 %s | jq -j '.subjects[] | "
			"select(%s) | "
			"\"\\n\\(.name): \\(.time[0] | \"\\(.kind) \\(.by.name // \"-\") "
			"\\(.path // \"-\")\") \\(.steps | max_by(.ns).thread.name);\\(.kinds)\"'",
			trace, condition);
}

/* NULL if it is as expected. */
static const char *find_fault(const char *lines, size_t index)
{
	const char *start = test_format("\n%s: ", expected[index][0]);
	const char *line = strstr(lines, start);

	if (!line)
		return test_format("there is no slice %s", expected[index][0]);
	line += strlen(start);
	if (fnmatch(expected[index][1], test_format("%.*s", (int)strcspn(line, ";"), line), 0) == 0)
		return NULL;
	return test_format("%s is not '%s' but %.*s", expected[index][0], expected[index][1],
			   (int)strcspn(line, "\n"), line);
}

void planted_assert(const char *trace, const char *stall)
{
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(expected) && strcmp(expected[i][0], stall) != 0)
		i++;

	/* The trace has the slices of neighbouring tests too. */
	const char *fault =
		find_fault(explain_slices(trace, test_format(".pid == %s",
							     test_read_file("stalls.pid", NULL))),
			   i);
	ck_assert_msg(!fault, "%s", fault);
}

/* Returns the names of those that came out otherwise, and keeps what it could not plant. */
static const char *plant(const char *names, const char **fault, const char **unplanted)
{
	const char *output = shell_ok("tracetap -q --explain -o t.pftrace -- stalls %s", names);
	const char *lines = explain_slices("t.pftrace", "true");
	const char *again = "";

	*unplanted = *unplanted ?: strstr(output, "cannot plant ");
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		if (!strstr(test_format("%s ", names), test_format(" %s ", expected[i][0])) ||
		    strstr(output, test_format("cannot plant %s:", expected[i][0])) ||
		    !find_fault(lines, i))
			continue;
		*fault = find_fault(lines, i);
		again = test_format("%s %s", again, expected[i][0]);
	}
	return again;
}

void planted_stalls_check(bool with_memory, bool is_beside_load)
{
	const char *names = "";
	const char *fault = NULL;
	const char *unplanted = NULL;
	struct job load = { 0 };

	if (shell("chrt -f 1 true").status)
		test_skip("real-time priorities are refused here");
	/* It goes with the test's directory, so that a test that fails leaves no load behind. */
	test_write_file("running", "");
	/* Like a build: more processes than CPUs, which come and go. */
	if (is_beside_load)
		load = job_start("sh -c 'for i in $(seq $(($(nproc) + 1))); do "
				 "while [ -e running ]; do "
				 "seq 300000 | sort >/dev/null; done & done; wait'");
	for (size_t i = 0; i < ARRAY_SIZE(expected) - !with_memory; i++)
		names = test_format("%s %s", names, expected[i][0]);
	/* A hypervisor can take a CPU away for longer than a stall lasts, which is then no longer
	 * one. */
	for (int attempt = 0; *names && attempt < ATTEMPTS; attempt++)
		names = plant(names, &fault, &unplanted);
	unlink("running");
	if (is_beside_load)
		job_wait(&load);
	ck_assert_msg(!*names, "wrong:%s; %s", names, fault);
	if (unplanted)
		test_skip("%.*s", (int)strcspn(unplanted, "\n"), unplanted);
}
