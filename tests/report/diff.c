/* tracetap diff, on made-up runs of a server whose requests take a known time. */
#include "base/cleanup.h"
#include "tests/report/fixture.h"

struct made_run {
	int pid, requests, busy_us, sleep_us;
	int stall_us; /* of one request */
	const char *command, *file;
	uint64_t seed;
};

static void print_request(FILE *out, struct made_run *run, long *us, int number)
{
	long busy = run->busy_us * (95 + (long)(test_random(&run->seed) % 11)) / 100;
	const char *event = "event { timestamp: ";

	fprintf(out, "%s%ld000 pid: 0 sched_waking { pid: %d } }", event, *us, run->pid);
	fprintf(out, "%s%ld001 pid: 0 sched_switch { next_pid: %d next_comm: 'server' } }", event,
		*us, run->pid);
	fprintf(out, "%s%ld002 pid: %d print { buf: 'B|%d|request' } }", event, *us, run->pid,
		run->pid);
	for (int i = 0; run->file && i < 5; i++)
		fprintf(out,
			"%s%ld003 pid: %d generic { event_name: 'read' field { name: 'ino' "
			"uint_value: %d } } }",
			event, *us, run->pid, run->pid);
	*us += busy + (number == 3 ? run->stall_us : 0);
	fprintf(out, "%s%ld000 pid: %d print { buf: 'E' } }", event, *us, run->pid);
	fprintf(out, "%s%ld001 pid: %d sched_switch { prev_pid: %d prev_state: 1 } }", event, *us,
		run->pid, run->pid);
	*us += run->sleep_us;
}

static void write_run(const char *name, struct made_run run)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	long us = 1000;

	fprintf(out,
		"packet { timestamp: 1 process_tree { processes { pid: %d ppid: 1 cmdline: "
		"['server', '%s'] } } }",
		run.pid, run.command ?: "");
	if (run.command)
		fprintf(out, ATTRIBUTE("tracetap.command_pid", "long_value: %d"), run.pid);
	if (run.file)
		fprintf(out, PACKET("inode_file_map { entries { inode_number: %d paths: '%s' } }"),
			run.pid, run.file);
	fputs("packet { ftrace_events { cpu: 0 ", out);
	for (int i = 0; i < run.requests; i++)
		print_request(out, &run, &us, i);
	fputs("} }", out);
	fclose(out);
	write_trace(text);
	shell_ok("mv t.pftrace %s", name);
}

static json_t *diff_json(const char *options)
{
	static json_t *last;

	json_decref(last);
	return last = json_loads(shell_ok("tracetap diff --json %s good bad", options), 0, NULL);
}

TEST_LOOP(two_runs_of_one_thing_give_no_finding, 3)
{
	static const char *const commands[][2] = { { NULL, NULL }, { "x", "x" }, { "40", "120" } };

	write_run("good",
		  (struct made_run){ 7, 40, 4000, 6000, 0, commands[_i][0], "/tmp/a1/x", 1 });
	write_run("bad", (struct made_run){ 9, _i == 1 ? 40 : 120, 4000, 6000, 0, commands[_i][1],
					    "/tmp/b2/x", 2 });

	json_t *diff = diff_json("--fail-over 10");
	assert_json(diff, "findings", "[]");
	assert_json(diff, "basis", (const char *[]){ "'time'", "'command'", "'slice'" }[_i]);
	assert_contains(shell_ok("tracetap diff good bad"), "No change stands out");
}

TEST(a_slower_slice_is_found_with_its_cause)
{
	write_run("good", (struct made_run){ 7, 40, 4000, 6000, 0, "x" });
	write_run("bad", (struct made_run){ 9, 40, 12000, 6000, 0, "x" });

	json_t *findings = json_at(diff_json(""), "findings");
	json_t *slice = json_entry(findings, "kind", "'slice'");
	ck_assert_uint_eq(json_array_size(findings), 3);
	assert_json(slice, "", "{'name': 'request', 'quantity': 'median'}");
	ck_assert_int_lt(llabs(number_at(slice, "effect_ns") - 320000000), 20000000);
	assert_json(json_entry(findings, "kind", "'program'"), "name", "'server'");
	assert_json(json_entry(findings, "kind", "'command'"), "name", "'server'");
	ck_assert_int_ge(number_at(findings, "0/effect_ns"), number_at(findings, "1/effect_ns"));
	ck_assert_int_eq(shell("tracetap diff --fail-over 150 good bad").status, 4);
	ck_assert_int_eq(shell("tracetap diff --fail-over 250%% good bad").status, 0);
	ck_assert_int_eq(shell("tracetap diff --fail-over 0 bad good").status, 0);
}

TEST(a_small_change_counts_when_it_is_asked_for)
{
	write_run("good", (struct made_run){ 7, 100, 4000, 6000 });
	write_run("bad", (struct made_run){ 9, 100, 4500, 5500 });
	assert_json(diff_json(""), "findings", "[]");
	ck_assert_int_eq(shell("tracetap diff --fail-over 5 good bad").status, 4);
}

TEST(one_stall_is_found_though_the_median_stays)
{
	write_run("good", (struct made_run){ 7, 100, 4000, 6000 });
	write_run("bad", (struct made_run){ 9, 100, 4000, 6000, 300000 });
	assert_json(json_entry(json_at(diff_json(""), "findings"), "kind", "'slice'"), "quantity",
		    "'mean'");
}

TEST(files_are_matched_by_path)
{
	write_run("good", (struct made_run){ 7, 40, 4000, 6000, 0, "x", "/etc/a" });
	write_run("bad", (struct made_run){ 7, 160, 1000, 1500, 0, "x", "/etc/a" });
	assert_json(json_entry(json_at(diff_json(""), "findings"), "kind", "'file'"), "",
		    "{'name': '/etc/a', 'good': 200, 'bad': 800, 'unit': 'count'}");
}

TEST(what_one_trace_did_not_record_is_no_change)
{
	write_run("good", (struct made_run){ 7, 40, 4000, 6000 });
	write_run("bad", (struct made_run){ 7, 40, 4000, 6000, 0, NULL, "/etc/a" });
	assert_json(diff_json(""), "",
		    "{'findings': [], 'notes': ['only the bad trace has files, so they are not "
		    "compared']}");
	write_trace(PROCESS(5, 1, "'a'"));
	assert_contains(shell("tracetap diff good t.pftrace").err, "nothing to compare");
	assert_contains(shell("tracetap diff good").err, "give two traces");
	assert_contains(shell("tracetap diff --fail-over x good bad").err, "takes a percentage");
	assert_contains(shell("tracetap diff good t.txtpb").err, "t.txtpb: not a Perfetto trace");
}
