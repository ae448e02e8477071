#include "producers/relay/port.h"

#include "base/cleanup.h"
#include "producers/ipc.h"
#include "producers/relay/chunks.h"
#include "producers/relay/routes.h"

#define MOST_TEXT 255 /* of a program's name, and of its library's version */
#define MOST_SOURCES 1024

static uint64_t number_of(const struct ipc_call *call, uint32_t field)
{
	return wire_find(call->args, field).value;
}

static struct span bytes_of(const struct ipc_call *call, uint32_t field)
{
	return wire_find(call->args, field).bytes;
}

static void keep_text(struct relay_program *program, struct user_bytes *kept, struct span text)
{
	user_bytes_set(kept, program->link.account, span_of(text.data, MIN(text.size, MOST_TEXT)));
}

static bool initialize(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;
	AUTO_FD int fd = fd_take(&program->link.received_fd);
	struct relay_member *member;
	uint8_t reply[2 * IPC_NUMBER_ROOM];

	program->link.accepts_fd = false;
	program->is_initialized = true;
	keep_text(program, &program->name,
		  bytes_of(call, FIELD_InitializeConnectionRequest_producer_name));
	keep_text(program, &program->version,
		  bytes_of(call, FIELD_InitializeConnectionRequest_sdk_version));
	program->hint = (struct memory_sizes){
		number_of(call, FIELD_InitializeConnectionRequest_shared_memory_size_hint_bytes),
		number_of(call,
			  FIELD_InitializeConnectionRequest_shared_memory_page_size_hint_bytes),
	};
	program->allows_scraping =
		number_of(call, FIELD_InitializeConnectionRequest_smb_scraping_mode) !=
		ENUM_InitializeConnectionRequest_SMB_SCRAPING_DISABLED;
	LIST_FOREACH(member, &program->relay->members, in_relay)
		route_open(member, program);

	bool is_adopted =
		number_of(call, FIELD_InitializeConnectionRequest_producer_provided_shmem) &&
		memory_adopt(&program->shm, program->link.account, fd, program->hint.page_size);
	uint8_t *out = wire_put_number(
		reply, FIELD_InitializeConnectionResponse_using_shmem_provided_by_producer,
		is_adopted);
	out = wire_put_number(out, FIELD_InitializeConnectionResponse_direct_smb_patching_supported,
			      true);
	return ipc_answer(&program->link, call, span_of(reply, out - reply), (struct span){ 0 });
}

/* NULL for an id of 0. */
static struct user_bytes *find_by_id(const struct relay_program *program, struct span descriptor)
{
	uint64_t id = wire_find(descriptor, FIELD_DataSourceDescriptor_id).value;

	for (size_t i = 0; id && i < program->sources.count; i++)
		if (program->sources.items[i].id == id)
			return &program->sources.items[i].descriptor;
	return NULL;
}

static bool register_source(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;
	struct span descriptor =
		bytes_of(call, FIELD_RegisterDataSourceRequest_data_source_descriptor);
	struct relay_source source = {
		.id = wire_find(descriptor, FIELD_DataSourceDescriptor_id).value
	};

	if (!wire_find(descriptor, FIELD_DataSourceDescriptor_name).bytes.size ||
	    find_by_id(program, descriptor))
		return true;
	if (program->sources.count < MOST_SOURCES && ARRAY_RESERVE(&program->sources, 1) &&
	    user_bytes_set(&source.descriptor, program->link.account, descriptor)) {
		program->sources.items[program->sources.count++] = source;
		routes_broadcast(program, CHANNEL_REGISTER, descriptor);
	} else if (!program->has_too_many_sources) {
		program->has_too_many_sources = true;
		routes_broadcast(
			program, CHANNEL_SHORTFALL,
			span_of_text("has too many data sources; the rest are not recorded"));
	}
	return true;
}

/* Only those who list the sources see the difference. */
static bool update_source(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;
	struct span descriptor =
		bytes_of(call, FIELD_RegisterDataSourceRequest_data_source_descriptor);
	struct user_bytes *kept = find_by_id(program, descriptor);

	if (kept && user_bytes_reserve(kept, program->link.account,
				       descriptor.size - MIN(descriptor.size, kept->size)))
		user_bytes_set(kept, program->link.account, descriptor);
	return true;
}

static bool unregister_source(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;
	struct span name = bytes_of(call, FIELD_UnregisterDataSourceRequest_data_source_name);
	struct relay_source *sources = program->sources.items;

	for (size_t i = 0; i < program->sources.count; i++) {
		struct span own = wire_find(user_bytes_span(&sources[i].descriptor),
					    FIELD_DataSourceDescriptor_name)
					  .bytes;

		if (!name.size || own.size != name.size ||
		    memcmp(own.data, name.data, name.size) != 0)
			continue;
		user_bytes_clear(&sources[i].descriptor, program->link.account);
		memmove(&sources[i], &sources[i + 1],
			(--program->sources.count - i) * sizeof(*sources));
		routes_broadcast(program, CHANNEL_UNREGISTER, name);
		break;
	}
	return true;
}

static bool commit(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;

	program->commit_request = ipc_defer(call);
	chunks_commit(program, call->args);
	return true;
}

