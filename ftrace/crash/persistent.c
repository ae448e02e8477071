#include "ftrace/crash/persistent.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/worker.h"
#include "ftrace/crash/context.h"
#include "ftrace/crash/store.h"
#include "ftrace/pid_filter.h"

/* Names are saved soon after the start and then ever more rarely, to spare a flash disk. */
#define FIRST_PERIOD_MS 250
#define LONGEST_PERIOD_MS 60000
#define SAVE_WAIT_NS (5 * NS_PER_S)

struct save_job {
	char instance[NAME_MAX];
	struct builder context; /* empty but for the first time */
	struct builder names;
	struct error err;
};

struct persistent_buffer {
	struct setup *setup;
	struct source *source;
	void (*saved)(struct source *source); /* NULL after its call */
	struct held_instance instance;
	struct marker_relay *relay;
	struct worker *worker;
	struct timer timer;
	uint64_t period_ms;
	clockid_t clock; /* CLOCK_BOOTTIME, or -1 for the kernel's local clock */
};

static void note_failure(const struct setup *setup, const char *consequence,
			 const struct error *err)
{
	notes_add(setup->env->notes, NOTE_SHORTFALL, "persistent buffer %s: %s: %s",
		  setup->plan->persistent_instance, consequence, err->text);
}

static void run_save(void *context)
{
	struct save_job *job = context;

	if (job->context.is_broken || job->names.is_broken)
		error_no_memory(&job->err);
	else if (crash_store_save(job->instance, CRASH_NAMES, builder_span(&job->names),
				  &job->err) == 0 &&
		 job->context.bytes.count)
		crash_store_save(job->instance, CRASH_CONTEXT, builder_span(&job->context),
				 &job->err);
}

static void discard_save(void *context)
{
	struct save_job *job = context;

	builder_release(&job->context);
	builder_release(&job->names);
	free(job);
}

static void schedule_save(struct persistent_buffer *buffer)
{
	buffer->period_ms = MIN(2 * buffer->period_ms ?: FIRST_PERIOD_MS, LONGEST_PERIOD_MS);
	timer_after(&buffer->timer, buffer->source->env->loop, buffer->period_ms);
}

static void on_saved(void *context, void *done)
{
	struct persistent_buffer *buffer = context;
	struct save_job *job = done;

	if (job->err.code)
		note_failure(buffer->setup, "a crash's trace may lack names", &job->err);
	discard_save(job);
	schedule_save(buffer);
	if (buffer->saved)
		TAKE(buffer->saved)(buffer->source);
}

static const struct worker_type saver = { "tracetap-crash", run_save, on_saved, discard_save };

/* Takes over `context`. */
static bool submit_save(struct persistent_buffer *buffer, struct builder *context)
{
	struct source_host *host = buffer->source->env->host;
	AUTO(slice_list_release) slice_list slices = { 0 };
	struct save_job *job = calloc(1, sizeof(*job));

	if (!job)
		return false;
	memcpy(job->instance, buffer->instance.name, sizeof(job->instance));
	job->context = *context;
	*context = (struct builder){ 0 };
	job->names.is_broken = !host->describe_now(host, &slices);

	size_t packets = builder_open(&job->names, FIELD_CrashFile_packets);
	for (size_t i = 0; i < slices.count; i++)
		builder_append(&job->names,
			       span_of(slices.items[i].block->data, slices.items[i].size));
	builder_close(&job->names, packets);
	if (buffer->clock != CLOCK_BOOTTIME)
		builder_add_number(
			&job->names, FIELD_CrashFile_to_boot_ns,
			clock_relation_of(buffer->instance.dir, buffer->clock).to_boot_ns);
	worker_submit(buffer->worker, job);
	return true;
}

static void save_names(void *context)
{
	if (!submit_save(context, &(struct builder){ 0 }))
		schedule_save(context);
}

static int enable_event(struct persistent_buffer *buffer, const char *path, const char *filter)
{
	struct held_instance *instance = &buffer->instance;

	if (filter &&
	    instance_set(instance, tracefs_path("events/%s/filter", path).text, filter) < 0)
		return -EINVAL;
	return instance_set(instance, tracefs_path("events/%s/enable", path).text, "1");
}

static int start_relay(struct persistent_buffer *buffer, struct builder *context, struct error *err)
{
	struct setup *setup = buffer->setup;
	struct marker_relay *relay = buffer->relay;

	if (setup_clock_id(setup) != CLOCK_BOOTTIME)
		return error_say(err, EINVAL, "on this kernel that needs the boot clock");
	relay->walker = &setup->walker;
	relay->marker_id = tracefs_number(setup->top, "events/" MARKER_EVENT "/id");
	relay->fd = tracefs_open(buffer->instance.dir, "trace_marker_raw", O_WRONLY);
	builder_add_number(context, FIELD_CrashFile_has_relayed_markers, true);
	return relay->fd < 0 ? error_set(err, -relay->fd, "open trace_marker_raw") : 0;
}

