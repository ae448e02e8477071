/* The forms that an event takes in a trace. Each fills in a plan's tag, steps and constants. */
#pragma once

#include "kernel/decode/event_plan.h"
#include "trace/event_table.h"

/* Not so if the message was made for another architecture's event, and has none of these fields. */
bool payload_suits_typed(const struct event_format *format, const struct typed_event *event);

/* False: out of memory. */
bool payload_compile_typed(struct event_plan *plan, const struct event_format *format,
			   const struct typed_event *event);
bool payload_compile_extra(struct event_plan *extra, const struct event_format *format,
			   const struct typed_event *event, bool symbolize);
bool payload_compile_generic(struct event_plan *plan, const struct event_format *format,
			     const struct event_spec *spec, const struct decoder_options *options);
bool payload_compile_kprobe(struct event_plan *plan, const struct event_spec *spec);
