#include "collector/control/requests.h"

#include <assert.h>

#include "base/cleanup.h"

struct pending_call {
	struct session *session;
	struct control_call *call;
	struct completion completion;
};

static_assert(sizeof(struct pending_call) <= CONTROL_CALL_ROOM, "it lives in the call");

static void reply(void *context, const struct error *failure, const char *result)
{
	struct pending_call *pending = context;
	ControlReply message = CONTROL_REPLY__INIT;

	PROTO_SET(&message, error_code, failure ? failure->code : 0);
	message.text = (char *)(failure ? failure->text : result);
	control_reply(pending->call, &message);
}

static void reply_status(const struct control_requests *requests, struct control_call *call)
{
	static char *const states[] = { "waiting", "recording", "stopping", "stopping" };
	const TraceConfig *config = requests->config;
	ControlStatus status = CONTROL_STATUS__INIT;
	uint32_t sizes_kb[PLAN_MOST_BUFFERS];
	ControlReply message = CONTROL_REPLY__INIT;

	session_update_coverage(requests->session);
	struct session_progress progress = session_progress(requests->session);

	status.name = config->unique_session_name ?: "";
	status.detach_key = (char *)(requests->detach_key ?: "");
	status.state = states[progress.state];
	status.output = (char *)session_output_path(requests->session);
	status.bugreport_filename = config->bugreport_filename ?: "";
	PROTO_SET(&status, pid, getpid());
	PROTO_SET(&status, elapsed_ns, progress.elapsed_ns);
	PROTO_SET(&status, covered_ns, progress.covered_ns);
	PROTO_SET(&status, events, progress.events);
	PROTO_SET(&status, events_lost, progress.events_lost);
	PROTO_SET(&status, bytes, progress.bytes);
	PROTO_SET(&status, bugreport_score, config->bugreport_score);
	PROTO_SET(&status, duration_ms, config->duration_ms);
	PROTO_SET(&status, data_source_count, config->n_data_sources);
	PROTO_SET(&status, is_streamed, config->write_into_file);
	if (requests->client_uid)
		PROTO_SET(&status, client_uid, *requests->client_uid);
	status.buffer_size_kb = sizes_kb;
	for (size_t i = 0; i < MIN(config->n_buffers, PLAN_MOST_BUFFERS); i++)
		sizes_kb[status.n_buffer_size_kb++] = config->buffers[i]->size_kb;
	message.status = &status;
	control_reply(call, &message);
}

static void on_snapshot_client_gone(void *context)
{
	struct pending_call *pending = context;

	session_cancel_snapshot(pending->session, &pending->completion);
}

static void begin_snapshot(struct pending_call *pending, struct flush_flags flags, int *fd)
{
	struct snapshot_request request = { .flags = flags, .waiter = &pending->completion };
	struct target target = TARGET_INIT;

	if (*fd >= 0) {
		target_adopt(&target, fd_take(fd), "the snapshot");
		request.target = &target;
		control_call_on_hangup(pending->call, on_snapshot_client_gone);
	}
	session_snapshot(pending->session, &request);
	target_close(&target, false);
}

static void begin_trigger(struct pending_call *pending, const ControlRequest *request)
{
	struct trigger_request trigger = {
		.name = request->trigger_name ?: "",
		.producer_name = "tracetap",
		.uid = geteuid(),
	};
	bool is_stopping = session_progress(pending->session).state > SESSION_RECORDING;
	bool waits = !request->skip_waiting || is_stopping;

	session_trigger(pending->session, &trigger, waits ? &pending->completion : NULL);
	if (!waits)
		reply(pending, NULL, NULL);
}

static void on_request(void *context, struct control_call *call, const ControlRequest *request,
		       int *fd)
{
	struct control_requests *requests = context;
	struct session *session = requests->session;
	struct pending_call *pending = control_call_room(call);
	struct flush_flags flags = flush_flags_decode(request->flush_flags);
	struct error err;

	*pending = (struct pending_call){ session, call, { .done = reply, .context = pending } };
	switch ((int)request->command) {
	case CONTROL_REQUEST__COMMAND__STATUS:
		reply_status(requests, call);
		break;
	case CONTROL_REQUEST__COMMAND__STOP:
		session_stop(session, flags.initiator);
		__attribute__((fallthrough));
	case CONTROL_REQUEST__COMMAND__WAIT:
		session_await_end(session, &pending->completion);
		break;
	case CONTROL_REQUEST__COMMAND__TRIGGER:
		begin_trigger(pending, request);
		break;
	case CONTROL_REQUEST__COMMAND__FLUSH:
		session_flush(session, flags.initiator, &pending->completion);
		break;
	case CONTROL_REQUEST__COMMAND__SNAPSHOT:
		begin_snapshot(pending, flags, fd);
		break;
	default:
		error_say(&err, ENOSYS, "it does not know this request");
		reply(pending, &err, NULL);
	}
}

int control_requests_listen(struct control_requests *requests, struct loop *loop,
			    struct notes *notes, struct error *err)
{
	const char *name = requests->config->unique_session_name;
	const char *key = requests->detach_key;
	bool has_name = name && *name;

	requests->server = control_server_new(loop, on_request, requests, err);
	if (!requests->server && key)
		return error_wrap(err, "--detach needs a control socket");
	if (!requests->server) {
		notes_add(notes, has_name ? NOTE_SHORTFALL : NOTE_WARNING,
			  "only signals can control this recording%s: %s",
			  has_name ? ", and its name is not reserved" : "", err->text);
		return 0;
	}
	if (has_name && control_server_claim(requests->server, "name", name, err) < 0)
		return -err->code;
	return key ? control_server_claim(requests->server, "detach key", key, err) : 0;
}

void control_requests_end(struct control_requests *requests, const struct error *failure,
			  const char *summary)
{
	if (requests->server)
		control_server_withdraw(requests->server);
	session_free(TAKE(requests->session), failure, summary);
	control_server_free(TAKE(requests->server));
}
