#include "tests/producers/client.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "protos/wire.h"

union fd_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static void *keep_allocation(void *unused, size_t size)
{
	(void)unused;
	return test_keep(malloc(size ?: 1));
}

static void keep_freed(void *unused, void *memory)
{
	(void)unused, (void)memory;
}

void *client_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
	static ProtobufCAllocator keeper = { keep_allocation, keep_freed, NULL };
	void *message = protobuf_c_message_unpack(type, &keeper, size, data);

	ck_assert_msg(message, "the service sent a damaged %s", type->name);
	return message;
}

int socket_connect_as(uid_t uid)
{
	return socket_connect_to(getenv(PRODUCER_SOCKET_VARIABLE) ?: "", uid);
}

int socket_connect_to(const char *name, uid_t uid)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	uid_t own = geteuid();

	if (uid != own && own != 0)
		test_skip("needs root, to connect as another user");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	/* Check cannot report while the user is changed. */
	int result = seteuid(uid)
			     ?: connect(fd, (struct sockaddr *)&address,
					offsetof(struct sockaddr_un, sun_path) + strlen(name));
	ck_assert_int_eq(seteuid(own), 0);
	ck_assert_int_eq(result, 0);
	return fd;
}

static bool send_frame(struct client *client, IPCFrame *frame, int fd)
{
	PROTO_SET(frame, request_id, ++client->last_request);

	uint32_t size = ipcframe__get_packed_size(frame);
	AUTO_FREE uint8_t *body = malloc(size);
	struct iovec parts[] = { { &size, sizeof(size) }, { body, ipcframe__pack(frame, body) } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union fd_message control = { .room = { 0 } };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(client->fd, &message, MSG_NOSIGNAL) == (ssize_t)(sizeof(size) + size);
}

static bool receive(struct client *client, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		union fd_message control;
		struct iovec room = { (char *)data + done, size - done };
		struct msghdr message = { .msg_iov = &room,
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = sizeof(control) };
		ssize_t got = recvmsg(client->fd, &message, MSG_CMSG_CLOEXEC);

		if (got <= 0)
			return false;
		if (CMSG_FIRSTHDR(&message)) {
			ck_assert_msg(client->received_fd < 0, "a second descriptor came");
			memcpy(&client->received_fd, CMSG_DATA(&control.header), sizeof(int));
		}
		done += got;
	}
	return true;
}

/* Commands are put aside for client_command. */
const IPCFrame *client_receive(struct client *client)
{
	static uint8_t body[IPC_FRAME_LIMIT - IPC_FRAME_HEADER_SIZE];
	uint32_t size;

	if (!receive(client, &size, sizeof(size)))
		return NULL;
	ck_assert_uint_le(size, sizeof(body));
	if (!receive(client, body, size))
		return NULL;

	const IPCFrame *frame = client_unpack(&ipcframe__descriptor, body, size);
	const IPCFrame__InvokeMethodReply *reply = frame->msg_invoke_method_reply;
	if (frame->request_id == client->command_request) {
		ck_assert(reply->success && reply->has_more);
		ck_assert(
			ARRAY_PUSH(&client->commands,
				   client_unpack(&get_async_command_response__descriptor,
						 reply->reply_proto.data, reply->reply_proto.len)));
	}
	return frame;
}

struct client *client_bind(int fd)
{
	return client_bind_to(fd, "ProducerPort");
}

struct client *client_bind_to(int fd, char *service)
{
	struct client *client = test_keep(calloc(1, sizeof(*client)));
	IPCFrame__BindService binding = IPCFRAME__BIND_SERVICE__INIT;
	IPCFrame frame = IPCFRAME__INIT;

	client->fd = fd;
	client->received_fd = -1;
	binding.service_name = service;
	frame.msg_bind_service = &binding;

	const IPCFrame *reply = send_frame(client, &frame, -1) ? client_receive(client) : NULL;
	if (!reply)
		return NULL;
	client->service = reply->msg_bind_service_reply;
	ck_assert(client->service->success);
	return client;
}

/* A method that the service does not list gets the id 0. */
bool client_invoke(struct client *client, const char *method, const void *arguments,
		   bool drop_reply, int fd)
{
	IPCFrame__InvokeMethod call = IPCFRAME__INVOKE_METHOD__INIT;
	IPCFrame frame = IPCFRAME__INIT;
	size_t size = arguments ? protobuf_c_message_get_packed_size(arguments) : 0;
	AUTO_FREE uint8_t *packed = malloc(size + 1);

	if (arguments)
		protobuf_c_message_pack(arguments, packed);
	for (size_t i = 0; i < client->service->n_methods; i++)
		if (!strcmp(client->service->methods[i]->name, method))
			PROTO_SET(&call, method_id, client->service->methods[i]->id);
	PROTO_SET(&call, service_id, client->service->service_id);
	PROTO_SET(&call, args_proto, ((ProtobufCBinaryData){ size, packed }));
	PROTO_SET(&call, drop_reply, drop_reply);
	frame.msg_invoke_method = &call;
	return send_frame(client, &frame, fd);
}

