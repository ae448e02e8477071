#include "sdk/client.h"

#include <errno.h>

#include "base/version.h"
#include "sdk/categories.h"
#include "sdk/keys.h"
#include "sdk/port.h"
#include "sdk/threads.h"

/* Some 15 ms of the busiest thread. Pages that are never needed take no memory. */
#define SHARED_MEMORY_SIZE (8 * MIB)

/* While chunks keep coming they are committed this often, and no writer has to wake anyone. */
#define BUSY_PERIOD_MS 2

/* After a crash the recorder reads only the writers it knows of, so it is told of them early. */
#define SPARE_WRITERS 16

#define MAX_PRODUCER_NAME 128

_Static_assert(POOL_MAX_CHUNKS *POOL_BYTES_PER_COMMIT + 256 <= PORT_MAX_ARGUMENTS,
	       "any commit fits in a frame");

static struct client {
	bool bound;
	bool ready;
	bool categories_changed;
	bool pool_in_use; /* by a thread that is stuck in an event */
	struct sdk_pool *pool;
} client;

static void call_with_number(enum sdk_method method, uint32_t field, uint64_t value)
{
	tracetap_port_end(wire_put_number(tracetap_port_begin(method), field, value));
}

/* RegisterDataSource and UpdateDataSource take the same request. */
static void describe_source(enum sdk_method method, enum recording_kind kind)
{
	uint8_t *start = tracetap_port_begin(method);
	uint8_t *body =
		wire_begin(start, FIELD_RegisterDataSourceRequest_data_source_descriptor, 3);
	uint8_t *out =
		put_text(body, FIELD_DataSourceDescriptor_name,
			 span_of_text(kind == RECORDING_ATRACE ? "linux.ftrace" : "track_event"));

	out = wire_put_number(out, FIELD_DataSourceDescriptor_id, 1 + kind);
	out = wire_put_number(out, FIELD_DataSourceDescriptor_will_notify_on_start, 1);
	out = wire_put_number(out, FIELD_DataSourceDescriptor_will_notify_on_stop, 1);
	out = wire_put_number(out, FIELD_DataSourceDescriptor_handles_incremental_state_clear, 1);
	if (kind == RECORDING_TRACK_EVENT) {
		uint8_t *list =
			wire_begin(out, FIELD_DataSourceDescriptor_track_event_descriptor, 3);

		out = tracetap_categories_put(list, start + PORT_MAX_ARGUMENTS);
		wire_end(list, out, 3);
		client.categories_changed = false;
	}
	wire_end(body, out, 3);
	tracetap_port_end(out);
}

/* The reply to Sync comes after the commands that start the running recordings. */
static void introduce(void)
{
	uint8_t *out = tracetap_port_begin(METHOD_INITIALIZE);

	out = wire_put_number(out,
			      FIELD_InitializeConnectionRequest_shared_memory_page_size_hint_bytes,
			      SHM_MAX_PAGE_SIZE);
	out = wire_put_number(out, FIELD_InitializeConnectionRequest_shared_memory_size_hint_bytes,
			      SHARED_MEMORY_SIZE);
	out = put_text(out, FIELD_InitializeConnectionRequest_producer_name,
		       clip(program_invocation_short_name, MAX_PRODUCER_NAME));
	out = wire_put_number(out, FIELD_InitializeConnectionRequest_smb_scraping_mode,
			      ENUM_InitializeConnectionRequest_SMB_SCRAPING_ENABLED);
	out = put_text(out, FIELD_InitializeConnectionRequest_sdk_version,
		       span_of_text("libtracetap " TRACETAP_VERSION));
	tracetap_port_end(out);
	tracetap_port_end(tracetap_port_begin(METHOD_GET_COMMANDS));
	describe_source(METHOD_REGISTER_SOURCE, RECORDING_TRACK_EVENT);
	describe_source(METHOD_REGISTER_SOURCE, RECORDING_ATRACE);
	tracetap_port_end(tracetap_port_begin(METHOD_SYNC));
	client.bound = true;
}

