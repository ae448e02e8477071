/* What a recording says about the events, tracks and triggers that it was sent. */
#include "tests/sdk/recorder.h"

#include <signal.h>

TEST(every_refused_event_is_counted)
{
	struct recorder recorder = recorder_start(
		TRACETAP, "buffers { size_kb: 64 fill_policy: DISCARD }" TRACK_EVENTS);

	shell_ok("sdk_actor slices=20000 names=5000");

	const char *summary = recorder_stop(&recorder);
	assert_lacks(summary, "at least");
	ck_assert_int_eq(summary_number(summary, " events, ") + summary_number(summary, " lost\n"),
			 45000);
}

TEST(what_the_library_drops_is_counted)
{
	struct recorder recorder = recorder_start(
		TRACETAP, TRACK_EVENTS
		"producers { producer_name: 'sdk_actor' shm_size_kb: 32 page_size_kb: 4 }");
	struct job actor = job_start("sdk_actor init touch=up await=go names=100000");

	await_file("up");
	recording_pause(&recorder.job);
	touch("go");
	actor_finish(&actor);
	kill(recorder.service, SIGCONT);

	const char *summary = recorder_stop(&recorder);
	long sum = summary_number(summary, " events, ") + summary_number(summary, " lost\n");
	assert_contains(summary, " events, at least ");
	ck_assert_msg(sum > 99000 && sum <= 100000, "%s", summary);
}

TEST(pieces_hold_no_tracks_of_long_ago)
{
	recorder_run(TRACETAP, TRACK_EVENTS, "sdk_actor jobs=20000");

	struct recorder recorder =
		recorder_start_to(TRACETAP, TRACK_EVENTS, "piece.pftrace --rotate-size 256kb");
	shell_ok("sdk_actor jobs=20000");
	assert_contains(recorder_stop(&recorder), " 0 lost");
	ck_assert_int_lt(atol(shell_ok("cat piece* | wc -c")),
			 atol(shell_ok("wc -c <" TRACE)) * 3 / 2);
	ck_assert_str_eq(shell_ok("for piece in piece*; do tracetap dump $piece; done | grep -c "
				  "'name=job .*track=Jobs'"),
			 "40000\n");
}

TEST(a_trigger_that_the_config_lacks_is_named)
{
	struct recorder recorder = recorder_start(TRACETAP, TRACK_EVENTS);

	shell_ok("sdk_actor trigger=too_slow");
	assert_contains(recorder_stop(&recorder),
			"'sdk_actor' fired trigger 'too_slow', which did nothing");
}