static bool get_commands(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;

	if (call->request && !program->command_request)
		routes_broadcast(program, CHANNEL_TAKES_COMMANDS, (struct span){ 0 });
	program->command_request = call->request ?: program->command_request;
	call->wants_reply = false;
	return true;
}

static bool register_writer(void *owner, struct ipc_call *call)
{
	chunks_add_writer(owner, number_of(call, FIELD_RegisterTraceWriterRequest_trace_writer_id),
			  number_of(call, FIELD_RegisterTraceWriterRequest_target_buffer));
	return true;
}

static bool unregister_writer(void *owner, struct ipc_call *call)
{
	chunks_end_writer(owner,
			  number_of(call, FIELD_UnregisterTraceWriterRequest_trace_writer_id));
	return true;
}

/* Both notifications have the same field. */
static bool notify(struct relay_program *program, struct ipc_call *call, enum channel_message kind)
{
	uint64_t id = number_of(call, FIELD_NotifyDataSourceStartedRequest_data_source_id);
	struct relay_channel *channel = route_of_instance(program, id);

	if (channel)
		channel_queue_pair(&channel->link, kind, id - channel->instance_base, 0);
	return true;
}

static bool notify_started(void *owner, struct ipc_call *call)
{
	return notify(owner, call, CHANNEL_STARTED);
}

static bool notify_stopped(void *owner, struct ipc_call *call)
{
	return notify(owner, call, CHANNEL_STOPPED);
}

static bool activate_triggers(void *owner, struct ipc_call *call)
{
	routes_broadcast(owner, CHANNEL_TRIGGERS, call->args);
	return true;
}

/* A program that starts takes the answer to mean that it has every recording's commands. */
static bool synchronize(void *owner, struct ipc_call *call)
{
	struct relay_program *program = owner;

	if (!call->wants_reply)
		return true;
	program->syncs[program->sync_count++] = ipc_defer(call);
	FOR_EACH_CHANNEL(channel, program)
	{
		channel->syncs_owed++;
		channel_queue_bare(&channel->link, CHANNEL_SYNC);
	}
	return true;
}

static bool is_in_turn(void *owner, const struct ipc_method *method)
{
	return (method->run == initialize) != ((struct relay_program *)owner)->is_initialized;
}

/* A member sees what every user's programs write, so it must be the relay's own user. */
static bool bind_other(void *owner, struct span name)
{
	struct relay_program *program = owner;

	if (program->is_initialized || program->peer.uid != geteuid())
		return false;
	if (span_is(name, RELAY_SERVICE_LIST))
		program->role = ROLE_LISTER;
	else if (program->relay->members_present == UINT64_MAX)
		return false;
	else if (span_is(name, RELAY_SERVICE_JOIN))
		program->role = ROLE_RECORDING;
	else if (span_is(name, RELAY_SERVICE_HOLD))
		program->role = ROLE_HOLDER;
	return program->role != ROLE_PROGRAM;
}

static const struct ipc_method methods[] = {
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
	{ "Sync", synchronize },
	{ "UpdateDataSource", update_source },
};

void port_read_frame(struct relay_program *program, struct span frame)
{
	static const struct ipc_service service = { IPC_SERVICE_NAME, methods, ARRAY_SIZE(methods),
						    is_in_turn, bind_other };

	ipc_serve(&service, program, &program->link, frame);
}

static void list_program(const struct relay_program *program, uint32_t id, struct ipc_link *link)
{
	uint8_t head[2 * MOST_TEXT + 8 * IPC_NUMBER_ROOM];
	uint8_t *body = wire_begin(head, FIELD_TracingServiceState_producers, 2);
	uint8_t *out = wire_put_number(body, FIELD_TracingServiceState_Producer_id, id);

	out = wire_put_bytes(out, FIELD_TracingServiceState_Producer_name, program->name.data,
			     program->name.size);
	out = wire_put_number(out, FIELD_TracingServiceState_Producer_uid, program->peer.uid);
	out = wire_put_number(out, FIELD_TracingServiceState_Producer_pid, program->peer.pid);
	out = wire_put_bytes(out, FIELD_TracingServiceState_Producer_sdk_version,
			     program->version.data, program->version.size);
	wire_end(body, out, 2);
	link_queue(link, span_of(head, out - head), (struct span){ 0 });
	for (size_t i = 0; i < program->sources.count; i++) {
		struct span descriptor = user_bytes_span(&program->sources.items[i].descriptor);

		body = wire_begin(head, FIELD_TracingServiceState_data_sources, 3);
		out = wire_put_number(body, FIELD_TracingServiceState_DataSource_producer_id, id);
		out = ipc_put_length(out, FIELD_TracingServiceState_DataSource_ds_descriptor,
				     descriptor.size);
		wire_put_padded(body - 3, out - body + descriptor.size, 3);
		link_queue(link, span_of(head, out - head), descriptor);
	}
}

void port_list_programs(const struct relay *relay, struct ipc_link *link)
{
	const struct relay_program *program;
	uint32_t id = RELAY_FIRST_PROGRAM_ID;

	link->most_unsent = ACCOUNT_MOST_BYTES / 4;
	LIST_FOREACH(program, &relay->programs, in_all)
		if (program->is_initialized)
			list_program(program, id++, link);
	link_queue(link, (struct span){ 0 }, (struct span){ 0 });
}
