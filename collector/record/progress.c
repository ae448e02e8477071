#include "collector/record/progress.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "collector/commands/cli.h"
#include "collector/session/loss_report.h"

#define PERIOD_MS 1000

static void draw(void *context)
{
	struct session_progress now = session_progress(((struct progress_line *)context)->session);
	struct pollfd terminal = { .fd = STDERR_FILENO, .events = POLLOUT };
	unsigned long seconds = now.elapsed_ns / NS_PER_S;
	bool is_recording = now.state == SESSION_RECORDING;
	char line[192];

	/* A stopped terminal would block the drain, and a background job should stay quiet. */
	if (tcgetpgrp(STDERR_FILENO) != getpgrp() || poll(&terminal, 1, 0) != 1)
		return;
	snprintf(line, sizeof(line), "%s %lu:%02lu  %s events  %s  %s lost%s",
		 is_recording ? "recording" : "finishing", seconds / 60, seconds % 60,
		 units_count(now.events).text, units_size(now.bytes).text,
		 loss_report_text(now.events_lost, now.may_have_lost_more).text,
		 is_recording ? "  (Ctrl-C ends)" : "");
	cli_show_live_line(line);
}

void progress_start(struct progress_line *progress, struct session *session, struct loop *loop)
{
	if (!isatty(STDERR_FILENO))
		return;
	*progress = (struct progress_line){ session, { .fire = draw, .context = progress } };
	timer_every(&progress->timer, loop, PERIOD_MS);
	draw(progress);
}

void progress_stop(struct progress_line *progress)
{
	timer_cancel(&progress->timer);
	cli_show_live_line(NULL);
}

void progress_summarize(const struct session *session, char *text, size_t size)
{
	const struct saved *saved = session_saved(session);
	const struct saved *snapshots = session_saved_snapshots(session);
	struct session_progress end = session_progress(session);
	char count[48] = "";

	if (!saved->files && snapshots->files) {
		snprintf(text, size, "wrote %u snapshot%s, the last %s; %s events lost",
			 snapshots->files, snapshots->files > 1 ? "s" : "", snapshots->last_path,
			 loss_report_text(end.events_lost, end.may_have_lost_more).text);
		return;
	}
	if (!saved->files) {
		snprintf(text, size, "wrote no trace: %s",
			 end.elapsed_ns ? "no trigger fired"
					: "no trigger fired, or it was stopped before the start");
		return;
	}
	if (saved->files > 1)
		snprintf(count, sizeof(count), "%u files, the last ", saved->files);
	snprintf(text, size, "wrote %s%s: %s, %s, %s events, %s lost", count, saved->last_path,
		 units_size(saved->bytes).text, units_time(end.covered_ns).text,
		 units_count(saved->events).text,
		 loss_report_text(end.events_lost, end.may_have_lost_more).text);
}
