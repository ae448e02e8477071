/* What a session does for the clients of its control socket. */
#include <assert.h>

#include "base/cleanup.h"
#include "collector/session/state.h"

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

static void reply_status(struct session *session, struct control_call *call)
{
	static char *const states[] = { "waiting", "recording", "stopping", "stopping" };
	const TraceConfig *config = session->plan->config;
	struct session_progress progress = session_progress(session);
	ControlStatus status = CONTROL_STATUS__INIT;
	ControlReply message = CONTROL_REPLY__INIT;

	status.name = config->unique_session_name ?: "";
	status.detach_key = (char *)(session->options->detach_key ?: "");
	status.state = states[session->phase];
	status.output = session->target.path;
	status.bugreport_filename = config->bugreport_filename ?: "";
	PROTO_SET(&status, pid, getpid());
	PROTO_SET(&status, elapsed_ns, progress.elapsed_ns);
	PROTO_SET(&status, events, progress.events);
	PROTO_SET(&status, events_lost, progress.events_lost);
	PROTO_SET(&status, bytes, progress.bytes);
	PROTO_SET(&status, bugreport_score, config->bugreport_score);
	message.status = &status;
	control_reply(call, &message);
}

static void on_flushed(void *context, const struct error *failure, const char *result)
{
	struct pending_call *pending = context;

	pending->completion.done = reply;
	if (failure || !pending->session->stream)
		reply(pending, failure, result);
	else
		stream_sync(pending->session->stream, &pending->completion);
}

static int begin_snapshot(struct pending_call *pending, struct flush_flags flags, int *fd,
			  struct error *err)
{
	struct snapshot_request request = { .flags = flags, .waiter = &pending->completion };
	struct target target = TARGET_INIT;

	request.flags.reason = FLUSH_TRACE_CLONE;
	if (*fd >= 0) {
		target_adopt(&target, fd_take(fd), "the snapshot");
		request.target = &target;
	}
	int result = snapshots_take(&pending->session->snapshots, &request, err);
	target_close(&target, false);
	return result;
}

static void begin_trigger(struct pending_call *pending, const ControlRequest *request)
{
	struct trigger_request trigger = {
		.name = request->trigger_name ?: "",
		.producer_name = "tracetap",
		.uid = geteuid(),
	};

	triggers_request(&pending->session->triggers, &trigger,
			 request->skip_waiting ? NULL : &pending->completion);
	if (request->skip_waiting)
		reply(pending, NULL, NULL);
}

/* Unless it fails, a reply has been sent or arranged. */
static int begin(struct pending_call *pending, const ControlRequest *request, int *fd,
		 struct error *err)
{
	struct session *session = pending->session;
	struct flush_flags flags = flush_flags_decode(request->flush_flags);
	bool is_recording = session->phase == SESSION_RECORDING;

	switch ((int)request->command) {
	case CONTROL_REQUEST__COMMAND__STATUS:
		reply_status(session, pending->call);
		return 0;
	case CONTROL_REQUEST__COMMAND__STOP:
		session_stop(session, flags.initiator);
		__attribute__((fallthrough));
	case CONTROL_REQUEST__COMMAND__WAIT:
		completion_add(&session->end_waiters, &pending->completion);
		return 0;
	case CONTROL_REQUEST__COMMAND__TRIGGER:
		if (session->phase > SESSION_RECORDING)
			break;
		begin_trigger(pending, request);
		return 0;
	case CONTROL_REQUEST__COMMAND__FLUSH:
		if (!is_recording)
			break;
		pending->completion.done = on_flushed;
		flags = (struct flush_flags){ .initiator = flags.initiator,
					      .reason = FLUSH_EXPLICIT };
		sources_flush(&session->sources, flags, &pending->completion);
		return 0;
	case CONTROL_REQUEST__COMMAND__SNAPSHOT:
		if (!is_recording)
			break;
		return begin_snapshot(pending, flags, fd, err);
	default:
		return error_say(err, ENOSYS, "it does not know this request");
	}
	return error_say(err, EAGAIN, "it %s",
			 session->phase == SESSION_WAITING ? "has not started yet" : "is stopping");
}

static void on_request(void *context, struct control_call *call, const ControlRequest *request,
		       int *fd)
{
	struct pending_call *pending = control_call_room(call);
	struct error err;

	*pending = (struct pending_call){ context, call, { .done = reply, .context = pending } };
	if (begin(pending, request, fd, &err) < 0)
		reply(pending, &err, NULL);
}

int session_listen(struct session *session, struct error *err)
{
	const char *name = session->plan->config->unique_session_name;
	const char *key = session->options->detach_key;
	bool has_name = name && *name;

	session->control = control_server_new(session->sources.loop, on_request, session, err);
	if (!session->control && key)
		return error_wrap(err, "--detach needs a control socket");
	if (!session->control) {
		notes_add(session->sources.notes, has_name ? NOTE_SHORTFALL : NOTE_WARNING,
			  "only signals can control this recording%s: %s",
			  has_name ? ", and its name is not reserved" : "", err->text);
		return 0;
	}
	if (has_name && control_server_claim(session->control, "name", name, err) < 0)
		return -err->code;
	return key ? control_server_claim(session->control, "detach key", key, err) : 0;
}
