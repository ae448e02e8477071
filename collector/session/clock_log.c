#include "collector/session/clock_log.h"

#include <stdlib.h>

#include "base/clock.h"

#define BOOT 0
#define DRIFT_LIMIT_NS (10 * NS_PER_MS)

static const struct {
	clockid_t system;
	BuiltinClock builtin;
} clocks[CLOCK_LOG_CLOCKS] = {
	{ CLOCK_BOOTTIME, BUILTIN_CLOCK__BUILTIN_CLOCK_BOOTTIME },
	{ CLOCK_MONOTONIC, BUILTIN_CLOCK__BUILTIN_CLOCK_MONOTONIC },
	{ CLOCK_MONOTONIC_RAW, BUILTIN_CLOCK__BUILTIN_CLOCK_MONOTONIC_RAW },
	{ CLOCK_REALTIME, BUILTIN_CLOCK__BUILTIN_CLOCK_REALTIME },
	{ CLOCK_MONOTONIC_COARSE, BUILTIN_CLOCK__BUILTIN_CLOCK_MONOTONIC_COARSE },
	{ CLOCK_REALTIME_COARSE, BUILTIN_CLOCK__BUILTIN_CLOCK_REALTIME_COARSE },
};

static const struct clock_reading *reading_at(const struct clock_log *log, uint64_t number)
{
	return &log->readings[number % ARRAY_SIZE(log->readings)];
}

/* The quickest of three, since a preemption between two clocks would pass for an offset. */
static struct clock_reading read_clocks(void)
{
	struct clock_reading best = { 0 };
	uint64_t least_ns = UINT64_MAX;

	for (int attempt = 0; attempt < 3; attempt++) {
		struct clock_reading reading;

		for (size_t i = 0; i < CLOCK_LOG_CLOCKS; i++)
			reading.ns[i] = clock_ns(clocks[i].system);
		uint64_t took_ns = clock_boot_ns() - reading.ns[BOOT];
		if (took_ns < least_ns) {
			least_ns = took_ns;
			best = reading;
		}
	}
	return best;
}

static bool has_drifted(const struct clock_reading *old, const struct clock_reading *new)
{
	uint64_t elapsed = new->ns[BOOT] - old->ns[BOOT];

	for (size_t i = 0; i < CLOCK_LOG_CLOCKS; i++)
		if ((uint64_t)llabs((int64_t)(new->ns[i] - old->ns[i] - elapsed)) > DRIFT_LIMIT_NS)
			return true;
	return false;
}

void clock_log_sample(struct clock_log *log, bool even_without_drift)
{
	struct clock_reading reading = read_clocks();

	if (even_without_drift || !log->count ||
	    has_drifted(reading_at(log, log->count - 1), &reading))
		log->readings[log->count++ % ARRAY_SIZE(log->readings)] = reading;
}

static void write_reading(const struct clock_log *log, const struct clock_reading *reading,
			  struct sequence *sequence)
{
	ClockSnapshot__Clock values[CLOCK_LOG_CLOCKS];
	ClockSnapshot__Clock *pointers[CLOCK_LOG_CLOCKS];
	ClockSnapshot snapshot = CLOCK_SNAPSHOT__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	for (size_t i = 0; i < CLOCK_LOG_CLOCKS; i++) {
		clock_snapshot__clock__init(&values[i]);
		PROTO_SET(&values[i], clock_id, clocks[i].builtin);
		PROTO_SET(&values[i], timestamp, reading->ns[i]);
		pointers[i] = &values[i];
	}
	snapshot.clocks = pointers;
	snapshot.n_clocks = CLOCK_LOG_CLOCKS;
	PROTO_SET(&snapshot, primary_trace_clock, log->primary ?: clocks[BOOT].builtin);
	packet.clock_snapshot = &snapshot;
	sequence_write(sequence, &packet);
}

void clock_log_write(const struct clock_log *log, uint64_t first, struct sequence *sequence)
{
	uint64_t oldest = log->count - MIN(log->count, ARRAY_SIZE(log->readings));

	for (uint64_t number = MAX(first, oldest); number < log->count; number++)
		write_reading(log, reading_at(log, number), sequence);
}

/* The importer takes the time of a service event as it stands, whatever the primary clock. */
void clock_log_stamp(const struct clock_log *log, TracePacket *packet, uint64_t boot_ns)
{
	PROTO_SET(packet, timestamp, boot_ns);
	if (!log->count)
		return;

	uint64_t oldest = log->count - MIN(log->count, ARRAY_SIZE(log->readings));
	uint64_t number = log->count - 1;
	while (number > oldest && reading_at(log, number)->ns[BOOT] > boot_ns)
		number--;
	const struct clock_reading *reading = reading_at(log, number);
	for (size_t i = BOOT + 1; i < CLOCK_LOG_CLOCKS; i++) {
		if (clocks[i].builtin == log->primary) {
			packet->timestamp += reading->ns[i] - reading->ns[BOOT];
			PROTO_SET(packet, timestamp_clock_id, log->primary);
		}
	}
}
