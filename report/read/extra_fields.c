#include "report/read/extra_fields.h"

#include "protos/wire.h"

struct extra_event {
	uint64_t index; /* UINT64_MAX after the last */
	struct span fields;
};

static struct extra_event take_extra(struct span *extra, struct event_types *types)
{
	for (struct wire_field field; wire_take_field(extra, &field);) {
		if (field.number == FIELD_ExtraFtraceFields_described)
			event_types_extend(types, field.bytes);
		else if (field.number == FIELD_ExtraFtraceFields_event)
			return (struct extra_event){
				wire_find(field.bytes, FIELD_ExtraFtraceFields_Event_index).value,
				wire_find(field.bytes, FIELD_ExtraFtraceFields_Event_fields).bytes,
			};
	}
	return (struct extra_event){ UINT64_MAX };
}

static uint8_t *put_span(uint8_t *out, struct span bytes)
{
	return bytes.size ? mempcpy(out, bytes.data, bytes.size) : out;
}

/* The payload is the event's last field. NULL: it is not. */
static uint8_t *put_joined(uint8_t *out, struct span event, struct span fields)
{
	struct wire_field payload = { 0 };
	struct span rest = event;
	size_t header_size = 0;

	for (size_t left = rest.size; wire_take_field(&rest, &payload); left = rest.size)
		header_size = event.size - left;
	if (rest.size || !payload.number || payload.type != WIRE_BYTES)
		return NULL;

	size_t size = payload.bytes.size + fields.size;
	out = wire_put_tag(out, FIELD_FtraceEventBundle_event, WIRE_BYTES);
	out = wire_put_varint(out, header_size +
					   wire_varint_size(WIRE_TAG(payload.number, WIRE_BYTES)) +
					   wire_varint_size(size) + size);
	out = wire_put_tag(put_span(out, span_of(event.data, header_size)), payload.number,
			   WIRE_BYTES);
	return put_span(put_span(wire_put_varint(out, size), payload.bytes), fields);
}

struct span extra_fields_join(struct span bundle, struct span extra, struct event_types *types,
			      joined_bundle *joined)
{
	/* Two lengths grow by less than what frames an event's fields in `extra`. */
	if (!diagnostics_check_memory(types->names->diagnostics,
				      ARRAY_RESERVE(joined, bundle.size + 2 * extra.size)))
		return bundle;

	struct extra_event next = take_extra(&extra, types);
	struct wire_field field;
	uint8_t *out = joined->items;
	uint64_t index = 0;

	for (struct span rest = bundle; next.index != UINT64_MAX && wire_take_field(&rest, &field);
	     bundle = rest) {
		uint8_t *end = NULL;

		if (field.number == FIELD_FtraceEventBundle_event && index++ == next.index) {
			end = put_joined(out, field.bytes, next.fields);
			next = take_extra(&extra, types);
		}
		out = end ?: put_span(out, span_of(bundle.data, bundle.size - rest.size));
	}
	return span_of(joined->items, (size_t)(put_span(out, bundle) - joined->items));
}
