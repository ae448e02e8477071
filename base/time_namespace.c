#include "base/time_namespace.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

int64_t time_namespace_offset_ns(clockid_t clock)
{
	const char *name = clock == CLOCK_BOOTTIME ? "boottime" : "monotonic";
	char text[256];
	char *line;

	if ((clock != CLOCK_BOOTTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW) ||
	    file_read_into(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof(text)) < 0 ||
	    !(line = strstr(text, name)))
		return 0;

	int64_t seconds = strtoll(line + strlen(name), &line, 10);
	return seconds * (int64_t)NS_PER_S + strtoll(line, NULL, 10);
}