bool client_post(struct client *client, const char *method, const void *arguments, bool drop_reply)
{
	return client_invoke(client, method, arguments, drop_reply, -1);
}

static const IPCFrame__InvokeMethodReply *await_reply(struct client *client)
{
	const IPCFrame *frame;

	while ((frame = client_receive(client)) && frame->request_id == client->command_request)
		continue;
	ck_assert_msg(frame, "the service hung up");
	ck_assert_uint_eq(frame->request_id, client->last_request);
	ck_assert(!frame->msg_invoke_method_reply->has_more);
	return frame->msg_invoke_method_reply;
}

const IPCFrame__InvokeMethodReply *client_call(struct client *client, const char *method,
					       const void *arguments)
{
	ck_assert(client_post(client, method, arguments, false));
	return await_reply(client);
}

/* Both notifications have the same field. */
void client_notify(struct client *client, const char *method, uint64_t instance)
{
	NotifyDataSourceStartedRequest request = NOTIFY_DATA_SOURCE_STARTED_REQUEST__INIT;

	PROTO_SET(&request, data_source_id, instance);
	client_post(client, method, &request, true);
}

const InitializeConnectionResponse *client_initialize(struct client *client,
						      InitializeConnectionRequest *request, int fd)
{
	ck_assert(client_invoke(client, "InitializeConnection", request, false, fd));

	const IPCFrame__InvokeMethodReply *reply = await_reply(client);
	ck_assert(reply->success && client_post(client, "GetAsyncCommand", NULL, false));
	client->command_request = client->last_request;
	return client_unpack(&initialize_connection_response__descriptor, reply->reply_proto.data,
			     reply->reply_proto.len);
}

void client_register(struct client *client, DataSourceDescriptor descriptor)
{
	RegisterDataSourceRequest request = REGISTER_DATA_SOURCE_REQUEST__INIT;

	descriptor.base =
		(ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&data_source_descriptor__descriptor);
	descriptor.has_will_notify_on_start = descriptor.has_will_notify_on_stop = true;
	descriptor.has_handles_incremental_state_clear = true;
	descriptor.has_no_flush = descriptor.has_id = true;
	request.data_source_descriptor = &descriptor;
	ck_assert(client_call(client, "RegisterDataSource", &request)->success);
}

struct client *client_connect(const char *name)
{
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	struct client *client = client_bind(socket_connect_as(geteuid()));

	ck_assert_ptr_nonnull(client);
	request.producer_name = (char *)name;
	client_initialize(client, &request, -1);
	return client;
}

void client_start(struct client *client)
{
	RegisterTraceWriterRequest writer = REGISTER_TRACE_WRITER_REQUEST__INIT;

	client_register(client, (DataSourceDescriptor){ .name = SOURCE,
							.will_notify_on_stop = true,
							.handles_incremental_state_clear = true });
	CLIENT_EXPECT(client, setup_tracing);
	CLIENT_EXPECT(client, setup_data_source);
	CLIENT_EXPECT(client, start_data_source);
	PROTO_SET(&writer, trace_writer_id, 1);
	PROTO_SET(&writer, target_buffer, client->config->target_buffer);
	ck_assert(client_call(client, "RegisterTraceWriter", &writer)->success);
}

struct client *client_join(const char *name)
{
	struct client *client = client_connect(name);

	client_start(client);
	return client;
}

static void map_memory(struct client *client, size_t page_size)
{
	struct stat file;

	client->shm.page_size = page_size;
	ck_assert_msg(!client->shm.base != (client->received_fd < 0), "memory must come just once");
	if (client->shm.base)
		return;
	ck_assert_int_eq(fstat(client->received_fd, &file), 0);
	client->shm.size = file.st_size;
	client->shm.base = mmap(NULL, client->shm.size, PROT_READ | PROT_WRITE, MAP_SHARED,
				client->received_fd, 0);
	ck_assert_ptr_ne(client->shm.base, MAP_FAILED);
}

const GetAsyncCommandResponse *client_command(struct client *client)
{
	while (client->commands_taken == client->commands.count)
		if (!client_receive(client))
			return NULL;

	const GetAsyncCommandResponse *command = client->commands.items[client->commands_taken++];
	const GetAsyncCommandResponse__SetupDataSource *setup = command->setup_data_source;
	if (command->setup_tracing)
		map_memory(client, command->setup_tracing->shared_buffer_page_size_kb * KIB);
	if (setup) {
		client->instance = setup->new_instance_id;
		client->config = client_unpack(&data_source_config__descriptor, setup->config.data,
					       setup->config.len);
	}
	return command;
}

