#include "ftrace/event_trigger.h"

#include <fcntl.h>

#include "base/cleanup.h"

/* A storm of matches gives a trigger this often. */
#define REST_MS 100
#define MOST_READS 256

/*
 * Markers have no filter file, but they do have triggers. The stacktrace one changes no setting,
 * and counts its matches down where we can read them.
 */
#define MARKER_TRIGGER "events/" MARKER_EVENT "/trigger"
#define MARKER_COMMAND "stacktrace:2000000000"

struct watched_event {
	const struct planned_trigger *planned;
	int id;
	bool has_fired;
};

struct event_triggers {
	const struct source_env *env;
	struct held_instance instance;
	ARRAY(struct watched_event) events;
	int pipe;
	struct watch watch;
	struct timer end_of_rest;

	const struct planned_trigger *marker;
	int marker_trigger;
	long marker_count;
	bool is_armed;
};

static void fire(struct event_triggers *triggers, const struct planned_trigger *planned)
{
	struct trigger_request request = {
		.name = planned->name,
		.producer_name = "tracetap",
		.uid = geteuid(),
		.from_kernel = true,
	};

	triggers->env->host->trigger(triggers->env->host, &request);
}

/* With the raw option each event is the line "type: ID". */
static void mark_fired(struct event_triggers *triggers, const char *lines)
{
	for (const char *at = lines; (at = strstr(at, "type: ")); at++)
		for (size_t i = 0; i < triggers->events.count; i++)
			if (triggers->events.items[i].id == atoi(at + strlen("type: ")))
				triggers->events.items[i].has_fired = true;
}

static void on_ready(void *context, uint32_t events)
{
	struct event_triggers *triggers = context;
	char lines[8 * KIB];
	ssize_t got;

	(void)events;
	for (int i = 0;
	     i < MOST_READS && (got = read(triggers->pipe, lines, sizeof(lines) - 1)) > 0; i++) {
		lines[got] = '\0';
		mark_fired(triggers, lines);
	}
	watch_cancel(&triggers->watch);
	timer_after(&triggers->end_of_rest, triggers->env->loop, REST_MS);
	for (size_t i = 0; i < triggers->events.count; i++) {
		if (triggers->events.items[i].has_fired)
			fire(triggers, triggers->events.items[i].planned);
		triggers->events.items[i].has_fired = false;
	}
}

static void on_end_of_rest(void *context)
{
	struct event_triggers *triggers = context;
	struct error err;

	if (watch_start(&triggers->watch, triggers->env->loop, triggers->pipe, EPOLLIN, &err) < 0)
		triggers->env->host->failed(triggers->env->host, &err);
}

static long read_marker_count(const struct event_triggers *triggers)
{
	char text[128];
	ssize_t got = pread(triggers->marker_trigger, text, sizeof(text) - 1, 0);

	text[MAX(got, 0)] = '\0';
	const char *count = strstr(text, "count=");
	return count ? atol(count + strlen("count=")) : triggers->marker_count;
}

void event_triggers_check_markers(struct event_triggers *triggers)
{
	if (!triggers || !triggers->marker || !triggers->is_armed)
		return;
	long count = read_marker_count(triggers);
	if (count != triggers->marker_count)
		fire(triggers, triggers->marker);
	triggers->marker_count = count;
}

static int refuse_filter(const struct held_instance *instance, const char *path,
			 const struct planned_trigger *planned, int code, struct error *err)
{
	return error_say(err, EINVAL,
			 "--trigger-on '%.200s': the kernel refuses the filter: %s; "
			 "events/%s/format in tracefs lists the fields",
			 planned->name,
			 tracefs_complaint(instance->dir, path, planned->filter ?: "", code).text,
			 plan_key(planned));
}

static int add_marker(struct event_triggers *triggers, struct ftrace_buffer *buffer,
		      const struct planned_trigger *planned, struct error *err)
{
	AUTO_FREE char *command = NULL;

	if (!buffer)
		return error_say(err, EBUSY, "--trigger-on '%.200s' needs the markers",
				 planned->name);
	if (asprintf(&command, MARKER_COMMAND "%s%s", planned->filter ? " if " : "",
		     planned->filter ?: "") < 0) {
		command = NULL;
		return error_no_memory(err);
	}
	struct held_instance *instance = &buffer->instance;
	int result = instance_give_command(instance, MARKER_TRIGGER, command, "!stacktrace");
	if (result < 0)
		return refuse_filter(instance, MARKER_TRIGGER, planned, -result, err);
	triggers->marker = planned;
	triggers->marker_trigger = tracefs_open(instance->dir, MARKER_TRIGGER, O_RDONLY);
	if (triggers->marker_trigger < 0)
		return error_set(err, -triggers->marker_trigger, "open " MARKER_TRIGGER);
	return instance_require(instance, "buffer_percent", "0", err);
}

