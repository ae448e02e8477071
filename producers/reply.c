#include "producers/reply.h"

#define LENGTH_SIZE 3

void reply_frame(struct ipc_link *link, uint64_t request, uint32_t kind, struct span body)
{
	uint8_t head[2 * REPLY_NUMBER_ROOM];
	uint8_t *out = wire_put_number(head, FIELD_IPCFrame_request_id, request);

	link_queue(link, span_of(head, reply_put_length(out, kind, body.size) - head), body);
}

static void reply_with(struct ipc_link *link, uint64_t request, bool has_more, struct span head,
		       struct span tail)
{
	uint8_t frame[REPLY_FIELDS_ROOM + 8 * REPLY_NUMBER_ROOM];
	uint8_t *out = wire_put_number(frame, FIELD_IPCFrame_request_id, request);
	uint8_t *reply = wire_begin(out, FIELD_IPCFrame_msg_invoke_method_reply, LENGTH_SIZE);

	out = wire_put_number(reply, FIELD_IPCFrame_InvokeMethodReply_success, true);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethodReply_has_more, has_more);
	out = reply_put_length(out, FIELD_IPCFrame_InvokeMethodReply_reply_proto,
			       head.size + tail.size);
	if (head.size)
		out = mempcpy(out, head.data, head.size);
	wire_put_padded(reply - LENGTH_SIZE, out - reply + tail.size, LENGTH_SIZE);
	link_queue(link, span_of(frame, out - frame), tail);
}

void reply_success(struct ipc_link *link, uint64_t request, struct span fields)
{
	reply_with(link, request, false, fields, (struct span){ 0 });
}

void reply_failure(struct ipc_link *link, uint64_t request)
{
	static const uint8_t failure[] = {
		WIRE_TAG(FIELD_IPCFrame_InvokeMethodReply_success, WIRE_VARINT), false
	};

	reply_frame(link, request, FIELD_IPCFrame_msg_invoke_method_reply,
		    span_of(failure, sizeof(failure)));
}

void reply_command(struct ipc_link *link, uint64_t request, uint32_t command, struct span fields,
		   struct span tail)
{
	uint8_t head[REPLY_FIELDS_ROOM + REPLY_NUMBER_ROOM];
	uint8_t *out = reply_put_length(head, command, fields.size + tail.size);

	out = mempcpy(out, fields.data, fields.size);
	reply_with(link, request, true, span_of(head, out - head), tail);
}
