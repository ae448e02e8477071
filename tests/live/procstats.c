#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define TRACE "trace.pftrace"
#define UNSUPPORTED 77
#define SCAN "scan_all_processes_on_start: true "
#define COUNT_BRIEF "map(select(.name | test(\"^brief-|lifecycle$\"))) | length"
#define THREAD_NAMES "record_thread_names: true "

/* An event that hardly ever fires keeps traces small: naming must not depend on the events. */
static const char *config_with(const char *event, const char *settings)
{
	return test_format("data_sources { config { name: 'linux.ftrace' ftrace_config {"
			   " ftrace_events: '%s' } } }\n"
			   "data_sources { config { name: 'linux.process_stats'"
			   " process_stats_config { %s } } }\n",
			   event ?: "oom/mark_victim", settings);
}

static struct job record(const char *event, const char *settings)
{
	test_need_kernel();
	return recording_start_config(config_with(event, settings));
}

/* Returns its pid. */
static pid_t run(const char *command)
{
	struct job job = job_start("%s", command);
	pid_t pid = job.pid;
	struct outcome outcome = job_wait(&job);

	if (outcome.status == UNSUPPORTED)
		test_skip("%s", outcome.err);
	ck_assert_msg(outcome.status == 0, "%s: %s", command, outcome.err);
	return pid;
}

static struct job start_and_await(const char *command)
{
	struct job job = job_start("%s ready", command);

	test_wait_until(access("ready", F_OK) == 0);
	return job;
}

static void end(struct job *job)
{
	kill(job->pid, SIGKILL);
	job_wait(job);
}

static const char *children_of(const char *path, pid_t pid, const char *columns)
{
	return trace_query(path, test_format("select %s from process c join process p on "
					     "c.parent_upid = p.upid where p.pid = %d",
					     columns, pid));
}

/* The jq filter gets the report's entries for the children of `pid`, oldest first. */
static const char *children(pid_t pid, const char *filter)
{
	return trace_report(TRACE,
			    ".processes | map(select(.ppid == %d)) | sort_by(.start_ns) | %s", pid,
			    filter);
}

static const char *process(pid_t pid, const char *filter)
{
	return trace_report(TRACE, ".processes[] | select(.pid == %d) | %s", pid, filter);
}

/* How many threads of the process have a name that starts so. */
static size_t count_named_threads(pid_t pid, const char *prefix)
{
	struct trace_file *trace = trace_load(TRACE);
	struct map tids = MAP_OF(char);

	TRACE_FOR_EACH(packet, trace) {
		const ProcessTree *tree = packet->process_tree;

		for (size_t i = 0; tree && i < tree->n_threads; i++) {
			const ProcessTree__Thread *thread = tree->threads[i];

			if (thread->tgid == pid && thread->name &&
			    span_starts_with(span_of_text(thread->name), prefix))
				map_put(&tids, &thread->tid, sizeof(thread->tid), NULL);
		}
	}

	size_t count = map_count(&tids);
	map_clear(&tids, NULL);
	return count;
}

static const char *process_row(pid_t pid, const char *columns)
{
	return trace_query(TRACE,
			   test_format("select %s from process where pid = %d", columns, pid));
}

TEST(a_thousand_short_processes_are_named)
{
	test_run_alone();
	struct job recording = record(NULL, "");
	pid_t parent = run("lifecycle short 1000");

	assert_contains(recording_stop(&recording), "processes named");
	ck_assert_str_eq(children(parent, "length"), "1000");
	ck_assert_str_eq(children(parent, COUNT_BRIEF), "1000");
	ck_assert_int_ge(
		atoi(children(
			parent,
			"map(select(.cmdline // \"\" | test(\"^brief-.* nap 300$\"))) | length")),
		900);
	ck_assert_str_eq(
		children_of(TRACE, parent,
			    "count(*), sum(c.name glob 'brief-*' or c.name glob '*/lifecycle'),"
			    "sum(c.cmdline glob 'brief-* nap 300') >= 900"),
		"1000,1000,1\n");
	trace_assert_imports_cleanly(TRACE);
}

TEST(without_the_connector_short_processes_still_get_a_name)
{
	test_need_kernel();
	test_write_file("c.pbtxt",
			test_format("buffers { size_kb: 8192 } %s", config_with(NULL, "")));
	run("lifecycle offline true");

	struct outcome outcome = shell("lifecycle offline tracetap -c c.pbtxt -o " TRACE
				       " -- sh -c 'echo $$; exec lifecycle short 50'");
	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	assert_contains(outcome.err, "a name but no arguments");
	ck_assert_str_eq(children(atoi(outcome.out), COUNT_BRIEF), "50");
}

