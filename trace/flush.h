/* Why a flush happens and who asked. The bit values are part of Perfetto's producer protocol. */
#pragma once

#include <stdint.h>

enum flush_initiator {
	FLUSH_BY_UNKNOWN = 0,
	FLUSH_BY_SERVICE = 1,
	FLUSH_BY_COMMAND_LINE = 2,
	FLUSH_BY_CONSUMER_SDK = 3,
};

enum flush_reason {
	FLUSH_REASON_UNKNOWN = 0,
	FLUSH_PERIODIC = 1,
	FLUSH_TRACE_STOP = 2,
	FLUSH_TRACE_CLONE = 3,
	FLUSH_EXPLICIT = 4,
};

enum flush_clone_target {
	FLUSH_TARGET_UNKNOWN = 0,
	FLUSH_FOR_BUGREPORT = 1,
};

struct flush_flags {
	enum flush_initiator initiator;
	enum flush_reason reason;
	enum flush_clone_target clone_target;
};

static inline uint64_t flush_flags_encode(struct flush_flags flags)
{
	return (uint64_t)flags.reason | (uint64_t)flags.initiator << 4 |
	       (uint64_t)flags.clone_target << 8;
}

/* A value that a later protocol version added reads as unknown. */
static inline struct flush_flags flush_flags_decode(uint64_t bits)
{
	unsigned reason = bits & 0xf;
	unsigned initiator = bits >> 4 & 0xf;
	unsigned target = bits >> 8 & 0xf;

	return (struct flush_flags){
		.initiator = initiator <= FLUSH_BY_CONSUMER_SDK ? initiator : FLUSH_BY_UNKNOWN,
		.reason = reason <= FLUSH_EXPLICIT ? reason : FLUSH_REASON_UNKNOWN,
		.clone_target = target <= FLUSH_FOR_BUGREPORT ? target : FLUSH_TARGET_UNKNOWN,
	};
}