/* `flush_id` is 0 unless this answers a flush. */
static void commit(uint64_t flush_id)
{
	if (!flush_id && !(client.pool && tracetap_pool_has_queue(client.pool)) &&
	    !tracetap_recordings_have_drops())
		return;

	uint8_t *out = tracetap_port_begin(METHOD_COMMIT);
	if (client.pool)
		out = tracetap_pool_put_commits(client.pool, out);
	out = tracetap_recordings_put_drops(out);
	if (flush_id)
		out = wire_put_number(out, FIELD_CommitDataRequest_flush_request_id, flush_id);
	tracetap_port_end(out);
}

static void register_writers(unsigned slot)
{
	struct sdk_recording *recording = &tracetap_recordings[slot];
	uint32_t count = tracetap_threads_count();

	if (recording->registered_threads >= count + SPARE_WRITERS / 2)
		return;
	while (recording->registered_threads < MIN(count + SPARE_WRITERS, MAX_THREADS)) {
		uint8_t *out = tracetap_port_begin(METHOD_REGISTER_WRITER);

		out = wire_put_number(out, FIELD_RegisterTraceWriterRequest_trace_writer_id,
				      thread_writer_id(recording->registered_threads++, slot));
		tracetap_port_end(wire_put_number(
			out, FIELD_RegisterTraceWriterRequest_target_buffer, recording->buffer));
	}
}

static void set_up_memory(struct span command)
{
	uint64_t page_kb =
		wire_find(command,
			  FIELD_GetAsyncCommandResponse_SetupTracing_shared_buffer_page_size_kb)
			.value;

	if (!client.pool)
		client.pool = tracetap_pool_map(tracetap_link_received_fd(), (size_t)page_kb * KIB);
	tracetap_link_drop_fd();
}

static void start_source(struct span command)
{
	uint64_t id =
		wire_find(command, FIELD_GetAsyncCommandResponse_StartDataSource_new_instance_id)
			.value;
	struct span config =
		wire_find(command, FIELD_GetAsyncCommandResponse_StartDataSource_config).bytes;
	int slot = tracetap_recording_find(id)
			   ? -EEXIST
			   : tracetap_recording_prepare(id, config, client.pool);

	if (slot >= 0) {
		register_writers((unsigned)slot);
		tracetap_link_send();
		tracetap_recording_start((unsigned)slot);
	} else if (slot == -ENOSPC) {
		tracetap_port_end(tracetap_put_drops(
			tracetap_port_begin(METHOD_COMMIT),
			wire_find(config, FIELD_DataSourceConfig_target_buffer).value, 0));
	}
	call_with_number(METHOD_STARTED, FIELD_NotifyDataSourceStartedRequest_data_source_id, id);
}

static void stop_source(struct span command)
{
	uint64_t id =
		wire_find(command, FIELD_GetAsyncCommandResponse_StopDataSource_instance_id).value;
	uint32_t slots = tracetap_recording_find(id);

	client.pool_in_use |= !tracetap_recordings_stop(slots);
	commit(0);
	SLOT_FOR_EACH(slot, slots)
		for (uint32_t i = 0; i < tracetap_recordings[slot].registered_threads; i++)
			call_with_number(METHOD_UNREGISTER_WRITER,
					 FIELD_UnregisterTraceWriterRequest_trace_writer_id,
					 thread_writer_id(i, slot));
	call_with_number(METHOD_STOPPED, FIELD_NotifyDataSourceStoppedRequest_data_source_id, id);
}

static void clear_state(struct span command)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, command)
		if (field.number ==
		    FIELD_GetAsyncCommandResponse_ClearIncrementalState_data_source_ids)
			tracetap_recordings_clear_state(tracetap_recording_find(field.value));
}

