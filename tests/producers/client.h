/*
 * A producer that a test drives one step at a time, rightly or wrongly. It talks to the test's own
 * socket through protobuf-c, so it shares no encoder with the service.
 */
#pragma once

#include <signal.h>

#include "protos/ipc.pb-c.h"
#include "protos/shared_memory.h"
#include "tests/sdk/recorder.h"
#include "trace/writer.h"

#define SOURCE "example.source"
#define OFFER(fields) " data_sources { config { name: '" SOURCE "' " fields " } }"
#define NOBODY 65534

struct client {
	int fd, received_fd;
	uint64_t last_request, command_request;
	const IPCFrame__BindServiceReply *service;
	ARRAY(GetAsyncCommandResponse *) commands;
	size_t commands_taken;

	/* From the latest commands. */
	struct shm shm;
	uint64_t instance;
	const DataSourceConfig *config;

	uint32_t next_chunk_id; /* of writer 1 */
};

/* The frames, for a client of any service. */
int socket_connect_to(const char *name, uid_t uid);
struct client *client_bind_to(int fd, char *service);
bool client_invoke(struct client *client, const char *method, const void *arguments,
		   bool drop_reply, int fd);
const IPCFrame *client_receive(struct client *client); /* NULL once the service has hung up */
void *client_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size);

/* Connecting, step by step. All of it lasts until the test ends. */
int socket_connect_as(uid_t uid);
struct client *client_bind(int fd); /* NULL if the service hangs up */
const InitializeConnectionResponse *client_initialize(struct client *client,
						      InitializeConnectionRequest *request, int fd);
void client_register(struct client *client, DataSourceDescriptor descriptor);
/* The first two steps, and all of them up to a started SOURCE with writer 1 registered. */
struct client *client_connect(const char *name);
void client_start(struct client *client);
struct client *client_join(const char *name);

/* `arguments` is a protobuf-c message or NULL. */
const IPCFrame__InvokeMethodReply *client_call(struct client *client, const char *method,
					       const void *arguments);
void client_notify(struct client *client, const char *method, uint64_t instance);
/* Sends without waiting for the reply. False once the service has hung up. */
bool client_post(struct client *client, const char *method, const void *arguments, bool drop_reply);
/* The next command; NULL once the service has hung up. */
const GetAsyncCommandResponse *client_command(struct client *client);
bool client_has_command(struct client *client);
void client_answer_flush(struct client *client, const GetAsyncCommandResponse *command);
/* Answers flushes and stops until the service hangs up. */
void client_serve(struct client *client);
/* Stops the recording while serving it, expects exit 0, and returns its stderr. */
const char *client_finish(struct client *client, struct recorder *recorder);
/* A good producer can still join and write 99, and the recording ends well. */
const char *finish_with_bystander(struct recorder *recorder);
void client_close(struct client *client);

#define CLIENT_EXPECT(client, kind)                                               \
	({                                                                        \
		const GetAsyncCommandResponse *command_ = client_command(client); \
		ck_assert_msg(command_ && command_->kind, "expected " #kind);     \
		command_;                                                         \
	})

/* A packet that carries this value, and `padding` bytes of text. */
struct span value_packet(uint32_t value, size_t padding);
/* Takes a whole page and fills it, leaving it as being written. The list ends with NULL data. */
struct shm_chunk client_fill(struct client *client, struct shm_chunk_header header,
			     const struct span *fragments);
void client_commit(struct client *client, struct shm_chunk chunk);
/* Writer 1's next chunk, committed. */
void client_write(struct client *client, uint8_t flags, const struct span *fragments);
void client_write_value(struct client *client, uint32_t value);

#define FRAGMENTS(...) ((const struct span[]){ __VA_ARGS__, { NULL, 0 } })

/* The values of for_testing packets, as in "1 2 !4 ", where ! marks a loss just before. */
const char *values_in(const char *path);
const TraceStats *stats_in(const char *path);