bool client_has_command(struct client *client)
{
	client_call(client, "Sync", NULL);
	return client->commands_taken < client->commands.count;
}

void client_answer_flush(struct client *client, const GetAsyncCommandResponse *command)
{
	CommitDataRequest request = COMMIT_DATA_REQUEST__INIT;

	PROTO_SET(&request, flush_request_id, command->flush->request_id);
	client_post(client, "CommitData", &request, true);
}

void client_serve(struct client *client)
{
	for (const GetAsyncCommandResponse *command; (command = client_command(client));)
		if (command->flush)
			client_answer_flush(client, command);
		else if (command->stop_data_source)
			client_notify(client, "NotifyDataSourceStopped",
				      command->stop_data_source->instance_id);
}

const char *client_finish(struct client *client, struct recorder *recorder)
{
	kill(recorder->service, SIGTERM);
	client_serve(client);
	return actor_finish(&recorder->job);
}

const char *finish_with_bystander(struct recorder *recorder)
{
	struct client *good = client_join("good");

	client_write_value(good, 99);

	const char *summary = client_finish(good, recorder);
	assert_lacks(summary, "'good'");
	assert_contains(test_format(" %s", values_in(TRACE)), " 99 ");
	return summary;
}

void client_close(struct client *client)
{
	fd_cleanup(&client->fd);
}

struct span value_packet(uint32_t value, size_t padding)
{
	TestEvent event = TEST_EVENT__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	PROTO_SET(&event, seq_value, value);
	event.str = padding ? test_format("%0*d", (int)padding, 0) : NULL;
	packet.for_testing = &event;

	uint8_t *bytes = test_keep(malloc(trace_packet__get_packed_size(&packet)));
	return span_of(bytes, trace_packet__pack(&packet, bytes));
}

struct shm_chunk client_fill(struct client *client, struct shm_chunk_header header,
			     const struct span *fragments)
{
	struct shm_chunk chunk;

	for (uint32_t page = 0; !shm_chunk_claim(&client->shm, page, SHM_1_CHUNK, &chunk);)
		ck_assert_msg(++page < shm_page_count(&client->shm), "no chunk is free");

	uint8_t *out = shm_chunk_payload(&chunk);
	for (; fragments->data; fragments++, header.fragments++)
		out = mempcpy(wire_put_padded(out, fragments->size, SHM_MAX_LENGTH_SIZE),
			      fragments->data, fragments->size);
	shm_chunk_set_header(&chunk, header);
	return chunk;
}

void client_commit(struct client *client, struct shm_chunk chunk)
{
	CommitDataRequest__ChunksToMove move = COMMIT_DATA_REQUEST__CHUNKS_TO_MOVE__INIT;
	CommitDataRequest request = COMMIT_DATA_REQUEST__INIT;

	shm_chunk_complete(&client->shm, &chunk);
	PROTO_SET(&move, page, chunk.page);
	PROTO_SET(&move, chunk, chunk.index);
	PROTO_SET(&move, target_buffer, client->config->target_buffer);
	request.chunks_to_move = &(CommitDataRequest__ChunksToMove *){ &move };
	request.n_chunks_to_move = 1;
	ck_assert(client_call(client, "CommitData", &request)->success);
}

void client_write(struct client *client, uint8_t flags, const struct span *fragments)
{
	struct shm_chunk_header header = { client->next_chunk_id++, 1, 0, flags };

	client_commit(client, client_fill(client, header, fragments));
}

void client_write_value(struct client *client, uint32_t value)
{
	client_write(client, 0, FRAGMENTS(value_packet(value, 0)));
}

/* Not trace_load: inside a packet that is whole, a producer may write what it likes. */
static struct span bytes_in(const char *path)
{
	size_t size;
	const char *bytes = test_read_file(path, &size);

	return span_of(bytes, size);
}

const char *values_in(const char *path)
{
	struct span rest = bytes_in(path);
	struct wire_field packet;
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	while (wire_take_field(&rest, &packet)) {
		struct span event = wire_find(packet.bytes, FIELD_TracePacket_for_testing).bytes;
		bool follows_loss =
			wire_find(packet.bytes, FIELD_TracePacket_previous_packet_dropped).value;

		if (event.size)
			fprintf(out, "%s%u ", follows_loss ? "!" : "",
				(unsigned)wire_find(event, FIELD_TestEvent_seq_value).value);
	}
	fclose(out);
	ck_assert_uint_eq(rest.size, 0);
	return test_keep(text);
}

const TraceStats *stats_in(const char *path)
{
	struct wire_field packet;

	WIRE_FOR_EACH(packet, bytes_in(path)) {
		struct span stats = wire_find(packet.bytes, FIELD_TracePacket_trace_stats).bytes;

		if (stats.size)
			return client_unpack(&trace_stats__descriptor, stats.data, stats.size);
	}
	ck_abort_msg("%s has no statistics", path);
}
