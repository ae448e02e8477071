#include "producers/port.h"

#include "base/cleanup.h"
#include "producers/reply.h"

#define SERVICE_ID 1
#define MOST_TRIGGERS_PER_CALL 64
#define TRIGGER_NAME_SIZE 1024

struct method_call {
	struct producer *producer;
	uint64_t request;
	struct span args;
	bool wants_reply; /* a method that answers for itself clears this */
	uint8_t reply[16];
	size_t reply_size;
};

static uint64_t number_of(const struct method_call *call, uint32_t field)
{
	return wire_find(call->args, field).value;
}

static struct span bytes_of(const struct method_call *call, uint32_t field)
{
	return wire_find(call->args, field).bytes;
}

static void copy_text(char *text, size_t size, struct span bytes)
{
	snprintf(text, size, "%.*s", (int)bytes.size, bytes.size ? (const char *)bytes.data : "");
}

static void initialize(struct method_call *call)
{
	struct producer *producer = call->producer;
	AUTO_FD int fd = fd_take(&producer->link.received_fd);

	producer->link.accepts_fd = false;
	producer->is_initialized = true;
	producer->service->stats->producers_connected++;
	producer->service->stats->producers_seen++;
	copy_text(producer->name, sizeof(producer->name),
		  bytes_of(call, FIELD_InitializeConnectionRequest_producer_name));
	producer->hint = (struct memory_sizes){
		number_of(call, FIELD_InitializeConnectionRequest_shared_memory_size_hint_bytes),
		number_of(call,
			  FIELD_InitializeConnectionRequest_shared_memory_page_size_hint_bytes),
	};
	producer->allows_scraping =
		number_of(call, FIELD_InitializeConnectionRequest_smb_scraping_mode) !=
		ENUM_InitializeConnectionRequest_SMB_SCRAPING_DISABLED;

	bool is_adopted =
		number_of(call, FIELD_InitializeConnectionRequest_producer_provided_shmem) &&
		memory_adopt(&producer->reader.shm, producer->reader.account, fd,
			     producer->hint.page_size);
	uint8_t *out = wire_put_number(
		call->reply, FIELD_InitializeConnectionResponse_using_shmem_provided_by_producer,
		is_adopted);
	out = wire_put_number(out, FIELD_InitializeConnectionResponse_direct_smb_patching_supported,
			      true);
	call->reply_size = out - call->reply;
}

static void register_source(struct method_call *call)
{
	producer_register(call->producer,
			  bytes_of(call, FIELD_RegisterDataSourceRequest_data_source_descriptor));
}

static void unregister_source(struct method_call *call)
{
	producer_unregister(call->producer,
			    bytes_of(call, FIELD_UnregisterDataSourceRequest_data_source_name));
}

static void commit(struct method_call *call)
{
	struct producer *producer = call->producer;

	producer->job = JOB_COMMIT;
	producer->commit_request = call->wants_reply ? call->request : 0;
	producer->commit_flush = number_of(call, FIELD_CommitDataRequest_flush_request_id);
	call->wants_reply = false;
	shm_reader_commit(&producer->reader, call->args);
}

static void get_commands(struct method_call *call)
{
	call->producer->command_request = call->request;
	call->wants_reply = false;
	producer_catch_up(call->producer);
}

static void register_writer(struct method_call *call)
{
	shm_reader_add_writer(&call->producer->reader,
			      number_of(call, FIELD_RegisterTraceWriterRequest_trace_writer_id),
			      number_of(call, FIELD_RegisterTraceWriterRequest_target_buffer));
}

static void unregister_writer(struct method_call *call)
{
	shm_reader_end_writer(&call->producer->reader,
			      number_of(call, FIELD_UnregisterTraceWriterRequest_trace_writer_id));
}

static void notify_started(struct method_call *call)
{
	producer_instance_reached(
		call->producer,
		number_of(call, FIELD_NotifyDataSourceStartedRequest_data_source_id),
		INSTANCE_STARTED);
}

static void notify_stopped(struct method_call *call)
{
	producer_instance_reached(
		call->producer,
		number_of(call, FIELD_NotifyDataSourceStoppedRequest_data_source_id),
		INSTANCE_STOPPED);
}

static void activate_triggers(struct method_call *call)
{
	struct producer *producer = call->producer;
	struct source_host *host = producer->service->source.env->host;
	char name[TRIGGER_NAME_SIZE];
	struct trigger_request request = { name, producer->name, producer->reader.account->uid };
	struct wire_field field;
	int count = 0;

	WIRE_FOR_EACH(field, call->args) {
		if (field.number != FIELD_ActivateTriggersRequest_trigger_names)
			continue;
		if (++count > MOST_TRIGGERS_PER_CALL)
			return;
		copy_text(name, sizeof(name), field.bytes);
		if (span_is(field.bytes, name))
			host->trigger(host, &request);
	}
}

/* Sync only wants its turn, and a descriptor's updates matter only to those who list sources. */
static void do_nothing(struct method_call *call)
{
	(void)call;
}

