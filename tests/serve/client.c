#include "tests/serve/client.h"

#include "base/cleanup.h"
#include "collector/config/load.h"
#include "protos/wire.h"

struct job service_start(const char *options)
{
	struct job job = job_start("tracetap serve %s", options);

	test_wait_until(
		shell("grep -q \" 00010000 .* $" CONSUMER_SOCKET_VARIABLE "$\" /proc/net/unix")
			.status == 0);
	return job;
}

struct consumer_client *consumer_connect(uid_t uid)
{
	struct consumer_client *consumer = test_keep(calloc(1, sizeof(*consumer)));

	consumer->client = client_bind_to(socket_connect_to(getenv(CONSUMER_SOCKET_VARIABLE), uid),
					  "ConsumerPort");
	return consumer->client ? consumer : NULL;
}

uint64_t consumer_post(struct consumer_client *consumer, const char *method, const void *arguments,
		       int fd)
{
	ck_assert(client_invoke(consumer->client, method, arguments, false, fd));
	return consumer->client->last_request;
}

const IPCFrame__InvokeMethodReply *consumer_await(struct consumer_client *consumer,
						  uint64_t request)
{
	for (size_t i = 0;; i++) {
		if (i == consumer->frames.count)
			ck_assert(
				ARRAY_PUSH(&consumer->frames,
					   client_receive(consumer->client)
						   ?: (ck_abort_msg("the service hung up"), NULL)));
		if (consumer->frames.items[i] && consumer->frames.items[i]->request_id == request)
			return TAKE(consumer->frames.items[i])->msg_invoke_method_reply;
	}
}

bool consumer_call(struct consumer_client *consumer, const char *method, const void *arguments)
{
	const IPCFrame__InvokeMethodReply *reply =
		consumer_await(consumer, consumer_post(consumer, method, arguments, -1));

	ck_assert(!reply->has_more);
	return reply->success;
}

static const void *message_of(const IPCFrame__InvokeMethodReply *reply,
			      const ProtobufCMessageDescriptor *type)
{
	ck_assert(reply->success);
	return client_unpack(type, reply->reply_proto.data, reply->reply_proto.len);
}

const void *consumer_await_message(struct consumer_client *consumer, uint64_t request,
				   const ProtobufCMessageDescriptor *type)
{
	return message_of(consumer_await(consumer, request), type);
}

uint64_t consumer_enable(struct consumer_client *consumer, const char *config, int fd)
{
	EnableTracingRequest request = ENABLE_TRACING_REQUEST__INIT;
	AUTO(notes_clear) struct notes notes = NOTES_INIT;
	struct error err;
	TraceConfig *parsed =
		config_parse(span_of_text(config), CONFIG_TEXT, "the test", &notes, &err);

	ck_assert_msg(parsed, "%s", err.text);

	uint8_t *bytes = test_keep(malloc(trace_config__get_packed_size(parsed) + 1));
	PROTO_SET(&request, trace_config,
		  ((ProtobufCBinaryData){ trace_config__pack(parsed, bytes), bytes }));
	config_free(parsed);
	return consumer_post(consumer, "EnableTracing", &request, fd);
}

uint64_t consumer_record(struct consumer_client *consumer, const char *config, int fd)
{
	ObserveEventsRequest observe = OBSERVE_EVENTS_REQUEST__INIT;

	observe.events_to_observe = (ObservableEvents__Type[]){ 1, 2 };
	observe.n_events_to_observe = 2;

	uint64_t events = consumer_post(consumer, "ObserveEvents", &observe, -1);
	uint64_t request = consumer_enable(consumer, config, fd);
	const ObserveEventsResponse *event =
		consumer_await_message(consumer, events, &observe_events_response__descriptor);
	ck_assert(event->events->all_data_sources_started);
	return request;
}

const char *consumer_await_end(struct consumer_client *consumer, uint64_t request)
{
	const EnableTracingResponse *end =
		consumer_await_message(consumer, request, &enable_tracing_response__descriptor);

	ck_assert(end->disabled);
	return end->error ?: "";
}

void consumer_read(struct consumer_client *consumer, const char *path)
{
	uint64_t request = consumer_post(consumer, "ReadBuffers", NULL, -1);
	AUTO_FILE FILE *out = fopen(path, "we");
	ARRAY(uint8_t) packet = { 0 };
	const IPCFrame__InvokeMethodReply *reply;

	do {
		reply = consumer_await(consumer, request);

		const ReadBuffersResponse *part =
			message_of(reply, &read_buffers_response__descriptor);
		for (size_t i = 0; i < part->n_slices; i++) {
			const ReadBuffersResponse__Slice *slice = part->slices[i];
			uint8_t head[WIRE_MAX_TAG + WIRE_MAX_VARINT];

			if (!slice->data.len || !ARRAY_RESERVE(&packet, slice->data.len))
				ck_abort_msg("an empty slice, or no memory");
			memcpy(packet.items + packet.count, slice->data.data, slice->data.len);
			packet.count += slice->data.len;
			if (!slice->last_slice_for_packet)
				continue;
			fwrite(head, 1,
			       wire_put_varint(wire_put_tag(head, 1, WIRE_BYTES), packet.count) -
				       head,
			       out);
			fwrite(packet.items, 1, packet.count, out);
			packet.count = 0;
		}
	} while (reply->has_more);
	ck_assert_uint_eq(packet.count, 0);
	free(packet.items);
}

size_t messages_in(const char *path)
{
	return count_in(values_in(path), " ");
}
