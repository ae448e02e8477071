#include "collector/serve/hosted.h"

#include <sys/mman.h>

#include "base/cleanup.h"
#include "collector/commands/cli.h"
#include "collector/record/progress.h"
#include "collector/serve/permissions.h"
#include "protos/wire.h"

#define MOST_DELAYED_CLONES 16

struct delayed_clone {
	struct hosted *hosted;
	struct fired_trigger trigger;
	struct timer timer;
	LIST_LINKS(delayed_clone) in_hosted;
};

int hosted_new_file(struct error *err)
{
	int fd = memfd_create("tracetap-trace", MFD_CLOEXEC);

	return fd < 0 ? error_set(err, errno, "make room for the trace") : fd;
}

static int choose_output(struct hosted *hosted, uid_t uid, int *fd, struct error *err)
{
	struct file_options *files = &hosted->request.session.files;

	files->needs_series = false;
	hosted->is_streamed = hosted->request.config->write_into_file;
	if (hosted->is_streamed && *fd < 0)
		return files->path ? 0
				   : error_say(err, EINVAL,
					       "write_into_file needs output_path, or a file's "
					       "descriptor with the request");
	if (hosted->is_streamed && permissions_check_output(uid, *fd, err) < 0)
		return -err->code;
	hosted->fd = hosted->is_streamed ? fd_take(fd) : hosted_new_file(err);
	snprintf(hosted->description, sizeof(hosted->description), "the %s of user %u's client",
		 hosted->is_streamed ? "file" : "trace", uid);
	files->path = hosted->description;
	files->fd = hosted->fd;
	return MIN(hosted->fd, 0);
}

static int check(struct hosted *hosted, struct span bytes, uid_t uid, int *fd, struct error *err)
{
	struct record_request *request = &hosted->request;
	uint8_t *copy = malloc(bytes.size + 1);

	if (!copy)
		return error_no_memory(err);
	hosted->config =
		span_of(bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy, bytes.size);
	request->config = config_parse(bytes, CONFIG_BINARY, "the config", &hosted->notes, err);
	if (!request->config || permissions_check_config(uid, request->config, err) < 0)
		return -err->code;
	/* Here it has an effect, which a plain recording would say that it has not. */
	hosted->is_deferred = request->config->deferred_start;
	request->config->has_deferred_start = request->config->deferred_start = false;
	/* The perfetto command always sets it. */
	request->config->has_statsd_logging = false;
	request->config->statsd_logging = 0;
	hosted->control =
		(struct control_requests){ .config = request->config, .client_uid = &hosted->uid };
	return request_check(request, &hosted->options, &hosted->notes, err)
		       ?: choose_output(hosted, uid, fd, err);
}

struct hosted *hosted_new(struct loop *loop, struct span config, uid_t uid, int *fd,
			  struct error *err)
{
	struct hosted *hosted = malloc(sizeof(*hosted));

	if (!hosted) {
		error_no_memory(err);
		return NULL;
	}
	*hosted = (struct hosted){ .fd = -1, .uid = uid, .loop = loop, .notes = cli_notes() };
	if (check(hosted, config, uid, fd, err) == 0)
		return hosted;
	hosted_free(hosted);
	return NULL;
}

static void on_ready(void *context)
{
	((struct hosted *)context)->is_live = true;
}

static void forget_clone(struct delayed_clone *clone)
{
	timer_cancel(&clone->timer);
	LIST_REMOVE(&clone->hosted->clones, clone, in_hosted);
	free(clone);
}

static void on_clone_due(void *context)
{
	struct delayed_clone *clone = context;

	clone->hosted->clone_wanted(clone->hosted->context, &clone->trigger);
	forget_clone(clone);
}

static void on_snapshot_wanted(void *context, const struct fired_trigger *trigger,
			       uint64_t delay_ms)
{
	struct hosted *hosted = context;
	struct delayed_clone *clone;
	size_t count = 0;

	LIST_FOREACH(clone, &hosted->clones, in_hosted)
		count++;
	clone = count < MOST_DELAYED_CLONES ? malloc(sizeof(*clone)) : NULL;
	if (!clone) {
		notes_add(&hosted->notes, NOTE_SHORTFALL,
			  "trigger '%s' took no snapshot: too many others were waiting",
			  trigger->name);
		return;
	}
	*clone = (struct delayed_clone){ hosted,
					 *trigger,
					 { .fire = on_clone_due, .context = clone } };
	LIST_PREPEND(&hosted->clones, clone, in_hosted);
	timer_after(&clone->timer, hosted->loop, delay_ms);
}

