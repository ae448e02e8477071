#include "collector/serve/calls.h"

#include "base/cleanup.h"
#include "collector/commands/cli.h"
#include "collector/serve/consumer_state.h"

static const struct span nothing;

static void reply(struct consumer *consumer, uint64_t request, const uint8_t *fields,
		  const uint8_t *end)
{
	if (request)
		ipc_reply(&consumer->link, request, false, span_of(fields, end - fields), nothing);
}

void calls_reply_with_message(struct consumer *consumer, uint64_t request, uint32_t field,
			      struct span message)
{
	uint8_t head[IPC_NUMBER_ROOM];

	if (request)
		ipc_reply(&consumer->link, request, false,
			  span_of(head, ipc_put_length(head, field, message.size) - head), message);
}

/* A refusal has the same form as the end of a recording. */
void calls_reply_disabled(struct consumer *consumer, uint64_t request, const struct error *failure)
{
	uint8_t fields[sizeof(failure->text) + 2 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(fields, FIELD_EnableTracingResponse_disabled, true);

	if (failure->code && failure->code != ECANCELED)
		out = wire_put_bytes(out, FIELD_EnableTracingResponse_error, failure->text,
				     strlen(failure->text));
	reply(consumer, request, fields, out);
}

void calls_send_event(struct consumer *consumer, uint32_t type, struct span fields)
{
	uint8_t head[IPC_NUMBER_ROOM];
	uint8_t *out = ipc_put_length(head, FIELD_ObserveEventsResponse_events, fields.size);

	if (consumer->observe_request && consumer->observed & type)
		ipc_reply(&consumer->link, consumer->observe_request, true,
			  span_of(head, out - head), fields);
}

static void tell_of_trigger(void *context, const struct fired_trigger *trigger)
{
	uint8_t fields[sizeof(*trigger) + 8 * IPC_NUMBER_ROOM];
	uint8_t *hit = wire_begin(fields, FIELD_ObservableEvents_clone_trigger_hit, 2);
	uint8_t *out = wire_put_number(
		hit, FIELD_ObservableEvents_CloneTriggerHit_tracing_session_id, getpid());

	out = wire_put_bytes(out, FIELD_ObservableEvents_CloneTriggerHit_trigger_name,
			     trigger->name, strlen(trigger->name));
	out = wire_put_bytes(out, FIELD_ObservableEvents_CloneTriggerHit_producer_name,
			     trigger->producer_name, strlen(trigger->producer_name));
	out = wire_put_number(out, FIELD_ObservableEvents_CloneTriggerHit_producer_uid,
			      trigger->uid);
	out = wire_put_number(out, FIELD_ObservableEvents_CloneTriggerHit_boot_time_ns,
			      trigger->time_ns);
	out = wire_put_number(out, FIELD_ObservableEvents_CloneTriggerHit_trigger_delay_ms,
			      trigger->stop_delay_ms);
	wire_end(hit, out, 2);
	calls_send_event(context, ENUM_ObservableEvents_TYPE_CLONE_TRIGGER_HIT,
			 span_of(fields, out - fields));
}

/* A descriptor comes with the call that uses it. */
static int take_fd(struct consumer *consumer)
{
	consumer->link.accepts_fd = true;
	return fd_take(&consumer->link.received_fd);
}

static int begin_recording(struct consumer *consumer, struct span config, int *fd,
			   struct error *err)
{
	if (consumer->hosted || consumer->trace_fd >= 0)
		return error_say(err, EBUSY,
				 "this connection has a recording already; free it first");
	if (consumer->is_shutting_down)
		return error_say(err, ESHUTDOWN, "the service is shutting down");

	struct hosted *hosted = hosted_new(consumer->loop, config, consumer->uid, fd, err);
	if (!hosted)
		return -err->code;
	if (consumer->veto && consumer->veto(hosted->request.config)) {
		hosted_free(hosted);
		return error_say(err, EPERM, "this config is not allowed here");
	}
	hosted->clone_wanted = tell_of_trigger;
	hosted->context = consumer;
	consumer->hosted = hosted;
	consumer->has_told_of_start = false;
	if (!hosted->is_deferred)
		hosted_start(hosted);
	return 0;
}

static bool enable_tracing(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;
	AUTO_FD int fd = take_fd(consumer);
	struct span config = wire_find(call->args, FIELD_EnableTracingRequest_trace_config).bytes;
	struct error err;

	if (wire_find(call->args, FIELD_EnableTracingRequest_attach_notification_only).value) {
		if (!consumer->hosted || consumer->enable_request)
			return false;
	} else if (begin_recording(consumer, config, &fd, &err) < 0) {
		cli_say("refused a client of user %u: %s", consumer->uid, err.text);
		calls_reply_disabled(consumer, ipc_defer(call), &err);
		return true;
	}
	consumer->enable_request = ipc_defer(call);
	return true;
}

static bool start_tracing(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	(void)call;
	if (consumer->hosted)
		hosted_start(consumer->hosted);
	return true;
}

static bool disable_tracing(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	(void)call;
	if (consumer->hosted)
		hosted_stop(consumer->hosted, FLUSH_BY_SERVICE);
	return true;
}

static bool free_buffers(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	consumer_free_recording(consumer);
	if (consumer->is_freeing)
		consumer->free_request = ipc_defer(call);
	return true;
}

static bool read_buffers(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	if (consumer->read_request)
		return false;
	consumer->read_request = ipc_defer(call);
	return true;
}

static void answer_flush(struct pending_flush *flush, bool is_done)
{
	timer_cancel(&flush->deadline);
	if (flush->request)
		(is_done ? ipc_reply_empty : ipc_refuse)(&flush->consumer->link, flush->request);
	flush->request = 0;
}

static void on_flushed(void *context, const struct error *failure, const char *result)
{
	struct pending_flush *flush = context;

	(void)result;
	flush->is_under_way = false;
	answer_flush(flush, !failure);
}

static void on_flush_late(void *context)
{
	answer_flush(context, false);
}

static bool flush_sources(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;
	uint32_t timeout_ms = wire_find(call->args, FIELD_FlushRequest_timeout_ms).value;
	uint64_t flags = wire_find(call->args, FIELD_FlushRequest_flags).value;
	struct pending_flush *flush = consumer->flushes;

	while (flush < consumer->flushes + MOST_FLUSHES && flush->is_under_way)
		flush++;
	if (!session_of(consumer) || flush == consumer->flushes + MOST_FLUSHES)
		return false;
	*flush = (struct pending_flush){
		consumer, true, ipc_defer(call), { on_flushed, flush }, { on_flush_late, flush }
	};
	if (timeout_ms)
		timer_after(&flush->deadline, consumer->loop, timeout_ms);
	session_flush(session_of(consumer), flush_flags_decode(flags).initiator,
		      &flush->completion);
	return true;
}

static bool get_trace_stats(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	if (consumer->hosted)
		calls_reply_with_message(consumer, ipc_defer(call),
					 FIELD_GetTraceStatsResponse_trace_stats,
					 hosted_stats(consumer->hosted));
	return consumer->hosted;
}

static bool observe_events(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;
	struct wire_field field;
	uint64_t type;

	if (consumer->observe_request)
		ipc_reply_empty(&consumer->link, consumer->observe_request);
	consumer->observed = 0;
	WIRE_FOR_EACH(field, call->args) {
		consumer->observed |= field.value;
		while (wire_take_varint(&field.bytes, &type)) /* packed */
			consumer->observed |= type;
	}
	consumer->observe_request = consumer->observed ? ipc_defer(call) : 0;
	consumer->has_told_of_start = false;
	return true;
}

static bool query_capabilities(void *owner, struct ipc_call *call)
{
	uint8_t fields[8 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(
		fields, FIELD_TracingServiceCapabilities_has_query_capabilities, true);

	out = wire_put_number(out, FIELD_TracingServiceCapabilities_observable_events,
			      ENUM_ObservableEvents_TYPE_ALL_DATA_SOURCES_STARTED);
	out = wire_put_number(out, FIELD_TracingServiceCapabilities_observable_events,
			      ENUM_ObservableEvents_TYPE_CLONE_TRIGGER_HIT);
	out = wire_put_number(out, FIELD_TracingServiceCapabilities_has_trace_config_output_path,
			      true);
	out = wire_put_number(out, FIELD_TracingServiceCapabilities_has_clone_session, true);
	calls_reply_with_message(owner, ipc_defer(call),
				 FIELD_QueryCapabilitiesResponse_capabilities,
				 span_of(fields, out - fields));
	return true;
}

static void on_looked_up(void *context, void *job)
{
	struct consumer *consumer = context;
	struct lookup *lookup = job;

	consumer->is_looking_up = false;
	if (consumer->is_connected) {
		lookup_answer(lookup, &consumer->link);
		if (lookup->is_clone)
			consumer->trace_fd = fd_take(&lookup->fd);
	}
	lookup_free(lookup);
}

static bool look_up(struct consumer *consumer, struct ipc_call *call, bool is_clone)
{
	static const struct worker_type type = { "tracetap-lookup", lookup_run, on_looked_up,
						 lookup_free };
	AUTO_FD int fd = is_clone ? take_fd(consumer) : -1;
	struct error err;

	if (!call->wants_reply || (is_clone && (consumer->hosted || consumer->trace_fd >= 0)))
		return false;
	consumer->worker = consumer->worker ?: worker_new(&type, consumer->loop, consumer, &err);

	struct lookup *lookup = consumer->worker ? lookup_new(call->request, consumer->uid,
							      is_clone, call->args, fd_take(&fd))
						 : NULL;
	if (!lookup)
		return false;
	ipc_defer(call);
	consumer->is_looking_up = true;
	worker_submit(consumer->worker, lookup);
	return true;
}

static bool query_service_state(void *owner, struct ipc_call *call)
{
	return look_up(owner, call, false);
}

static bool clone_session(void *owner, struct ipc_call *call)
{
	return look_up(owner, call, true);
}

static bool detach(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;
	struct span key = wire_find(call->args, FIELD_AttachRequest_key).bytes;
	struct error err;

	if (!consumer->hosted || consumer->hosted->state == HOSTED_ENDED ||
	    consumer->is_shutting_down ||
	    detachment_begin(&consumer->detachment, consumer->loop, consumer->uid, key, &err) < 0)
		return false;
	consumer->hosted->control.detach_key = consumer->detachment.key;
	consumer->is_leaving = true;
	return true;
}

/* The process that has the recording answers, so this one says no more. */
static bool attach(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;
	struct span key = wire_find(call->args, FIELD_AttachRequest_key).bytes;

	link_send(&consumer->link);
	if (consumer->hosted || link_backlog(&consumer->link) ||
	    !detachment_attach(consumer->uid, key, consumer->link.fd, call->request))
		return false;
	ipc_defer(call);
	consumer->is_leaving = true;
	return true;
}

static bool refuse(void *owner, struct ipc_call *call)
{
	(void)owner, (void)call;
	return false;
}

static const struct ipc_method methods[] = {
	{ "EnableTracing", enable_tracing },
	{ "DisableTracing", disable_tracing },
	{ "ReadBuffers", read_buffers },
	{ "FreeBuffers", free_buffers },
	{ "Flush", flush_sources },
	{ "StartTracing", start_tracing },
	{ "ChangeTraceConfig", refuse },
	{ "Detach", detach },
	{ "Attach", attach },
	{ "GetTraceStats", get_trace_stats },
	{ "ObserveEvents", observe_events },
	{ "QueryServiceState", query_service_state },
	{ "QueryCapabilities", query_capabilities },
	{ "SaveTraceForBugreport",
	  refuse }, /* obsolete, but it keeps the ids as they are in traced */
	{ "CloneSession", clone_session },
};

const struct ipc_service consumer_port = { "ConsumerPort", methods, ARRAY_SIZE(methods) };
