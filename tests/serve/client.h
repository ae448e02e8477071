/* A consumer that a test drives one call at a time, as strictly as the UI's record page does. */
#pragma once

#include "protos/consumer.pb-c.h"
#include "tests/producers/client.h"

#define CONSUMER_SOCKET_VARIABLE "PERFETTO_CONSUMER_SOCK_NAME"
#define MESSAGES(count)                                                 \
	" data_sources { config { name: 'tracetap.test' for_testing { " \
	"send_batch_on_register: true message_count: " #count " } } } "
#define BUFFER " buffers { size_kb: 8192 } "

struct consumer_client {
	struct client *client;
	ARRAY(const IPCFrame *) frames; /* that came while another was awaited */
};

/* Starts `tracetap serve OPTIONS`, and returns once it listens. */
struct job service_start(const char *options);
struct consumer_client *consumer_connect(uid_t uid); /* NULL if the service hangs up */

/* Returns the request's id. `arguments` is a protobuf-c message or NULL, and `fd` may be -1. */
uint64_t consumer_post(struct consumer_client *consumer, const char *method, const void *arguments,
		       int fd);
/* The next reply to that request. */
const IPCFrame__InvokeMethodReply *consumer_await(struct consumer_client *consumer,
						  uint64_t request);
/* Both in one, for a call with one reply. Returns whether it succeeded. */
bool consumer_call(struct consumer_client *consumer, const char *method, const void *arguments);
/* The message of the next reply, which must be a success. */
const void *consumer_await_message(struct consumer_client *consumer, uint64_t request,
				   const ProtobufCMessageDescriptor *type);

/* Posts EnableTracing with this text config. */
uint64_t consumer_enable(struct consumer_client *consumer, const char *config, int fd);
/* The same, and waits until every source has started. */
uint64_t consumer_record(struct consumer_client *consumer, const char *config, int fd);
/* The error of the held reply; "" if there is none. */
const char *consumer_await_end(struct consumer_client *consumer, uint64_t request);
/* ReadBuffers, into a file. */
void consumer_read(struct consumer_client *consumer, const char *path);
size_t messages_in(const char *path);
