/* The forms that an event takes in a trace. Each fills in a plan's tag, steps and constants. */
#pragma once

#include "kernel/decode/event_plan.h"
#include "trace/event_table.h"

/* False: out of memory. */
bool payload_compile_typed(struct event_plan *plan, const struct event_format *format,
			   const struct typed_event *event);
bool payload_compile_generic(struct event_plan *plan, const struct event_format *format,
			     const struct event_spec *spec, const struct decoder_options *options);
bool payload_compile_kprobe(struct event_plan *plan, const struct event_spec *spec);