static void add_markers(struct persistent_buffer *buffer, struct builder *context)
{
	struct error err;

	if (buffer->setup->plan->relays_markers
		    ? start_relay(buffer, context, &err) < 0
		    : instance_require(&buffer->instance, "options/copy_trace_marker", "1", &err) <
			      0)
		note_failure(buffer->setup, "markers will not survive a crash", &err);
}

/* One that the kernel refuses has been noted for the recording's own buffers. */
static void add_events(struct persistent_buffer *buffer, const struct map *events,
		       struct builder *context)
{
	const struct setup *setup = buffer->setup;

	MAP_FOR_EACH(struct planned_event, event, events) {
		const char *path = plan_key(event);

		/* Of the live events, those without a filter are the ones that name processes. */
		if (events != &setup->plan->events &&
		    (event->filter || map_find(&setup->plan->events, path, strlen(path))))
			continue;
		if (enable_event(buffer, path, event->filter) == 0)
			crash_context_add_event(context, setup->top, path, NULL, event);
	}
}

static int take_instance(struct persistent_buffer *buffer, struct error *err)
{
	const struct setup *setup = buffer->setup;
	const char *name = setup->plan->persistent_instance;

	if (!tracefs_is_name(name, "_.-") ||
	    !tracefs_has(setup->top, tracefs_path("instances/%s/last_boot_info", name).text))
		return error_say(err, ENODEV,
				 "tracefs has no such instance that survives a reset; that takes "
				 "Linux 6.12 and the kernel parameters reserve_mem=8M:32M:trace "
				 "trace_instance=%.60s^traceoff@trace",
				 name);
	int rescued = crash_store_rescue(name, err);
	if (rescued < 0)
		return rescued;
	if (rescued)
		notes_add(
			setup->env->notes, NOTE_WARNING,
			"the persistent buffer %s held a previous boot's records; they are saved, "
			"and `tracetap recover -o FILE` writes their trace",
			name);
	return instance_borrow(&buffer->instance, name, err);
}

static int start_recording(struct persistent_buffer *buffer, struct builder *context,
			   struct error *err)
{
	const struct setup *setup = buffer->setup;
	struct held_instance *instance = &buffer->instance;
	/*
	 * Since Linux 6.16, which also brought this option, a boot restores any clock but `local`.
	 * That erases the records of the CPU that it boots on.
	 */
	bool needs_local_clock = tracefs_has(instance->dir, "options/copy_trace_marker");

	buffer->clock = needs_local_clock ? -1 : CLOCK_BOOTTIME;
	crash_context_begin(context, instance->dir);
	crash_context_add_boot(context, setup->top, setup->plan);
	crash_context_add_records(context, setup->top);
	instance_empty_at_release(instance);
	if (instance_require(instance, "trace_clock", needs_local_clock ? "local" : "boot", err) <
	    0)
		return -err->code;
	builder_add_number(context, FIELD_CrashFile_armed_ns,
			   clock_relation_of(instance->dir, buffer->clock).trace_ns);
	/* A record from before that time would pass for one of another boot. */
	if (instance_require(instance, "trace", "", err) < 0 ||
	    instance_require(instance, "options/overwrite", "1", err) < 0 ||
	    instance_require(instance, "tracing_on", "1", err) < 0 ||
	    pid_filter_apply(instance, FILTER_EVENTS, setup->plan, setup->env, err) < 0)
		return -err->code;
	add_events(buffer, &setup->plan->events, context);
	add_events(buffer, &setup->plan->live_events, context);
	if (setup->marker_buffer)
		add_markers(buffer, context);
	return 0;
}

struct persistent_buffer *persistent_arm(struct setup *setup, struct marker_relay *relay,
					 struct source *source,
					 void (*saved)(struct source *source))
{
	struct persistent_buffer *buffer = malloc(sizeof(*buffer));
	AUTO(builder_release) struct builder context = { 0 };
	struct error err;

	error_no_memory(&err);
	if (buffer) {
		*buffer = (struct persistent_buffer){ setup, source, saved, .relay = relay,
						      .timer = { save_names, buffer } };
		if (take_instance(buffer, &err) == 0 &&
		    (buffer->worker = worker_new(&saver, setup->env->loop, buffer, &err)) &&
		    start_recording(buffer, &context, &err) == 0 && submit_save(buffer, &context))
			return buffer;
	}
	note_failure(setup, "nothing will survive a crash", &err);
	persistent_free(buffer);
	return NULL;
}

void persistent_free(struct persistent_buffer *buffer)
{
	if (!buffer)
		return;
	timer_cancel(&buffer->timer);
	/* Or a save under way would bring its file back. */
	worker_free_within(buffer->worker, SAVE_WAIT_NS);
	fd_cleanup(&buffer->relay->fd);
	if (buffer->instance.dir)
		crash_store_forget(buffer->instance.name);
	instance_release(&buffer->instance);
	free(buffer);
}
