#include "collector/serve/consumer.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "collector/serve/calls.h"
#include "collector/serve/consumer_state.h"

#define STEPS_PER_TURN 16
/* Nothing more is read or queued for a client that has this much unread. */
#define MOST_BACKLOG (256 * KIB)
/* For a stopped recording's output, once nobody is there to wait for it; and for a shutdown. */
#define GRACE_MS 10000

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
void consumer_free_recording(struct consumer *consumer)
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
		calls_reply_with_message(consumer, request, FIELD_AttachResponse_trace_config,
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
		calls_send_event(consumer, ENUM_ObservableEvents_TYPE_ALL_DATA_SOURCES_STARTED,
				 span_of(started, sizeof(started)));
	consumer->has_told_of_start = hosted->is_live;
	if (hosted->state != HOSTED_ENDED)
		return;
	end_detachment(consumer);
	calls_reply_disabled(consumer, consumer->enable_request, &hosted->failure);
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
		ipc_serve(&consumer_port, consumer, link, frame);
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
		consumer_free_recording(consumer);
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