static int make_instance(struct event_triggers *triggers, struct error *err)
{
	static const char *const settings[][2] = {
		{ "options/raw", "1" },	       { "options/context-info", "0" },
		{ "options/bin", "0" },	       { "options/hex", "0" },
		{ "options/block", "0" },      { "options/overwrite", "1" },
		{ "options/stacktrace", "0" }, { "options/userstacktrace", "0" },
		{ "buffer_percent", "0" },     { "buffer_size_kb", "16" },
	};
	struct held_instance *instance = &triggers->instance;

	if (instance_create(instance, "-trigger", err) < 0 ||
	    instance_stop_at_death(instance, err) < 0)
		return -err->code;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		instance_set(instance, settings[i][0], settings[i][1]);
	triggers->pipe = tracefs_open(instance->dir, "trace_pipe", O_RDONLY | O_NONBLOCK);
	return triggers->pipe < 0 ? error_set(err, -triggers->pipe, "open trace_pipe") : 0;
}

static int add_event(struct event_triggers *triggers, const struct planned_trigger *planned,
		     struct error *err)
{
	struct held_instance *instance = &triggers->instance;
	struct tracefs_path filter = tracefs_path("events/%s/filter", plan_key(planned));

	if (!triggers->events.count && make_instance(triggers, err) < 0)
		return -err->code;
	int result = planned->filter ? instance_set(instance, filter.text, planned->filter) : 0;
	if (result < 0)
		return refuse_filter(instance, filter.text, planned, -result, err);
	int id = (int)tracefs_number(instance->dir,
				     tracefs_path("events/%s/id", plan_key(planned)).text);
	if (!ARRAY_PUSH(&triggers->events, (struct watched_event){ planned, id }))
		return error_no_memory(err);
	return 0;
}

struct event_triggers *event_triggers_new(struct setup *setup, struct error *err)
{
	struct event_triggers *triggers = malloc(sizeof(*triggers));

	if (!triggers)
		return error_no_memory(err), NULL;
	*triggers = (struct event_triggers){
		.env = setup->env,
		.pipe = -1,
		.watch = { .ready = on_ready, .context = triggers },
		.end_of_rest = { .fire = on_end_of_rest, .context = triggers },
		.marker_trigger = -1,
	};
	MAP_FOR_EACH(struct planned_trigger, planned, &setup->plan->triggers) {
		int result = strcmp(plan_key(planned), MARKER_EVENT) == 0
				     ? add_marker(triggers, setup->marker_buffer, planned, err)
				     : add_event(triggers, planned, err);
		if (result < 0) {
			event_triggers_free(triggers);
			return NULL;
		}
	}
	return triggers;
}

int event_triggers_arm(struct event_triggers *triggers, struct error *err)
{
	triggers->is_armed = true;
	if (triggers->marker)
		triggers->marker_count = read_marker_count(triggers);
	for (size_t i = 0; i < triggers->events.count; i++) {
		const char *path = plan_key(triggers->events.items[i].planned);

		if (instance_require(&triggers->instance,
				     tracefs_path("events/%s/enable", path).text, "1", err) < 0)
			return -err->code;
	}
	if (!triggers->events.count)
		return 0;
	return watch_start(&triggers->watch, triggers->env->loop, triggers->pipe, EPOLLIN, err);
}

void event_triggers_disarm(struct event_triggers *triggers)
{
	if (!triggers)
		return;
	triggers->is_armed = false;
	watch_cancel(&triggers->watch);
	timer_cancel(&triggers->end_of_rest);
}

void event_triggers_free(struct event_triggers *triggers)
{
	if (!triggers)
		return;
	event_triggers_disarm(triggers);
	fd_cleanup(&triggers->pipe);
	fd_cleanup(&triggers->marker_trigger);
	instance_release(&triggers->instance);
	free(triggers->events.items);
	free(triggers);
}