static void obey(struct wire_field command)
{
	switch (command.number) {
	case FIELD_GetAsyncCommandResponse_setup_tracing:
		set_up_memory(command.bytes);
		break;
	case FIELD_GetAsyncCommandResponse_start_data_source:
		start_source(command.bytes);
		break;
	case FIELD_GetAsyncCommandResponse_stop_data_source:
		stop_source(command.bytes);
		break;
	case FIELD_GetAsyncCommandResponse_flush:
		/* The recorder reads the open chunks itself once it has the answer. */
		commit(wire_find(command.bytes, FIELD_GetAsyncCommandResponse_Flush_request_id)
			       .value);
		break;
	case FIELD_GetAsyncCommandResponse_clear_incremental_state:
		clear_state(command.bytes);
		break;
	default:
		break;
	}
}

static bool handle_frame(struct span frame)
{
	struct span reply = wire_find(frame, FIELD_IPCFrame_msg_invoke_method_reply).bytes;
	struct wire_field command;

	switch (wire_find(frame, FIELD_IPCFrame_request_id).value) {
	case METHOD_BIND:
		if (client.bound ||
		    !tracetap_port_accept(
			    wire_find(frame, FIELD_IPCFrame_msg_bind_service_reply).bytes))
			return false;
		introduce();
		return true;
	case METHOD_INITIALIZE:
		return wire_find(reply, FIELD_IPCFrame_InvokeMethodReply_success).value;
	case METHOD_GET_COMMANDS:
		WIRE_FOR_EACH(command,
			      wire_find(reply, FIELD_IPCFrame_InvokeMethodReply_reply_proto).bytes)
			obey(command);
		return wire_find(reply, FIELD_IPCFrame_InvokeMethodReply_has_more).value;
	case METHOD_SYNC:
		client.ready = true;
		return true;
	default:
		return true;
	}
}

bool tracetap_client_receive(void)
{
	struct span frame;

	if (!tracetap_link_receive())
		return false;
	while (tracetap_link_take_frame(&frame))
		if (!handle_frame(frame))
			return false;
	return true;
}

int tracetap_client_send(void)
{
	SLOT_FOR_EACH(slot, recordings_live())
		register_writers(slot);
	tracetap_link_send();
	if (tracetap_link_backlog() > 0)
		return -1;

	bool busy = client.pool && tracetap_pool_has_queue(client.pool);
	commit(0);
	if (client.categories_changed)
		describe_source(METHOD_UPDATE_SOURCE, RECORDING_TRACK_EVENT);
	tracetap_link_send();
	return busy || (client.pool && !tracetap_pool_rest(client.pool)) ? BUSY_PERIOD_MS : -1;
}

bool tracetap_client_open(int fd)
{
	if (!tracetap_link_open(fd))
		return false;
	tracetap_port_bind();
	return true;
}

static void forget(void)
{
	tracetap_recordings_forget();
	if (!client.pool_in_use)
		tracetap_pool_unmap(client.pool);
	tracetap_link_close();
	client = (struct client){ 0 };
}

void tracetap_client_close(void)
{
	client.bound = false;
	client.pool_in_use |= !tracetap_recordings_stop(recordings_live());
	forget();
}

void tracetap_client_after_fork(void)
{
	forget();
}

bool tracetap_client_is_ready(void)
{
	return client.ready;
}

void tracetap_client_categories_changed(void)
{
	if (!client.bound)
		return;
	client.categories_changed = true;
	tracetap_runtime_wake();
}

/* Sent from the calling thread, because the program may be about to end. */
static void send_now(void)
{
	tracetap_link_send();
	if (tracetap_link_backlog() > 0)
		tracetap_runtime_wake();
}

void tracetap_client_threads_changed(void)
{
	SLOT_FOR_EACH(slot, recordings_live())
		register_writers(slot);
	send_now();
}

void tracetap_client_report_drops(void)
{
	if (!client.bound)
		return;
	commit(0);
	send_now();
}

int tracetap_client_trigger(const char *name)
{
	if (!client.bound)
		return -ENOTCONN;
	if (tracetap_link_backlog() > IPC_FRAME_LIMIT)
		return -EAGAIN;
	tracetap_port_end(put_text(tracetap_port_begin(METHOD_TRIGGER),
				   FIELD_ActivateTriggersRequest_trigger_names,
				   span_of_text(name)));
	send_now();
	return 0;
}
