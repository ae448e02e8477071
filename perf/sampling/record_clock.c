#include "perf/sampling/record_clock.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/time_namespace.h"

static int64_t namespace_offset_ns;

static void read_offset(void)
{
	namespace_offset_ns = time_namespace_offset_ns(CLOCK_MONOTONIC);
}

uint64_t record_clock_ns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_offset);
	return clock_ns(CLOCK_MONOTONIC) - namespace_offset_ns;
}
