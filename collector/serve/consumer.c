#include "collector/serve/consumer.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "collector/commands/cli.h"
#include "collector/serve/detach.h"
#include "collector/serve/hosted.h"
#include "collector/serve/lookup.h"
#include "collector/serve/readout.h"
#include "producers/ipc.h"

#define MOST_FLUSHES 16
#define STEPS_PER_TURN 16
/* Nothing more is read or queued for a client that has this much unread. */
#define MOST_BACKLOG (256 * KIB)
/* For a stopped recording's output, once nobody is there to wait for it; and for a shutdown. */
#define GRACE_MS 10000

struct pending_flush {
	struct consumer *consumer;
	bool is_under_way;
	uint64_t request; /* 0 once it has been answered */
	struct completion completion;
	struct timer deadline;
};

struct consumer {
	struct loop *loop;
	uid_t uid;
	bool (*veto)(const TraceConfig *config);
	struct user_limits limits;
	struct account *account;
	struct ipc_link link;
	bool is_connected, is_leaving, is_shutting_down;
	struct timer next_turn, grace;
	uint64_t progress_at_grace;

	struct hosted *hosted; /* NULL if it has none */
	bool is_freeing;
	int trace_fd; /* what ReadBuffers sends next, or -1 */
	struct readout readout;
	struct completion snapshot;
	bool is_taking_snapshot, has_snapshot;
	struct detachment detachment;
	struct worker *worker;
	bool is_looking_up;

	/* Calls that are still to be answered, or 0. */
	uint64_t enable_request, free_request, read_request, observe_request;
	struct pending_flush flushes[MOST_FLUSHES];
	uint32_t observed; /* ObservableEvents.Type bits */
	bool has_told_of_start;
};

static const struct span nothing;

static struct session *session_of(const struct consumer *consumer)
{
	return consumer->hosted ? consumer->hosted->control.session : NULL;
}

static void reply(struct consumer *consumer, uint64_t request, const uint8_t *fields,
		  const uint8_t *end)
{
	if (request)
		ipc_reply(&consumer->link, request, false, span_of(fields, end - fields), nothing);
}

static void reply_with_message(struct consumer *consumer, uint64_t request, uint32_t field,
			       struct span message)
{
	uint8_t head[IPC_NUMBER_ROOM];

	if (request)
		ipc_reply(&consumer->link, request, false,
			  span_of(head, ipc_put_length(head, field, message.size) - head), message);
}

