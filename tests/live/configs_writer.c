/* A config's buffers, filters and files, and the recorder's own packets. */
#include <sys/utsname.h>

#include "base/version.h"
#include "tests/live/cli_support.h"

/* Numbered events go to the buffer that `target` names, and one sample to buffer 0. */
static struct job record_two_sources(const char *buffers, const char *target)
{
	test_need_kernel();
	test_write_file(
		"c.pbtxt",
		test_format("%s data_sources { config { name: 'linux.ftrace' %s ftrace_config {"
			    " ftrace_events: 'task/task_rename' tids_to_trace: %d } } } "
			    "data_sources { config { name: 'linux.sys_stats' sys_stats_config {"
			    " meminfo_period_ms: 3600000 } } }",
			    buffers, target, gettid()));
	return recording_start("-c c.pbtxt -o t");
}

static const char *const targets[] = { "target_buffer: 2", "target_buffer_name: 'busy'",
				       "target_buffer: 2 target_buffer_name: 'busy'" };

TEST_LOOP(a_busy_source_wraps_only_its_own_buffer, ARRAY_SIZE(targets))
{
	struct job job = record_two_sources(
		"buffers: [{ size_kb: 64 }, { size_kb: 32 }, { size_kb: 128 name: 'busy' }]",
		targets[_i]);

	serials_emit(20000);
	assert_contains(recording_stop(&job), "ring buffer 2 wrapped");

	const TraceStats *stats = CLI_FIND("t", trace_stats);
	ck_assert_uint_eq(stats->n_buffer_stats, 3);
	ck_assert_uint_gt(stats->buffer_stats[0]->bytes_written, 0);
	ck_assert_uint_eq(stats->buffer_stats[0]->bytes_overwritten, 0);
	ck_assert_uint_eq(stats->buffer_stats[1]->bytes_written, 0);
	ck_assert_uint_eq(stats->buffer_stats[2]->buffer_size, 128 * KIB);
	ck_assert_uint_gt(stats->buffer_stats[2]->bytes_overwritten, 0);
	ck_assert_uint_gt(CLI_FIND("t", sys_stats)->n_meminfo, 0);
}

TEST_LOOP(a_ring_keeps_the_newest_events, 2)
{
	struct job job = serials_record("-o t --strict",
					_i ? "buffers { size_kb: 128 fill_policy: RING_BUFFER }"
					   : "buffers { size_kb: 128 }");
	unsigned last = serials_emit(20000);

	assert_contains(recording_stop(&job), " 0 lost");

	struct serial_range kept = serials_in("t");
	ck_assert_uint_eq(kept.last, last);
	ck_assert_int_eq(serials_attribute("t", "tracetap.events_overwritten"), kept.first - 1);
	ck_assert_uint_gt(serials_file_size("t"), 64 * KIB);
	ck_assert_uint_lt(serials_file_size("t"), (128 + 8) * KIB);
	ck_assert_str_eq(trace_query("t", "select name from stats where value > 0 and "
					  "severity = 'error'"),
			 "");
}

TEST(a_discarding_buffer_keeps_the_oldest_events_and_counts_the_rest)
{
	struct job job = serials_record("-o t", "buffers { size_kb: 128 fill_policy: DISCARD }");
	unsigned last = serials_emit(20000);

	assert_contains(recording_stop(&job), "buffer 0 filled up; raise its size_kb");

	struct serial_range kept = serials_in("t");
	ck_assert_uint_eq(kept.first, 1);
	ck_assert_int_eq(serials_attribute("t", "tracetap.events_refused"), last - kept.last);
	ck_assert_uint_gt(serials_file_size("t"), 64 * KIB);
	ck_assert_uint_lt(serials_file_size("t"), (128 + 8) * KIB);
}

TEST(duration_ms_ends_the_recording_and_is_told_to_each_source)
{
	test_need_kernel();
	serials_configure("duration_ms: 150 data_sources { config { name: 'linux.system_info' "
			  "trace_duration_ms: 1 } }");
	shell_ok("tracetap -c config.pbtxt -o t");

	const TraceConfig *config = CLI_FIND("t", trace_config);
	ck_assert_uint_eq(config->data_sources[0]->config->trace_duration_ms, 150);
	ck_assert_uint_eq(config->data_sources[1]->config->trace_duration_ms, 150);
}

static const struct {
	const char *filter;
	bool admits;
} filters[] = {
	{ "producer_name_filter: 'tracetap'", true },
	{ "producer_name_filter: ['other', 'perfetto.traced_probes']", true },
	{ "producer_name_filter: 'trace'", false },
	{ "producer_name_regex_filter: 'perfetto\\\\..*'", true },
	{ "producer_name_regex_filter: 'trace'", false },
	{ "machine_name_filter: 'host'", true },
	{ "machine_name_filter: 'guest'", false },
};

