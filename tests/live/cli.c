/* The flags of a recording, its messages and its exit status. */
#include <limits.h>
#include <pty.h>
#include <sys/stat.h>

#include "tests/live/cli_support.h"

static const char *joined(char *const *names, size_t count)
{
	const char *text = "";

	for (size_t i = 0; i < count; i++)
		text = test_format("%s%s%s", text, i ? " " : "", names[i]);
	return text;
}

static const char *sources_of(const TraceConfig *config)
{
	const char *text = "";

	for (size_t i = 0; i < config->n_data_sources; i++)
		text = test_format("%s%s ", text, config->data_sources[i]->config->name);
	return text;
}

/* The config that a trace recorded with these arguments holds. */
static const TraceConfig *config_of(const char *arguments)
{
	struct job job = recording_start("-o t %s", arguments);

	recording_stop(&job);
	return CLI_FIND("t", trace_config);
}

TEST(with_nothing_named_it_records_scheduling_processes_and_markers)
{
	test_need_kernel();
	struct job job = recording_start("-o t");
	pid_t pid = atoi(shell_ok("echo $$; echo \"I|$$|hello\" >" TEST_TRACEFS "/trace_marker; "
				  "exec sleep 0.1"));
	recording_stop(&job);

	ck_assert_uint_eq(CLI_FIND("t", trace_config)->duration_ms, 10000);
	ck_assert_uint_eq(trace_count_markers(trace_load("t"), test_format("I|%d|hello", pid)), 1);
	ck_assert_str_eq(
		trace_report(
			"t",
			".processes[] | select(.pid == %d) | [.name, .start_ns > 0, .cpu_ns > 0]",
			pid),
		"[\"sleep\",true,true]");
	ck_assert_str_eq(
		trace_query("t",
			    test_format("select p.name, p.start_ts > 0, count(*) > 1 from sched "
					"join thread using (utid) join process p using (upid) "
					"where pid = %d",
					pid)),
		"\"sleep\",1,1\n");
	trace_assert_imports_cleanly("t");
}

TEST(the_light_form_becomes_a_config)
{
	test_need_kernel();
	const TraceConfig *config = config_of(
		"-t 5m -b 2mb sched freq -a one irq/irq_handler_entry mark_victim --app two");
	const FtraceConfig *ftrace = config->data_sources[0]->config->ftrace_config;

	ck_assert_uint_eq(config->duration_ms, 300000);
	ck_assert_uint_eq(config->buffers[0]->size_kb, 2048);
	ck_assert(!config->write_into_file);
	ck_assert_str_eq(sources_of(config), "linux.ftrace linux.process_stats linux.system_info ");
	ck_assert_str_eq(joined(ftrace->atrace_categories, ftrace->n_atrace_categories),
			 "sched freq");
	ck_assert_str_eq(joined(ftrace->ftrace_events, ftrace->n_ftrace_events),
			 "irq/irq_handler_entry mark_victim");
	ck_assert_str_eq(joined(ftrace->atrace_apps, ftrace->n_atrace_apps), "one two");
}

TEST(some_words_bring_their_data_sources)
{
	test_need_kernel();
	assert_contains(sources_of(config_of("pagecache")), "linux.inode_file_map");
	assert_contains(sources_of(config_of("disk")), "linux.inode_file_map linux.sys_stats");
	assert_contains(sources_of(config_of("track_event")), "track_event");
	ck_assert_uint_eq(config_of("-c :test")->duration_ms, 2000);
}

TEST(flags_override_a_config)
{
	test_need_kernel();
	serials_configure("duration_ms: 1 unique_session_name: 'old' buffers { size_kb: 64 } "
			  "buffers { size_kb: 128 } compression_type: COMPRESSION_TYPE_DEFLATE");
	const TraceConfig *config =
		config_of("--config config.pbtxt --time 1.5h --buffer 1m --size 1gb --name new "
			  "--compress none");

	ck_assert_uint_eq(config->duration_ms, 5400000);
	ck_assert_uint_eq(config->buffers[0]->size_kb, 1024);
	ck_assert_uint_eq(config->buffers[1]->size_kb, 128);
	ck_assert(config->write_into_file);
	ck_assert_uint_eq(config->max_file_size_bytes, 1 << 30);
	ck_assert_str_eq(config->unique_session_name, "new");
	ck_assert(!config->has_compression_type && !config->compression);
	ck_assert_uint_eq(config_of("-c config.pbtxt -t 0")->duration_ms, 0);
}

