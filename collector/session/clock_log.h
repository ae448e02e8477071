/* Readings of all clocks at one moment, kept for every file. One is added only if they drifted. */
#pragma once

#include "trace/writer.h"

#define CLOCK_LOG_CLOCKS 6

struct clock_reading {
	uint64_t ns[CLOCK_LOG_CLOCKS];
};

struct clock_log {
	BuiltinClock primary;
	struct clock_reading readings[32];
	uint64_t count; /* ever taken; the last ones are held */
};

void clock_log_sample(struct clock_log *log, bool even_without_drift);
/* Writes the readings from number `first` on. */
void clock_log_write(const struct clock_log *log, uint64_t first, struct sequence *sequence);
/* Sets a packet's timestamp, in the primary clock, to this CLOCK_BOOTTIME. */
void clock_log_stamp(const struct clock_log *log, TracePacket *packet, uint64_t boot_ns);
