#include "sdk/port.h"

#include "sdk/keys.h"

#define LENGTH_SIZE 3

static const char method_names[METHOD_END][24] = {
	[METHOD_INITIALIZE] = "InitializeConnection",
	[METHOD_GET_COMMANDS] = "GetAsyncCommand",
	[METHOD_SYNC] = "Sync",
	[METHOD_REGISTER_SOURCE] = "RegisterDataSource",
	[METHOD_UPDATE_SOURCE] = "UpdateDataSource",
	[METHOD_REGISTER_WRITER] = "RegisterTraceWriter",
	[METHOD_UNREGISTER_WRITER] = "UnregisterTraceWriter",
	[METHOD_COMMIT] = "CommitData",
	[METHOD_STARTED] = "NotifyDataSourceStarted",
	[METHOD_STOPPED] = "NotifyDataSourceStopped",
	[METHOD_TRIGGER] = "ActivateTriggers",
};

static uint32_t service_id;
static uint32_t method_ids[METHOD_END];

static struct {
	enum sdk_method method;
	uint8_t *invocation;
	uint8_t *arguments;
} call;

void tracetap_port_bind(void)
{
	uint8_t *out =
		wire_put_number(tracetap_link_begin(), FIELD_IPCFrame_request_id, METHOD_BIND);
	uint8_t *body = wire_begin(out, FIELD_IPCFrame_msg_bind_service, 1);

	out = put_text(body, FIELD_IPCFrame_BindService_service_name,
		       span_of_text(IPC_SERVICE_NAME));
	wire_end(body, out, 1);
	tracetap_link_end(out);
}

static void learn_method(struct span info)
{
	struct span name = wire_find(info, FIELD_IPCFrame_BindServiceReply_MethodInfo_name).bytes;
	uint64_t id = wire_find(info, FIELD_IPCFrame_BindServiceReply_MethodInfo_id).value;

	for (enum sdk_method method = METHOD_INITIALIZE; method < METHOD_END; method++)
		if (span_is(name, method_names[method]))
			method_ids[method] = (uint32_t)id;
}

bool tracetap_port_accept(struct span reply)
{
	struct wire_field field;

	memset(method_ids, 0, sizeof(method_ids));
	service_id = (uint32_t)wire_find(reply, FIELD_IPCFrame_BindServiceReply_service_id).value;
	WIRE_FOR_EACH(field, reply)
		if (field.number == FIELD_IPCFrame_BindServiceReply_methods)
			learn_method(field.bytes);
	return wire_find(reply, FIELD_IPCFrame_BindServiceReply_success).value;
}

uint8_t *tracetap_port_begin(enum sdk_method method)
{
	uint8_t *out = wire_put_number(tracetap_link_begin(), FIELD_IPCFrame_request_id, method);

	call.method = method;
	call.invocation = wire_begin(out, FIELD_IPCFrame_msg_invoke_method, LENGTH_SIZE);
	out = wire_put_number(call.invocation, FIELD_IPCFrame_InvokeMethod_service_id, service_id);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethod_method_id, method_ids[method]);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethod_drop_reply, method > METHOD_SYNC);
	call.arguments = wire_begin(out, FIELD_IPCFrame_InvokeMethod_args_proto, LENGTH_SIZE);
	return call.arguments;
}

void tracetap_port_end(uint8_t *end)
{
	wire_end(call.arguments, end, LENGTH_SIZE);
	wire_end(call.invocation, end, LENGTH_SIZE);
	if (method_ids[call.method])
		tracetap_link_end(end);
}