TEST(a_config_is_read_in_each_form)
{
	static const char *const endings[] = { "pbtx", "txtpb", "textproto", "cfg", "PBTXT" };

	test_write_file("plain", "buffers { size_kb: 64 } duration_ms: 98765 "
				 "data_sources { config { name: 'linux.system_info' } }\n");
	shell_ok("tracetap encode plain >binary && "
		 "(cat plain; echo 'from_the_future: 1') >newer");
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		shell_ok("cp plain c.%s", endings[i]);
		ck_assert_uint_eq(config_of(test_format("-c c.%s", endings[i]))->duration_ms,
				  98765);
	}
	ck_assert_uint_eq(config_of("-c plain --txt")->duration_ms, 98765);
	ck_assert_uint_eq(config_of("--txt -c - <plain")->duration_ms, 98765);
	ck_assert_uint_eq(config_of("-c binary")->duration_ms, 98765);
	ck_assert_uint_eq(config_of("-c - <binary")->duration_ms, 98765);
	ck_assert_uint_eq(config_of("-c newer --txt-lossy")->duration_ms, 98765);
}

TEST(statsd_ids_are_stored)
{
	test_need_kernel();
	serials_configure("statsd_metadata { triggering_alert_id: 1 triggering_config_uid: 2 }");
	const TraceConfig__StatsdMetadata *ids =
		config_of("-c config.pbtxt --alert-id -9223372036854775808 --config-id 7 "
			  "--subscription-id=9223372036854775807")
			->statsd_metadata;

	ck_assert_int_eq(ids->triggering_alert_id, INT64_MIN);
	ck_assert_int_eq(ids->triggering_config_id, 7);
	ck_assert_int_eq(ids->triggering_config_uid, 2);
	ck_assert_int_eq(ids->triggering_subscription_id, INT64_MAX);
	ck_assert_int_eq(
		config_of(CLI_QUIET " --config-uid -3")->statsd_metadata->triggering_config_uid,
		-3);
}

TEST(attributes_stay_text_and_reach_the_importer)
{
	test_need_kernel();
	const TraceAttributes *list =
		config_of(CLI_QUIET " --add-attribute job=a=b --add-attribute bare "
				    "--add-note 'odd=\" } \\\n'")
			->trace_attributes;

	ck_assert_uint_eq(list->n_attribute, 3);
	ck_assert_str_eq(list->attribute[1]->key, "bare");
	ck_assert_str_eq(list->attribute[1]->string_value, "");
	ck_assert_str_eq(list->attribute[2]->string_value, "\" } \\\n");
	ck_assert_str_eq(trace_query("t", "select str_value from metadata where name glob '*.job'"),
			 "\"a=b\"\n");
}

TEST(a_file_is_private_and_replaced_only_without_no_clobber)
{
	struct stat status;

	test_need_kernel();
	test_write_file("t", "precious");
	struct outcome refused = shell("tracetap -t 1ms -o t --no-clobber " CLI_QUIET);
	ck_assert_int_eq(refused.status, 1);
	assert_contains(refused.err, "t exists");

	struct job job = recording_start("-t 0 --out t " CLI_QUIET);
	ck_assert_str_eq(test_read_file("t", NULL), "precious");
	recording_stop(&job);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
	ck_assert_int_eq(stat("t", &status), 0);
	ck_assert_int_eq(status.st_mode & 0777, 0600);
}

TEST(no_clobber_also_spares_a_file_that_appears_meanwhile)
{
	struct job job = serials_record("-o t --no-clobber", "");

	serials_emit(3);
	test_write_file("t", "precious");
	kill(job.pid, SIGTERM);

	struct outcome outcome = job_wait(&job);
	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(test_read_file("t", NULL), "precious");
	assert_contains(outcome.err, "t.partial");
	serials_assert_range("t.partial", 1, 3);
}