static void on_ended(void *context, const struct error *failure)
{
	struct hosted *hosted = context;

	hosted->has_session_ended = true;
	if (failure)
		hosted->failure = *failure;
}

static void end(struct hosted *hosted, const char *summary)
{
	for (struct delayed_clone *clone = hosted->clones.first, *next; clone; clone = next) {
		next = clone->in_hosted.next;
		forget_clone(clone);
	}
	control_requests_end(&hosted->control, hosted->failure.code ? &hosted->failure : NULL,
			     summary);
	/* Whoever reads a pipe waits for its last writer. */
	if (hosted->is_streamed)
		fd_cleanup(&hosted->fd);
	hosted->state = HOSTED_ENDED;
}

void hosted_start(struct hosted *hosted)
{
	struct session_hooks hooks = {
		.ready = on_ready,
		.snapshot_wanted = on_snapshot_wanted,
		.ended = on_ended,
		.context = hosted,
	};
	struct control_requests *control = &hosted->control;
	struct error err;

	if (hosted->state != HOSTED_DEFERRED)
		return;
	hosted->state = HOSTED_RUNNING;
	control->session = session_new(&hosted->request.session, hosted->loop, &err);
	if (control->session &&
	    control_requests_listen(control, hosted->loop, &hosted->notes, &err) == 0 &&
	    session_start(control->session, &hooks, &err) == 0)
		return;
	hosted->failure = err;
	cli_fail(&err);
	end(hosted, "");
}

void hosted_stop(struct hosted *hosted, enum flush_initiator initiator)
{
	if (hosted->state == HOSTED_DEFERRED)
		end(hosted, "");
	else if (hosted->state == HOSTED_RUNNING && !hosted->has_session_ended)
		session_stop(hosted->control.session, initiator);
}

void hosted_abandon(struct hosted *hosted)
{
	hosted_stop(hosted, FLUSH_BY_SERVICE);
	if (hosted->state == HOSTED_RUNNING && !hosted->has_session_ended)
		session_abandon(hosted->control.session);
}

void hosted_update(struct hosted *hosted)
{
	char summary[PATH_MAX + 256] = "";

	if (hosted->state != HOSTED_RUNNING || !hosted->has_session_ended)
		return;
	hosted_stats(hosted);
	if (!hosted->failure.code)
		progress_summarize(hosted->control.session, summary, sizeof(summary));
	if (hosted->failure.code != ECANCELED)
		cli_say("%s", hosted->failure.code ? hosted->failure.text : summary);
	end(hosted, summary);
}

struct span hosted_stats(struct hosted *hosted)
{
	struct error err;

	if (hosted->state == HOSTED_RUNNING) {
		slice_list slices = { 0 };

		if (session_write_stats(hosted->control.session, &slices, &err) == 0 &&
		    slices.count) {
			struct span file =
				span_of(slices.items[0].block->data, slices.items[0].size);
			struct span packet = wire_find(file, FIELD_Trace_packet).bytes;
			struct span stats = wire_find(packet, FIELD_TracePacket_trace_stats).bytes;

			hosted->stats.count = 0;
			if (stats.size && ARRAY_RESERVE(&hosted->stats, stats.size)) {
				memcpy(hosted->stats.items, stats.data, stats.size);
				hosted->stats.count = stats.size;
			}
		}
		slice_list_release(&slices);
	}
	return span_of(hosted->stats.items, hosted->stats.count);
}

void hosted_free(struct hosted *hosted)
{
	if (!hosted)
		return;
	end(hosted, "");
	fd_cleanup(&hosted->fd);
	request_release(&hosted->request);
	notes_clear(&hosted->notes);
	free(hosted->stats.items);
	free((void *)hosted->config.data);
	free(hosted);
}