TEST(a_stopped_recorder_loses_arguments_but_no_names)
{
	struct job recording = record(NULL, "");

	recording_pause(&recording);
	pid_t parent = run("lifecycle short 50");
	kill(recording.pid, SIGCONT);
	recording_stop(&recording);
	ck_assert_str_eq(children(parent, COUNT_BRIEF), "50");
	ck_assert_str_eq(children_of(TRACE, parent, "count(c.name)"), "50\n");
}

TEST(fleeting_threads_belong_to_their_process)
{
	struct job recording = record(NULL, THREAD_NAMES);
	pid_t pid = run("lifecycle threads 200");

	recording_stop(&recording);
	ck_assert_uint_eq(count_named_threads(pid, "fleeting"), 200);
	ck_assert_str_eq(
		trace_query(TRACE,
			    test_format("select count(*), count(distinct upid) from thread join "
					"process using (upid) where pid = %d and "
					"thread.name = 'fleeting'",
					pid)),
		"200,1\n");
}

TEST(exec_rename_and_fork_come_out_right)
{
	struct job recording = record(NULL, THREAD_NAMES);
	pid_t chained = run("sh -c 'exec lifecycle nap 20001'");
	pid_t threaded = run("lifecycle exec-from-thread");
	pid_t renamed = run("lifecycle rename 'new (name)'");
	pid_t forker = run("lifecycle fork-only");

	recording_stop(&recording);
	ck_assert_str_eq(process(chained, ".cmdline"), "lifecycle nap 20001");
	ck_assert_str_eq(process(threaded, ".cmdline"), "successor nap 20000");
	ck_assert_str_eq(process(renamed, ".cmdline"), "lifecycle rename new (name)");
	ck_assert_str_eq(children(forker, ".[].cmdline"), "lifecycle fork-only");
	ck_assert_str_eq(
		trace_query(
			TRACE,
			test_format("select p.cmdline, p.name, t.name from process p join thread t "
				    "using (upid) where tid = pid and pid in (%d, %d, %d) order by "
				    "p.start_ts",
				    chained, threaded, renamed)),
		"\"lifecycle nap 20001\",\"lifecycle\",\"lifecycle\"\n"
		"\"successor nap 20000\",\"successor\",\"lifecycle\"\n"
		"\"lifecycle rename new (name)\",\"lifecycle\",\"new (name)\"\n");
	ck_assert_str_eq(children_of(TRACE, forker, "c.cmdline"), "\"lifecycle fork-only\"\n");
}

TEST(odd_program_names_survive)
{
	struct job recording = record(NULL, "");

	shell_ok("cp \"$(command -v lifecycle)\" 'a (b) c' && cp 'a (b) c' 'bad\xff'");
	pid_t spaced = run("'./a (b) c'");
	pid_t invalid = run("'./bad\xff'");
	recording_stop(&recording);
	ck_assert_str_eq(process(spaced, ".name"), "./a (b) c");
	ck_assert_str_eq(process(invalid, ".name"), "./bad\\xff");
	ck_assert_str_eq(process_row(spaced, "name"), "\"./a (b) c\"\n");
	ck_assert_str_eq(process_row(invalid, "name"), "\"./bad\\xff\"\n");
}

/* The second time, the pid is taken again before the kernel has freed its last owner. */
TEST_LOOP(each_life_of_a_pid_has_its_own_name, 2)
{
	struct job recording = record("sched/sched_process_exit", "");
	pid_t parent = run(_i ? "lifecycle reuse 0" : "lifecycle reuse 100000");

	recording_stop(&recording);
	ck_assert_str_eq(children(parent, "map(.pid) | unique | length"), "1");
	ck_assert_str_eq(children(parent, "map(select(.start_ns).name) | join(\" \")"),
			 "life-0 life-1 life-2");
	ck_assert_str_eq(children_of(TRACE, parent, "count(distinct c.pid)"), "1\n");
	ck_assert_str_eq(
		trace_query(TRACE, test_format("select c.name from process c join process p on "
					       "c.parent_upid = p.upid where p.pid = %d and "
					       "c.start_ts is not null order by c.start_ts",
					       parent)),
		"\"life-0\"\n\"life-1\"\n\"life-2\"\n");
}

TEST(a_scan_has_kernel_threads_zombies_and_ages)
{
	struct job keeper = start_and_await("lifecycle zombie");
	pid_t pid = keeper.pid;
	struct job recording = record(NULL, SCAN "record_process_age: true");

	end(&keeper);
	recording_stop(&recording);
	ck_assert_str_eq(children(pid, ".[].name"), "un (dead) \\xff");
	ck_assert_str_eq(process(pid, ".cmdline"), "lifecycle zombie ready");
	ck_assert_uint_gt(trace_find_process(trace_load(TRACE), pid)->process_start_from_boot, 0);
	ck_assert(trace_find_process(trace_load(TRACE), 2)->is_kthread);
	ck_assert_str_eq(children_of(TRACE, pid, "c.name, p.cmdline, p.start_ts > 0"),
			 "\"un (dead) \\xff\",\"lifecycle zombie ready\",1\n");
	ck_assert_str_eq(process_row(2, "name, extract_arg(arg_set_id, 'is_kthread')"),
			 "\"kthreadd\",1\n");
}