/* ssh keeps stderr apart. adb exec-out does not. */
TEST_LOOP(a_pipe_carries_the_config_in_and_only_the_trace_out, 4)
{
	test_need_kernel();
	test_write_file("c",
			test_format("buffers { size_kb: 1024 } duration_ms: 100 %s "
				    "data_sources { config { name: 'linux.ftrace' ftrace_config {"
				    " ftrace_events: ['" CLI_QUIET "', 'no/such'] } } }",
				    _i & 1 ? SERIALS_STREAM : ""));
	struct outcome outcome = shell("cat c | { tracetap --txt -c - -o - %s; echo $? >status; } "
				       "| cat >t",
				       _i & 2 ? "2>&1" : "");

	ck_assert_str_eq(test_read_file("status", NULL), "0\n");
	ck_assert_int_eq(!strstr(outcome.err, "wrote stdout"), !!(_i & 2));
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
	trace_assert_imports_cleanly("t");
}

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP };

TEST_LOOP(a_signal_finishes_the_trace, ARRAY_SIZE(ending_signals))
{
	/* As a script's background job has it. */
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_DFL);

	struct job job = serials_record("-o t", "");
	serials_emit(100);
	kill(job.pid, ending_signals[_i]);
	kill(job.pid, ending_signals[_i]);
	ck_assert_int_eq(job_wait(&job).status, 0);
	serials_assert_range("t", 1, 100);
}

TEST(under_nohup_a_hangup_changes_nothing)
{
	signal(SIGHUP, SIG_IGN);

	struct job job = serials_record("-o t", "");
	kill(job.pid, SIGHUP);
	shell_ok("tracetap flush");
	serials_emit(5);
	recording_stop(&job);
	serials_assert_range("t", 1, 5);
}

TEST(off_a_terminal_there_is_only_the_summary)
{
	struct job job = serials_record("-o t", "");

	serials_emit(1234);
	sleep(1); /* the live line's period */
	kill(job.pid, SIGTERM);

	struct outcome outcome = job_wait(&job);
	test_write_file("said", outcome.err);
	ck_assert_str_eq(outcome.out, "");
	ck_assert_msg(shell("! grep -Evx \"tracetap: wrote $(pwd -P)/t: [0-9.]+ KiB, [0-9.]+ s, "
			    "1,234 events, 0 lost\" said && test -s said")
				      .status == 0,
		      "%s", outcome.err);
}

TEST(quiet_leaves_only_warnings)
{
	test_need_kernel();
	ck_assert_str_eq(shell_ok("tracetap -q -t 1ms -o t " CLI_QUIET " 2>&1"), "");

	const char *said = shell_ok("tracetap --quiet -t 1ms -o t no/such " CLI_QUIET " 2>&1");
	assert_contains(said, "warning: this kernel has no event no/such");
	assert_lacks(said, "wrote");
}

struct terminal {
	int fd;
	const char *path, *shown;
};

static struct terminal open_terminal(void)
{
	char path[PATH_MAX];
	int user_fd;
	int program_fd; /* stays open, so that reads wait */

	ck_assert_int_eq(openpty(&user_fd, &program_fd, path, NULL, NULL), 0);
	return (struct terminal){ user_fd, test_format("%s", path), "" };
}

static void await_text(struct terminal *terminal, const char *text)
{
	char more[KIB];

	while (!strstr(terminal->shown, text)) {
		ssize_t size = read(terminal->fd, more, sizeof(more));

		ck_assert_int_gt(size, 0);
		terminal->shown = test_format("%s%.*s", terminal->shown, (int)size, more);
	}
}

static struct job start_on(const struct terminal *terminal, const char *arguments)
{
	return job_start("setsid -w -c tracetap %s <>%s >&0 2>&0", arguments, terminal->path);
}

TEST(a_terminal_shows_a_live_line_and_ctrl_c_ends_it)
{
	test_need_kernel();
	serials_configure("");

	struct terminal terminal = open_terminal();
	struct job job = start_on(&terminal, "-c config.pbtxt -o t");
	await_text(&terminal, "\rrecording 0:00  0 events");
	serials_emit(42);
	await_text(&terminal, "  42 events  ");
	await_text(&terminal, "B  0 lost  (Ctrl-C ends)");
	assert_lacks(terminal.shown, "\n");
	ck_assert_int_eq(write(terminal.fd, "\003", 1), 1);
	await_text(&terminal, "\r\033[Ktracetap: wrote ");
	ck_assert_int_eq(job_wait(&job).status, 0);
	serials_assert_range("t", 1, 42);
}

