#include "report/progress.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

#define FIRST_DELAY_NS (500 * NS_PER_MS)
#define INTERVAL_NS (200 * NS_PER_MS)

void progress_update(struct progress *progress, const char *doing, uint64_t done, uint64_t total)
{
	char line[128];

	if (!progress->show)
		return;

	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (!progress->due_ns)
		progress->due_ns = now + FIRST_DELAY_NS;
	if (now < progress->due_ns)
		return;
	progress->due_ns = now + INTERVAL_NS;
	if (total)
		snprintf(line, sizeof(line), "%s: %.0f%%", doing,
			 100 * (double)MIN(done, total) / (double)total);
	else
		snprintf(line, sizeof(line), "%s: %s", doing, units_size(done).text);
	progress->show(line);
}

void progress_erase(const struct progress *progress)
{
	if (progress->show)
		progress->show(NULL);
}