TEST(containerised_tasks_carry_their_own_pids)
{
	struct job recording = record(NULL, "");

	run("lifecycle nested true");
	struct job box = start_and_await("lifecycle nested lifecycle crowd 2");
	pid_t outer = box.pid;
	recording_stop(&recording);
	end(&box);

	struct trace_file *trace = trace_load(TRACE);
	int32_t inner = 0;
	unsigned nested_tids = 0;
	TRACE_FOR_EACH(packet, trace) {
		const ProcessTree *tree = packet->process_tree;

		for (size_t i = 0; tree && i < tree->n_processes; i++)
			if (tree->processes[i]->ppid == outer && tree->processes[i]->n_nspid == 1 &&
			    tree->processes[i]->nspid[0] == 1)
				inner = tree->processes[i]->pid;
		for (size_t i = 0; tree && i < tree->n_threads; i++)
			if (tree->threads[i]->tgid == inner && tree->threads[i]->n_nstid == 1)
				nested_tids |= 1U << tree->threads[i]->nstid[0];
	}
	ck_assert_uint_eq(nested_tids, 1 << 1 | 1 << 2 | 1 << 3);
	trace_assert_imports_cleanly(TRACE);
}

TEST(inside_a_pid_namespace_no_host_pid_gets_its_names)
{
	test_need_kernel();
	test_write_file("c.pbtxt",
			test_format("buffers { size_kb: 8192 } %s", config_with(NULL, SCAN)));
	run("lifecycle nested true");

	struct outcome outcome =
		shell("lifecycle nested tracetap -c c.pbtxt -o " TRACE " -- lifecycle short 5");
	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	assert_contains(outcome.err, "runs in a pid namespace");
	ck_assert_str_eq(
		trace_report(TRACE,
			     ".processes | map(select(.name | "
			     "test(\"(tracetap|lifecycle)$\")).pid) | [min >= 10, length >= 5]"),
		"[true,true]");
	ck_assert_str_eq(trace_query(TRACE,
				     "select sum(pid < 10 and (name glob '*tracetap' or name "
				     "glob '*lifecycle')), sum(name glob '*/lifecycle') >= 5 "
				     "from process"),
			 "0,1\n");
}

TEST(a_scan_of_ten_thousand_threads_loses_no_event)
{
	test_need_kernel();
	if (strtol(test_read_file("/proc/sys/kernel/threads-max", NULL), NULL, 10) < 20000)
		test_skip("this machine allows too few threads");
	test_run_alone();
	struct job crowd = start_and_await("lifecycle crowd 10000");
	struct job load = job_start("lifecycle threads 1000000000");
	pid_t pid = crowd.pid;
	struct job recording = record("sched/sched_process_exit", SCAN THREAD_NAMES);

	end(&load);
	recording_stop(&recording);
	end(&crowd);
	ck_assert_uint_ge(count_named_threads(pid, "lifecycle"), 10000);
	ck_assert_str_eq(trace_report(TRACE, ".trust.events_lost"), "0");
	ck_assert_int_eq(
		trace_query_number(TRACE, test_format("select count(thread.name) from thread "
						      "join process using (upid) where pid = %d",
						      pid)),
		10001);
	trace_assert_imports_cleanly(TRACE);
}

TEST(one_block_names_and_another_polls)
{
	struct job subject = start_and_await("lifecycle crowd 0");
	pid_t pid = subject.pid;

	test_need_kernel();
	struct job recording = recording_start_config(test_format(
		"buffers { size_kb: 4096 } buffers { size_kb: 4096 } %s"
		"data_sources { config { name: 'linux.process_stats' target_buffer: 1 "
		"process_stats_config { quirks: DISABLE_ON_DEMAND proc_stats_poll_ms: 100 "
		"scan_smaps_rollup: true record_process_runtime: true } } }",
		config_with(NULL, "")));
	pid_t parent = run("lifecycle short 3");
	recording_stop(&recording);
	end(&subject);
	ck_assert_str_eq(children(parent, "map(select(.cmdline)) | length"), "3");
	assert_contains(
		trace_report(TRACE, "[.counters[] | select(.process.pid? == %d).name]", pid),
		"process.vm_rss_kb");
	ck_assert_str_eq(
		trace_query(TRACE,
			    test_format("select p.name, count(distinct t.name) from "
					"process_counter_track t join process p using (upid) "
					"where pid = %d and t.name in ('mem.rss', 'mem.smaps.pss', "
					"'oom_score_adj', 'runtime.user_ns')",
					pid)),
		"\"lifecycle\",4\n");
	trace_assert_imports_cleanly(TRACE);
}
