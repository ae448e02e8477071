/* Debian's Chromium, unmodified, as a producer. */
#include <signal.h>

#include "tests/live/browser.h"
#include "tests/sdk/recorder.h"

#define MARKS 25

/* It marks for as long as it takes, because its process may connect after the page has loaded. */
static const char page[] = "<script>let count = 0; setInterval(() => "
			   "performance.mark('page-mark-' + count++), 50);</script>";

static const char *const configs[] = {
	"data_sources { config { name: 'track_event' track_event_config { disabled_categories: '*' "
	"enabled_categories: 'blink.user_timing' enabled_categories: '__metadata' } } }",

	"data_sources { config { name: 'org.chromium.trace_event' chrome_config { trace_config: "
	"'{ \\42included_categories\\42: [\\42blink.user_timing\\42] }' } } } "
	"data_sources { config { name: 'org.chromium.trace_metadata' } }",
};

static int count_marks(const char *path)
{
	return atoi(shell_ok("grep -ao 'page-mark-[0-9]*' %s | sort -u | wc -l", path));
}

static bool has_marked_enough(void)
{
	shell_ok("sleep 0.5; tracetap snapshot -o snapshot");
	return count_marks("snapshot") >= MARKS;
}

TEST_LOOP(marks_of_a_local_page_arrive, ARRAY_SIZE(configs))
{
	test_need_program("chromium");
	test_run_alone();

	struct recorder recorder =
		recorder_start(TRACETAP, test_format("flush_timeout_ms: 60000 "
						     "data_source_stop_timeout_ms: 60000 %s",
						     configs[_i]));
	struct job browser = browser_start(page);
	while (!has_marked_enough())
		continue;

	const char *summary = recorder_stop(&recorder);
	kill(browser.pid, SIGTERM);
	job_wait(&browser);
	assert_lacks(summary, "not recorded");
	assert_contains(summary, " 0 lost");
	ck_assert_int_ge(count_marks(TRACE), MARKS);

	/* None is missing between the first and the last, and no other category came. */
	assert_rows(
		test_format("select count(*) >= %d, max(n) - min(n) + 1 = count(*) from (select "
			    "cast(substr(name, 11) as int) as n from slice where name glob "
			    "'page-mark-*')",
			    MARKS),
		"1,1");
	assert_rows("select count(*) from slice where category in ('toplevel', 'ipc', 'mojom')",
		    "0");
	assert_rows("select distinct p.name from slice s join thread_track k on s.track_id = k.id "
		    "join thread using (utid) join process p using (upid) where s.name glob "
		    "'page-mark-*'",
		    "Renderer");
	trace_assert_imports_cleanly(TRACE);
}

TEST(a_second_recording_outlives_the_first)
{
	test_need_program("chromium");
	test_run_alone();

	const char *config = test_format(
		"flush_timeout_ms: 60000 data_source_stop_timeout_ms: 60000 %s", configs[0]);
	struct recorder first = recorder_start_to(TRACETAP, config, "first");
	struct job browser = browser_start(page);
	while (!has_marked_enough())
		continue;

	struct recorder second = recorder_start(TRACETAP, config);
	kill(first.service, SIGKILL);
	job_wait(&first.job);
	while (!has_marked_enough())
		continue;
	assert_contains(recorder_stop(&second), " 0 lost");
	kill(browser.pid, SIGTERM);
	job_wait(&browser);
	ck_assert_int_ge(count_marks(TRACE), MARKS);
	assert_rows("select max(n) - min(n) + 1 = count(*) from (select cast(substr(name, 11) as "
		    "int) as n from slice where name glob 'page-mark-*')",
		    "1");
}
