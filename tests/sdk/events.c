/* What our reader and the trace processor make of each kind of event. */
#include "tests/sdk/recorder.h"

#include <unistr.h>

#define ON_THREAD "slice s join thread_track k on s.track_id = k.id join thread t using (utid)"

/* The members of a list of the report, by name. */
static void assert_listed(const char *list, const char *members, const char *expected)
{
	ck_assert_str_eq(trace_report(TRACE,
				      ".%s | sort_by(.name) | map([.name, %s] | map(tostring) | "
				      "join(\",\")) | join(\" \")",
				      list, members),
			 expected);
}

TEST_BOTH(example_is_on_the_right_tracks)
{
	recorder_run(_i, TRACK_EVENTS, "pipeline");
	assert_listed("slices", ".count", "finished,1 job,20 run,20 submit,20");
	assert_listed("counters", ".unit, .count, .max", "Output,bytes,20,81920 Progress,%,20,100");
	trace_assert_imports_cleanly(TRACE);
	assert_rows("select s.name, t.name glob '* worker', count(*), min(dur) >= 0 from " ON_THREAD
		    " group by 1, 2 order by 1",
		    "finished,0,1,1 run,1,20,1 submit,0,20,1");
	assert_rows("select k.name, up.name, count(*), min(dur) >= 2000000 from slice s join "
		    "process_track k on s.track_id = k.id join track up on k.parent_id = up.id",
		    "Jobs,Pipeline,20,1");
	assert_rows("select a.name, b.name, count(distinct extract_arg(b.arg_set_id, 'debug.job')) "
		    "from flow join slice a on slice_out = a.id join slice b on slice_in = b.id",
		    "submit,run,20");
	assert_rows(
		"select name, unit, count(distinct value), cast(max(value) as int) from counter "
		"join process_counter_track k on track_id = k.id group by 1 order by 1",
		"Output,bytes,20,81920 Progress,%,20,100");
	assert_rows("select name, extract_arg(arg_set_id, 'chrome.process_label[0]') from process "
		    "where name is not null",
		    "pipeline,example");
}

TEST_BOTH(atrace_macros)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor atrace");
	assert_listed("slices", ".count",
		      "each_atrace_macro,1 instant,1 load,2 scoped,1 step 0,1 step 1,1");
	assert_listed("counters", ".max", "step 0,0 step 1,-1 wide,1099511627776");
	trace_assert_imports_cleanly(TRACE);
	assert_rows("select category, s.name, depth, dur >= 0 from " ON_THREAD " order by ts",
		    "gfx,each_atrace_macro,0,1 gfx,step 0,1,1 gfx,step 1,1,1 gfx,scoped,1,1 "
		    "gfx,instant,2,1");
	assert_rows("select s.name, k.name, depth, dur > 0, rank() over (order by ts + dur) from "
		    "slice s join process_track k on s.track_id = k.id order by ts",
		    "load,load,0,1,1 load,load,0,1,2");
	assert_rows("select name, cast(value as int) from counter join process_counter_track k on "
		    "track_id = k.id order by ts",
		    "step 0,0 step 1,-1 wide,1099511627776 wide,7");
}

TEST_BOTH(tracks_times_and_arguments)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor tracks");
	assert_listed("slices", ".total_ns", "on inner,0 on process,0 on side,0 timed,1234");
	assert_listed("counters", ".last", "thread_time,12000");
	assert_contains(shell_ok("tracetap dump " TRACE), "int=-3");
	trace_assert_imports_cleanly(TRACE);
	assert_rows(
		"select s.name, dur, k.type, ifnull(k.name, ''), ifnull(up.name, '') from slice s "
		"join track k on s.track_id = k.id left join track up on k.parent_id = up.id "
		"order by 1",
		"on inner,0,global_merged_track_event,inner,world "
		"on process,0,process_track_event,, "
		"on side,0,thread_merged_track_event,side, timed,1234,thread_execution,,");
	assert_rows("select key, display_value from args where key glob 'debug.*' order by 1",
		    "debug.double,0.5 debug.int,-3 debug.string,text");
	assert_rows(
		"select name, unit, cast(value as int), (select count(*) from flow) from counter "
		"join thread_counter_track k on track_id = k.id",
		"thread_time,ns,12000,1");
}

TEST_BOTH(options_of_every_size_arrive)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor repeats");
	ck_assert_uint_eq(count_in(events_in(TRACE), "plain/again "), 318);
	trace_assert_imports_cleanly(TRACE);
	assert_rows(
		"select ifnull(k.name, ''), count(*), min(extract_arg(arg_set_id, 'debug.length') "
		"= length(extract_arg(arg_set_id, 'debug.text'))) from slice join track k on "
		"track_id = k.id group by 1 order by 1",
		",159,1 lane,159,1");
	assert_rows("select count(*) from flow", "317");
}

TEST_BOTH(config_samples_thread_time_and_drops_arguments)
{
	recorder_run(_i,
		     "data_sources { config { name: 'track_event' track_event_config { "
		     "enable_thread_time_sampling: true filter_debug_annotations: true } } }",
		     "sdk_actor begin=outer tracks end");
	ck_assert_str_eq(
		trace_report(TRACE, ".slices[] | select(.name == \"outer\").thread_time_ns > 0"),
		"true");
	assert_lacks(shell_ok("tracetap dump " TRACE), "int=-3");
	assert_rows("select thread_dur > 0, (select count(*) from args where key glob 'debug.*') "
		    "from slice where name = 'outer'",
		    "1,0");
}

TEST_BOTH(late_label_and_unmerged_thread)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor unmerge=apart label=a mark=x label=b label=a");
	ck_assert_str_eq(trace_dump(TRACE, ".[] | select(.fields.name == \"x\").thread"), "apart");
	assert_rows("select t.name, k.type from " ON_THREAD, "apart,thread_track_event");
	assert_rows("select display_value from args where key glob '*process_label*' order by key",
		    "a b");
}

/* The names in between fill the sequence's table, which clears its state. */
TEST_BOTH(incremental_counter_spans_threads_and_clears)
{
	recorder_run(_i, TRACK_EVENTS, "sdk_actor add add add=elsewhere add names=2000 add");
	ck_assert_str_eq(trace_dump(TRACE, "map(select(.event == \"counter\").fields.value)"),
			 "[1,2,3,4,5]");
	ck_assert_str_eq(trace_report(TRACE, ".slices | length"), "2000");
	trace_assert_imports_cleanly(TRACE);
	assert_rows("select cast(value as int) from counter order by ts", "1 2 3 4 5");
	assert_rows("select count(*), count(distinct name) from slice", "2000,2000");
}

TEST_BOTH(oversize_text_is_cut_on_a_character)
{
	size_t longest = 0;
	size_t events = 0;

	recorder_run(_i, TRACK_EVENTS, "sdk_actor oversize=600");

	struct trace_file *trace = trace_load(TRACE);
	TRACE_FOR_EACH(packet, trace) {
		const TrackEvent *event = packet->track_event;

		if (packet->interned_data && packet->interned_data->n_event_names)
			longest = MAX(longest, strlen(packet->interned_data->event_names[0]->name));
		events += event != NULL;
		for (size_t i = 0; event && i < event->n_debug_annotations; i++) {
			const char *text = event->debug_annotations[i]->string_value;

			ck_assert_ptr_null(u8_check((const uint8_t *)text, strlen(text)));
		}
	}
	ck_assert_uint_eq(events, 601);
	ck_assert_uint_eq(longest, 1024);
	trace_assert_imports_cleanly(TRACE);
}
