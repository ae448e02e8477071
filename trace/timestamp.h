/* Puts a CLOCK_BOOTTIME time on a packet. */
#pragma once

#include "protos/config.pb-c.h"
#include "protos/wire.h"

#define TIMESTAMP_ROOM 16

/* Readers take a timestamp that names no clock to be on the trace's primary one. */
static inline uint8_t *timestamp_put(uint8_t *out, const TraceConfig *config, uint64_t time_ns)
{
	const TraceConfig__BuiltinDataSource *builtin = config->builtin_data_sources;

	if (builtin && builtin->has_primary_trace_clock)
		out = wire_put_number(out, FIELD_TracePacket_timestamp_clock_id,
				      BUILTIN_CLOCK__BUILTIN_CLOCK_BOOTTIME);
	return wire_put_number(out, FIELD_TracePacket_timestamp, time_ns);
}
