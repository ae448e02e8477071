/* The web pages in a real browser, where page_checks.js uses them as a reader would. */
#include <unistd.h>

#include "tests/report/fixture.h"

#define MARKUP "</script><img src=x><!--"
#define SAMPLE(time, stack)                                                                     \
	PACKET("timestamp: " #time " perf_sample { pid: 7 tid: 7 cpu: 0 callstack_iid: " #stack \
	       " }")
#define FUNCTION(id, name)                                                   \
	"function_names { iid: " #id " str: '" name "' } frames { iid: " #id \
	" function_name_id: " #id " mapping_id: 1 } "

static void write_sampled_trace(const char *last_samples)
{
	write_trace(
		PROCESS(7, 1, "'server', '" MARKUP "'"),
		PACKET("sequence_flags: 1 trace_packet_defaults { perf_sample_defaults { timebase "
		       "{ frequency: 1000 counter: SW_CPU_CLOCK } } } "
		       "interned_data { mappings { iid: 1 } " FUNCTION(1, "main") FUNCTION(2,
											   "parse")
			       FUNCTION(3, MARKUP) "callstacks { iid: 1 frame_ids: [1, 2] } "
						   "callstacks { iid: 2 frame_ids: [1, 3] } }"),
		SAMPLE(2000, 1), SAMPLE(3000, 2), last_samples,
		ON_CPU(0, "lost_events: true ", SWITCH(1000, 0, 0, 7),
		       MARKER(2000, 7, "B|7|" MARKUP), MARKER(2500, 7, "C|7|queue|1"),
		       SWITCH(3000, 7, 1, 0), WAKE(5000, 0, 7), SWITCH(6000, 0, 0, 7),
		       MARKER(7000, 7, "E|7"), MARKER(7100, 7, "B|7|short"), MARKER(7200, 7, "E|7"),
		       MARKER(8000, 7, "C|7|queue|5"), SWITCH(9000, 7, 1, 0)));
}

static void check_in_browser(const char *arguments, const char *checks, const char *flags)
{
	shell_ok("(tracetap %s; echo '<script>'; cat '%s'; echo 'check(%s)</script>') >page.html",
		 arguments, test_source_path("tests/report/page_checks.js"), checks);

	const char *result = shell_ok("HOME=$PWD timeout 100 chromium --headless %s --disable-gpu "
				      "--disable-quic --no-first-run "
				      "--disable-background-networking --disable-component-update "
				      "--disable-sync --user-data-dir=profile %s "
				      "--virtual-time-budget=3000 --dump-dom "
				      "\"file://$PWD/page.html\" | grep -o '<title>[^<]*'",
				      geteuid() ? "" : "--no-sandbox", flags);
	ck_assert_str_eq(result, "<title>all hold\n");
}

TEST_LOOP(the_report_works, 2)
{
	test_need_program("chromium");
	write_sampled_trace(SAMPLE(4000, 1) SAMPLE(5000, 1));
	check_in_browser("report --html t.pftrace", "reportChecks",
			 _i ? "--window-size=500,800 --force-dark-mode" : "--window-size=1200,900");
}

TEST(the_difference_works)
{
	test_need_program("chromium");
	write_sampled_trace(SAMPLE(4000, 2) SAMPLE(5000, 2));
	shell_ok("mv t.pftrace good");
	write_sampled_trace(SAMPLE(4000, 1) SAMPLE(5000, 1));
	check_in_browser("diff --html good t.pftrace", "diffChecks", "");
}