TEST(ctrl_c_ends_a_command_and_its_recording)
{
	test_need_kernel();
	signal(SIGINT, SIG_DFL);

	struct terminal terminal = open_terminal();
	struct job job =
		start_on(&terminal, "-o t " CLI_QUIET " -- sh -c 'echo running; exec cat'");
	await_text(&terminal, "running");
	ck_assert_int_eq(write(terminal.fd, "\003", 1), 1);
	await_text(&terminal, "tracetap: wrote ");
	assert_lacks(terminal.shown, "Ctrl-C ends");
	ck_assert_int_eq(job_wait(&job).status, 128 + SIGINT);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
}

TEST(binary_output_is_kept_off_a_terminal)
{
	test_need_kernel();
	serials_configure("");

	struct terminal terminal = open_terminal();
	assert_contains(shell("tracetap -o - >%s", terminal.path).err, "stdout is a terminal");
	assert_contains(shell("tracetap encode config.pbtxt >%s", terminal.path).err,
			"stdout is a terminal");
}

TEST_LOOP(what_is_absent_is_named_and_fails_only_with_strict, 2)
{
	test_need_kernel();
	const char *flags = _i ? "--strict" : "";
	struct outcome outcome = shell("tracetap %s -t 1ms -o t oom/mark_victm " CLI_QUIET, flags);

	ck_assert_int_eq(outcome.status, _i ? 3 : 0);
	assert_contains(outcome.err, "no event oom/mark_victm; did you mean oom/mark_victim?");
	assert_contains(CLI_FIND("t", trace_attributes)->attribute[0]->key, "tracetap.");
	shell_ok("grep -q 'no event oom/mark_victm' t");
	shell_ok("tracetap %s -t 1ms -o t " CLI_QUIET, flags);
}

TEST(lost_events_fail_with_strict)
{
	struct job job =
		serials_record("-o t --strict", "buffers { size_kb: 16 fill_policy: DISCARD }");

	serials_emit(5000);
	kill(job.pid, SIGTERM);

	struct outcome outcome = job_wait(&job);
	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "events were lost");
}

TEST(with_nothing_left_to_record_the_old_file_stays)
{
	test_need_kernel();
	test_write_file("t", "precious");

	struct outcome outcome = shell("tracetap -o t no/such");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "no event no/such");
	assert_contains(outcome.err, "nothing is left to record");
	ck_assert_str_eq(test_read_file("t", NULL), "precious");
}

TEST(without_permission_the_remedy_is_named_and_nothing_runs)
{
	test_need_kernel();
	test_write_file("t", "precious");
	shell_ok("cp \"$(command -v tracetap)\" . && chmod a+rwx . tracetap t");

	struct outcome outcome = shell(
		"setpriv --reuid 65534 --regid 65534 --clear-groups ./tracetap -o t -- touch ran");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "sudo");
	ck_assert_str_eq(test_read_file("t", NULL), "precious");
	ck_assert_int_lt(access("ran", F_OK), 0);
}

TEST(report_follows_the_recording_on_stdout)
{
	test_need_kernel();
	const char *report = shell_ok("tracetap -o t --report -- sleep 0.1");

	assert_contains(report, "Processes");
	ck_assert_str_eq(report, shell_ok("tracetap report \"$(pwd -P)/t\""));
}

TEST(check_says_what_would_and_would_not_be_recorded)
{
	test_need_kernel();
	test_write_file("c.pbtxt",
			"buffers { size_kb: 2048 } duration_ms: 5000 write_into_file: true "
			"output_path: 'out' data_sources { config { name: 'linux.ftrace' "
			"ftrace_config { ftrace_events: ['sched_switch', 'no/such'] } } }");
	struct outcome outcome = shell("tracetap check c.pbtxt");
	const char *absent = strstr(outcome.out, "Would not record\n");

	ck_assert_int_eq(outcome.status, 0);
	ck_assert_str_eq(outcome.err, "");
	assert_contains(outcome.out, "Would record for 5.00 s, streaming to the file\n");
	assert_contains(outcome.out, "buffer 0: 2.00 MiB");
	assert_contains(outcome.out, "event sched/sched_switch\n");
	assert_contains(absent ?: "", "no/such");
	ck_assert_int_eq(shell("tracetap check --strict --txt - <c.pbtxt").status, 3);
	assert_contains(shell_ok("tracetap check -t 0 -c c.pbtxt"), "until stopped");
	ck_assert_str_eq(shell_ok("ls -A"), "c.pbtxt\n");
}