/* A method's id is its place here, from 1. */
static const struct method {
	const char *name;
	void (*run)(struct method_call *call);
} methods[] = {
	{ "InitializeConnection", initialize },
	{ "RegisterDataSource", register_source },
	{ "UnregisterDataSource", unregister_source },
	{ "CommitData", commit },
	{ "GetAsyncCommand", get_commands },
	{ "RegisterTraceWriter", register_writer },
	{ "UnregisterTraceWriter", unregister_writer },
	{ "NotifyDataSourceStarted", notify_started },
	{ "NotifyDataSourceStopped", notify_stopped },
	{ "ActivateTriggers", activate_triggers },
	{ "Sync", do_nothing },
	{ "UpdateDataSource", do_nothing },
};

static void bind_service(struct producer *producer, uint64_t request, struct span message)
{
	bool is_known = span_is(wire_find(message, FIELD_IPCFrame_BindService_service_name).bytes,
				IPC_SERVICE_NAME);
	uint8_t reply[512];
	uint8_t *out = wire_put_number(reply, FIELD_IPCFrame_BindServiceReply_success, is_known);

	if (is_known)
		out = wire_put_number(out, FIELD_IPCFrame_BindServiceReply_service_id, SERVICE_ID);
	for (size_t i = 0; is_known && i < ARRAY_SIZE(methods); i++) {
		uint8_t *method = wire_begin(out, FIELD_IPCFrame_BindServiceReply_methods, 1);

		out = wire_put_number(method, FIELD_IPCFrame_BindServiceReply_MethodInfo_id, i + 1);
		out = wire_put_bytes(out, FIELD_IPCFrame_BindServiceReply_MethodInfo_name,
				     methods[i].name, strlen(methods[i].name));
		wire_end(method, out, 1);
	}
	reply_frame(&producer->link, request, FIELD_IPCFrame_msg_bind_service_reply,
		    span_of(reply, out - reply));
}

static void invoke(struct producer *producer, uint64_t request, struct span message)
{
	uint64_t index = wire_find(message, FIELD_IPCFrame_InvokeMethod_method_id).value - 1;
	struct method_call call = {
		.producer = producer,
		.request = request,
		.args = wire_find(message, FIELD_IPCFrame_InvokeMethod_args_proto).bytes,
		.wants_reply = !wire_find(message, FIELD_IPCFrame_InvokeMethod_drop_reply).value,
	};
	bool is_valid =
		wire_find(message, FIELD_IPCFrame_InvokeMethod_service_id).value == SERVICE_ID &&
		index < ARRAY_SIZE(methods) && bytes_are_message(call.args) &&
		(methods[index].run == initialize) != producer->is_initialized;

	if (is_valid)
		methods[index].run(&call);
	if (call.wants_reply && is_valid)
		reply_success(&producer->link, request, span_of(call.reply, call.reply_size));
	else if (call.wants_reply)
		reply_failure(&producer->link, request);
}

static void read_frame(struct producer *producer, struct span frame)
{
	uint64_t request = wire_find(frame, FIELD_IPCFrame_request_id).value;
	struct wire_field invocation = wire_find(frame, FIELD_IPCFrame_msg_invoke_method);
	struct wire_field binding = wire_find(frame, FIELD_IPCFrame_msg_bind_service);

	if (!bytes_are_message(frame))
		return;
	if (invocation.number)
		invoke(producer, request, invocation.bytes);
	else if (binding.number)
		bind_service(producer, request, binding.bytes);
}

static void end_commit(struct producer *producer)
{
	if (producer->commit_request)
		reply_success(&producer->link, producer->commit_request, (struct span){ 0 });
	if (producer->commit_flush)
		producer_flushed(producer, producer->commit_flush);
}

static enum port_progress do_job(struct producer *producer)
{
	if (shm_reader_work(&producer->reader))
		return PORT_BUSY;
	if (producer->job == JOB_LAST_SCRAPE)
		return PORT_CLOSED;
	if (producer->job == JOB_COMMIT)
		end_commit(producer);
	producer->job = JOB_NONE;
	return PORT_BUSY;
}

static void begin_scrape(struct producer *producer, enum producer_job job)
{
	producer->job = job;
	producer->wants_scrape = false;
	if (producer->allows_scraping)
		shm_reader_scrape(&producer->reader, job == JOB_LAST_SCRAPE);
}

enum port_progress port_work(struct producer *producer)
{
	struct ipc_link *link = &producer->link;
	struct span frame;

	if (producer->job != JOB_NONE)
		return do_job(producer);
	if (link_take_frame(link, &frame)) {
		read_frame(producer, frame);
	} else if (link->has_ended) {
		if (link->is_broken && producer->has_memory_announced)
			service_note(producer->service, NOTE_SHORTFALL,
				     "program '%s' was disconnected for breaking the protocol",
				     producer->name);
		begin_scrape(producer, JOB_LAST_SCRAPE);
	} else if (producer->wants_scrape) {
		begin_scrape(producer, JOB_SCRAPE);
	} else {
		link_send(link);
		if (!link->is_readable)
			return PORT_IDLE;
		link_receive(link);
	}
	return PORT_BUSY;
}
