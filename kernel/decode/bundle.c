#include "kernel/decode/bundle.h"

#include <stdlib.h>

#include "protos/shared_memory.h"

#define HEADER_ROOM 56
/* The frames of interned_data and extra_ftrace_fields, and sequence_flags */
#define TRAILER_ROOM (16 + VARINT_OVERRUN)

void bundle_clear(struct bundle *bundle)
{
	free(bundle->symbols.items);
	free(bundle->extras.items);
	compact_clear(&bundle->compact);
}

/* What bundle_close will write after the events. */
static size_t deferred_size(const struct bundle *bundle)
{
	return compact_size(&bundle->compact) + bundle->symbols.count + bundle->extras.count +
	       TRAILER_ROOM;
}

void bundle_measure_room(struct bundle *bundle)
{
	bundle->room = (size_t)(bundle->limit - bundle->out) - deferred_size(bundle);
}

static uint8_t *put_header(const struct bundle *bundle, uint8_t *out)
{
	out = wire_put_number(out, FIELD_FtraceEventBundle_cpu, bundle->cpu->cpu);
	if (bundle->cpu->follows_loss)
		out = wire_put_number(out, FIELD_FtraceEventBundle_lost_events, true);
	if (bundle->clock) {
		out = wire_put_number(out, FIELD_FtraceEventBundle_ftrace_clock, bundle->clock);
		out = wire_put_number(out, FIELD_FtraceEventBundle_ftrace_timestamp,
				      (uint64_t)bundle->ftrace_ns);
		out = wire_put_number(out, FIELD_FtraceEventBundle_boot_timestamp,
				      (uint64_t)bundle->boot_ns);
	}
	return wire_put_number(out, FIELD_FtraceEventBundle_previous_bundle_end_timestamp,
			       bundle->cpu->last_event_ns);
}

static bool open_bundle(struct bundle *bundle, size_t size)
{
	size_t least = HEADER_ROOM + size + deferred_size(bundle);
	uint8_t *packet = sequence_reserve_most(bundle->sequence, least, &bundle->limit);

	if (!packet)
		return false;
	bundle->length_size = wire_varint_size((size_t)(bundle->limit - packet));
	bundle->body = wire_begin(packet, FIELD_TracePacket_ftrace_events, bundle->length_size);
	bundle->out = put_header(bundle, bundle->body);
	bundle->serial++;
	bundle_measure_room(bundle);
	return true;
}

void bundle_close(struct bundle *bundle)
{
	struct decoder_cpu *cpu = bundle->cpu;

	if (!bundle->body)
		return;
	uint8_t *out = compact_write(&bundle->compact, bundle->out);
	wire_end(bundle->body, out, bundle->length_size);
	if (bundle->symbols.count) {
		out = wire_put_bytes(out, FIELD_TracePacket_interned_data, bundle->symbols.items,
				     bundle->symbols.count);
		out = wire_put_number(out, FIELD_TracePacket_sequence_flags,
				      SEQUENCE_STATE_CLEARED);
	}
	if (bundle->extras.count)
		out = wire_put_bytes(out, FIELD_TracePacket_extra_ftrace_fields,
				     bundle->extras.items, bundle->extras.count);
	cpu->follows_loss = !sequence_commit(bundle->sequence, out, bundle->events);
	if (cpu->follows_loss) {
		cpu->events_refused += bundle->events;
	} else if (bundle->events) {
		cpu->events_written += bundle->events;
		cpu->last_event_ns = bundle->last_event_ns;
	}
	bundle->body = NULL;
	bundle->limit = NULL;
	bundle->room = 0;
	bundle->events = 0;
	bundle->symbols.count = bundle->extras.count = 0;
}

bool bundle_make_room(struct bundle *bundle, size_t size)
{
	if (bundle->body) {
		bundle_measure_room(bundle);
		if (size <= bundle->room)
			return true;
		bundle_close(bundle);
	}
	if (open_bundle(bundle, size))
		return true;
	sequence_count_lost(bundle->sequence, 1);
	bundle->cpu->follows_loss = true;
	return false;
}

void bundle_mark_loss(struct bundle *bundle)
{
	bundle_close(bundle);
	bundle->cpu->follows_loss = true;
	bundle->cpu->switch_follows_loss = true;
	bundle->cpu->awaited_stack = AWAITS_NO_STACK;
	/* At once, so that the trace tells of the loss even if no event follows. */
	open_bundle(bundle, 0);
}

uint8_t *bundle_begin_extra(struct bundle *bundle, struct span descriptor, size_t size)
{
	if (!ARRAY_RESERVE(&bundle->extras,
			   descriptor.size + size + EXTRA_FRAME_ROOM + VARINT_OVERRUN))
		return NULL;
	uint8_t *out = bundle->extras.items + bundle->extras.count;

	if (descriptor.size)
		out = mempcpy(out, descriptor.data, descriptor.size);
	bundle->extra_event = wire_begin(out, FIELD_ExtraFtraceFields_event, 1);
	out = wire_put_number(bundle->extra_event, FIELD_ExtraFtraceFields_Event_index,
			      bundle->events - compact_count(&bundle->compact));
	return wire_begin(out, FIELD_ExtraFtraceFields_Event_fields, 1);
}

void bundle_end_extra(struct bundle *bundle, uint8_t *fields, uint8_t *end)
{
	size_t count = (size_t)(end_nested(bundle->extra_event, end_nested(fields, end)) -
				bundle->extras.items);

	bundle->room -= count - bundle->extras.count;
	bundle->extras.count = count;
}

void bundle_add_symbol(struct bundle *bundle, uint64_t index, struct span name)
{
	if (!ARRAY_RESERVE(&bundle->symbols, name.size + SYMBOL_FRAME_ROOM))
		return;
	uint8_t *start = bundle->symbols.items + bundle->symbols.count;
	uint8_t *body = wire_begin(start, FIELD_InternedData_kernel_symbols, 1);
	uint8_t *out = wire_put_number(body, FIELD_InternedString_iid, index);

	out = wire_put_bytes(out, FIELD_InternedString_str, name.data, name.size);
	size_t size = (size_t)(end_nested(body, out) - start);
	bundle->symbols.count += size;
	bundle->room -= size;
}

void bundle_name_function(struct bundle *bundle, struct kernel_function *function)
{
	if (function->named_in == bundle->serial || !function->name)
		return;
	bundle_add_symbol(bundle, function->index, span_of(function->name, function->name_size));
	function->named_in = bundle->serial;
}