TEST_LOOP(a_filter_decides_whether_a_built_in_source_runs, ARRAY_SIZE(filters))
{
	struct job job = serials_record(
		"-o t", test_format("data_sources { config { name: 'linux.system_info' } %s }",
				    filters[_i].filter));
	const char *said = recording_stop(&job);
	const struct trace_file *trace = trace_load("t");
	bool has_run = false;

	TRACE_FOR_EACH(packet, trace)
		has_run |= !!packet->cpu_info;
	ck_assert_int_eq(has_run, filters[_i].admits);
	if (!has_run)
		assert_contains(said, "linux.system_info");
}

TEST(a_streamed_file_grows_each_period_past_the_size_of_its_buffer)
{
	struct job job = serials_record(
		"-o t", "buffers { size_kb: 128 fill_policy: DISCARD } " SERIALS_STREAM);
	unsigned last = 0;

	while (serials_file_size("t") < 256 * KIB) {
		uint64_t before = serials_file_size("t");

		last = serials_emit(1000);
		test_wait_until(serials_file_size("t") > before + 10000);
	}
	recording_stop(&job);
	serials_assert_range("t", 1, last);
	ck_assert_uint_eq(CLI_FIND("t", trace_config)->flush_period_ms, 100);
	ck_assert_str_eq(trace_query("t", "select name from stats where value > 0 and "
					  "(name glob 'config_*' or severity != 'info')"),
			 "");
}

TEST(output_path_names_a_new_file_and_gives_way_to_the_flag)
{
	struct job job = serials_record("", SERIALS_STREAM "output_path: 'own'");

	serials_emit(3);
	recording_stop(&job);

	struct outcome again = shell("tracetap -c config.pbtxt -t 1ms");
	ck_assert_int_eq(again.status, 1);
	assert_contains(again.err, "own exists");
	assert_contains(shell_ok("tracetap -c config.pbtxt -t 1ms -o t 2>&1"),
			"output_path has no effect beside -o");
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
	serials_assert_range("own", 1, 3);
}

TEST(a_trace_says_where_and_how_it_was_recorded)
{
	struct job job =
		serials_record("-o t", "statsd_metadata { triggering_subscription_id: 77 }");
	struct utsname system;

	recording_stop(&job);
	uname(&system);
	const SystemInfo *info = CLI_FIND("t", system_info);
	ck_assert_str_eq(info->tracing_service_version, "tracetap " TRACETAP_VERSION);
	ck_assert_str_eq(info->utsname->release, system.release);
	ck_assert_uint_eq(info->page_size, sysconf(_SC_PAGESIZE));
	ck_assert_uint_ge(CLI_FIND("t", clock_snapshot)->n_clocks, 3);
	ck_assert_int_eq(CLI_FIND("t", trace_stats)->final_flush_outcome,
			 TRACE_STATS__FINAL_FLUSH_OUTCOME__FINAL_FLUSH_SUCCEEDED);
	ck_assert_str_eq(trace_query("t",
				     "select count(distinct name) from metadata where name in "
				     "('trace_uuid', 'trace_config_pbtxt', 'system_release', "
				     "'tracing_started_ns', 'all_data_source_started_ns', "
				     "'tracing_disabled_ns', 'statsd_triggering_subscription_id')"),
			 "7\n");
	ck_assert_int_le(trace_query_number("t",
					    "select abs(strftime('%s') - "
					    "to_realtime(int_value) / 1000000000) from metadata "
					    "where name = 'tracing_started_ns'"),
			 600);
}

TEST(each_trace_has_its_own_uuid_unless_the_config_gives_one)
{
	test_need_kernel();
	serials_configure("duration_ms: 1");
	shell_ok("tracetap -c config.pbtxt -o one && tracetap -c config.pbtxt -o two && "
		 "echo trace_uuid_msb: -5 trace_uuid_lsb: 6 >>config.pbtxt && "
		 "tracetap -c config.pbtxt -o given");
	ck_assert_int_ne(CLI_FIND("one", trace_uuid)->lsb, CLI_FIND("two", trace_uuid)->lsb);
	ck_assert_int_eq(CLI_FIND("given", trace_uuid)->msb, -5);
	ck_assert_int_eq(CLI_FIND("given", trace_uuid)->lsb, 6);
}

TEST(a_data_source_answers_to_its_name_of_2018)
{
	test_need_kernel();
	serials_configure("");
	shell_ok("sed -i s/linux.ftrace/com.google.perfetto.ftrace/ config.pbtxt");

	struct job job = recording_start("-c config.pbtxt -o t");
	serials_emit(3);
	assert_contains(recording_stop(&job), "is now called linux.ftrace");
	serials_assert_range("t", 1, 3);
}