/* A refusal has the same form as the end of a recording. */
static void reply_disabled(struct consumer *consumer, uint64_t request, const struct error *failure)
{
	uint8_t fields[sizeof(failure->text) + 2 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(fields, FIELD_EnableTracingResponse_disabled, true);

	if (failure->code && failure->code != ECANCELED)
		out = wire_put_bytes(out, FIELD_EnableTracingResponse_error, failure->text,
				     strlen(failure->text));
	reply(consumer, request, fields, out);
}

static void send_event(struct consumer *consumer, uint32_t type, struct span fields)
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
	send_event(context, ENUM_ObservableEvents_TYPE_CLONE_TRIGGER_HIT,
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
		reply_disabled(consumer, ipc_defer(call), &err);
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

/* It goes on for as long as the trace is still getting somewhere. */
static void on_grace_over(void *context)
{
	struct consumer *consumer = context;
	uint64_t progress =
		(uint64_t)consumer->readout.offset +
		(session_of(consumer) ? session_progress(session_of(consumer)).bytes : 0);

	if (progress != consumer->progress_at_grace) {
		consumer->progress_at_grace = progress;
		timer_after(&consumer->grace, consumer->loop, GRACE_MS);
		return;
	}
	if (consumer->hosted)
		hosted_abandon(consumer->hosted);
	consumer->is_leaving |= consumer->is_shutting_down && consumer->is_connected;
}

/* A client's own file is finished, as far as it takes data. A trace in memory has no reader left.
 */
static void free_recording(struct consumer *consumer)
{
	fd_cleanup(&consumer->trace_fd);
	if (!consumer->hosted || consumer->is_freeing)
		return;
	consumer->is_freeing = true;
	if (!consumer->hosted->is_streamed) {
		hosted_abandon(consumer->hosted);
		return;
	}
	hosted_stop(consumer->hosted, FLUSH_BY_SERVICE);
	timer_after(&consumer->grace, consumer->loop, GRACE_MS);
}

static bool free_buffers(void *owner, struct ipc_call *call)
{
	struct consumer *consumer = owner;

	free_recording(consumer);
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
		reply_with_message(consumer, ipc_defer(call),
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
	reply_with_message(owner, ipc_defer(call), FIELD_QueryCapabilitiesResponse_capabilities,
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

static const struct ipc_service service = { "ConsumerPort", methods, ARRAY_SIZE(methods) };

static void on_ready(void *context, uint32_t events)
{
	link_ready(&((struct consumer *)context)->link, events);
}

static int connect_client(struct consumer *consumer, int fd, struct error *err)
{
	consumer->link = (struct ipc_link){
		.watch = { .ready = on_ready, .context = consumer },
		.account = consumer->account,
		.most_unsent = ACCOUNT_MOST_BYTES / 2, /* only the answer to a query can be long */
	};
	consumer->is_connected = true;
	return link_open(&consumer->link, consumer->loop, fd, err);
}

static void disconnect_client(struct consumer *consumer)
{
	link_send(&consumer->link);
	link_close(&consumer->link);
	consumer->link.is_mute = true;
	consumer->is_connected = consumer->is_leaving = false;
	consumer->enable_request = consumer->free_request = 0;
	consumer->read_request = consumer->observe_request = 0;
	for (size_t i = 0; i < MOST_FLUSHES; i++)
		consumer->flushes[i].request = 0;
	readout_release(&consumer->readout);
}

static void on_attached(void *context, int fd, uint64_t request)
{
	struct consumer *consumer = context;
	struct error err;

	if (consumer->is_connected)
		disconnect_client(consumer);
	if (connect_client(consumer, fd, &err) == 0 && consumer->hosted)
		reply_with_message(consumer, request, FIELD_AttachResponse_trace_config,
				   consumer->hosted->config);
	else
		consumer->link.has_ended = true;
}

static void end_detachment(struct consumer *consumer)
{
	if (consumer->hosted)
		consumer->hosted->control.detach_key = NULL;
	detachment_end(&consumer->detachment);
}

static void on_snapshot(void *context, const struct error *failure, const char *result)
{
	struct consumer *consumer = context;

	(void)result;
	consumer->is_taking_snapshot = false;
	if (failure || consumer->is_freeing)
		fd_cleanup(&consumer->trace_fd);
	/* One that failed because the recording is stopping gives way to the whole trace. */
	consumer->has_snapshot = !session_of(consumer) ||
				 session_progress(session_of(consumer)).state <= SESSION_RECORDING;
}

/* Reading a recording that goes on takes what its buffers hold so far. */
static void take_snapshot(struct consumer *consumer)
{
	struct target target = TARGET_INIT;
	struct snapshot_request request = { .flags.initiator = FLUSH_BY_CONSUMER_SDK,
					    .target = &target,
					    .consumes = true,
					    .waiter = &consumer->snapshot };
	struct error err;

	consumer->trace_fd = hosted_new_file(&err);
	consumer->has_snapshot = consumer->trace_fd < 0;
	if (consumer->has_snapshot)
		return;
	target_adopt(&target, fcntl(consumer->trace_fd, F_DUPFD_CLOEXEC, 0), "the client's trace");
	consumer->is_taking_snapshot = true;
	session_snapshot(session_of(consumer), &request);
	target_close(&target, false);
}

static void begin_reading(struct consumer *consumer)
{
	struct hosted *hosted = consumer->hosted;
	bool has_buffers = hosted && !hosted->is_streamed && consumer->trace_fd < 0;

	if (!consumer->read_request || consumer->readout.is_under_way ||
	    consumer->is_taking_snapshot)
		return;
	if (has_buffers && hosted->state == HOSTED_RUNNING && !consumer->has_snapshot) {
		if (session_progress(session_of(consumer)).state > SESSION_RECORDING)
			return;
		take_snapshot(consumer);
		if (!consumer->has_snapshot)
			return;
	}
	if (has_buffers && hosted->state == HOSTED_ENDED)
		consumer->trace_fd = fd_take(&hosted->fd);
	readout_begin(&consumer->readout, consumer->read_request, fd_take(&consumer->trace_fd));
	consumer->read_request = 0;
	consumer->has_snapshot = false;
}

static void follow_recording(struct consumer *consumer)
{
	static const uint8_t started[] = {
		WIRE_TAG(FIELD_ObservableEvents_all_data_sources_started, WIRE_VARINT), true
	};
	struct hosted *hosted = consumer->hosted;

	if (!hosted)
		return;
	hosted_update(hosted);
	if (hosted->is_live && !consumer->has_told_of_start)
		send_event(consumer, ENUM_ObservableEvents_TYPE_ALL_DATA_SOURCES_STARTED,
			   span_of(started, sizeof(started)));
	consumer->has_told_of_start = hosted->is_live;
	if (hosted->state != HOSTED_ENDED)
		return;
	end_detachment(consumer);
	reply_disabled(consumer, consumer->enable_request, &hosted->failure);
	consumer->enable_request = 0;
	/* One that never ran leaves the connection free for another. */
	if (!consumer->is_freeing && (hosted->has_session_ended || !hosted->failure.code))
		return;
	hosted_free(TAKE(consumer->hosted));
	if (!consumer->is_shutting_down)
		timer_cancel(&consumer->grace);
	if (consumer->free_request)
		ipc_reply_empty(&consumer->link, consumer->free_request);
	consumer->free_request = 0;
	consumer->is_freeing = false;
}

/* False: there is nothing to do until the loop has news. */
static bool step(struct consumer *consumer)
{
	struct ipc_link *link = &consumer->link;
	bool is_busy = consumer->is_looking_up || consumer->is_freeing;
	struct span frame;

	begin_reading(consumer);
	link_send(link);

	bool is_full = link_backlog(link) >= MOST_BACKLOG;
	link_pause(link, is_full || is_busy);
	if (consumer->is_leaving || link->is_mute) {
		disconnect_client(consumer);
		return true;
	}
	if (is_full || (is_busy && !consumer->readout.is_under_way))
		return false;
	if (consumer->readout.is_under_way)
		readout_step(&consumer->readout, link);
	else if (link_take_frame(link, &frame))
		ipc_serve(&service, consumer, link, frame);
	else if (link->has_ended)
		consumer->is_leaving = true;
	else if (link->is_readable)
		link_receive(link);
	else
		return false;
	return true;
}

static bool has_work_left(const struct consumer *consumer)
{
	const struct hosted *hosted = consumer->hosted;

	return consumer->readout.is_under_way || link_backlog(&consumer->link) ||
	       consumer->trace_fd >= 0 || consumer->is_looking_up ||
	       (hosted && (hosted->state != HOSTED_ENDED || hosted->fd >= 0));
}

bool consumer_work(struct consumer *consumer)
{
	int steps = 0;

	if (consumer->detachment.is_taken && consumer->is_connected && !consumer->is_leaving)
		end_detachment(consumer);
	follow_recording(consumer);
	while (consumer->is_connected && steps++ < STEPS_PER_TURN && step(consumer))
		follow_recording(consumer);
	if (steps > STEPS_PER_TURN)
		timer_after(&consumer->next_turn, consumer->loop, 0);
	if (consumer->is_connected && consumer->is_shutting_down && !has_work_left(consumer))
		disconnect_client(consumer);
	if (!consumer->is_connected && !consumer->detachment.key) {
		free_recording(consumer);
		follow_recording(consumer);
	}
	return consumer->is_connected || consumer->hosted;
}

void consumer_shut_down(struct consumer *consumer)
{
	if (consumer->is_shutting_down)
		return;
	consumer->is_shutting_down = true;
	if (consumer->hosted)
		hosted_stop(consumer->hosted, FLUSH_BY_SERVICE);
	timer_after(&consumer->grace, consumer->loop, GRACE_MS);
}

struct consumer *consumer_new(struct loop *loop, int fd, uid_t uid,
			      bool (*veto)(const TraceConfig *config), struct error *err)
{
	struct consumer *consumer = malloc(sizeof(*consumer));

	if (consumer) {
		*consumer = (struct consumer){
			.loop = loop,
			.uid = uid,
			.veto = veto,
			.grace = { on_grace_over, consumer },
			.trace_fd = -1,
			.snapshot = { on_snapshot, consumer },
			.detachment = { on_attached, consumer },
		};
		user_limits_init(&consumer->limits);
		consumer->account = account_connect(&consumer->limits, uid);
	}
	if (!consumer || !consumer->account) {
		close(fd);
		free(consumer);
		error_no_memory(err);
		return NULL;
	}
	if (connect_client(consumer, fd, err) == 0)
		return consumer;
	consumer_free(consumer);
	return NULL;
}

void consumer_free(struct consumer *consumer)
{
	if (consumer->is_connected)
		disconnect_client(consumer);
	end_detachment(consumer);
	hosted_free(consumer->hosted);
	worker_free(consumer->worker);
	fd_cleanup(&consumer->trace_fd);
	timer_cancel(&consumer->next_turn);
	timer_cancel(&consumer->grace);
	account_disconnect(consumer->account);
	free(consumer);
}
