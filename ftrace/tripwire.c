#include "ftrace/tripwire.h"

#include "base/cleanup.h"
#include "base/file.h"

/* A storm of matches gives a trigger this often. */
#define REST_MS 100
#define MOST_READS 256

/*
 * Markers have no filter file, but they do have triggers. The stacktrace one changes no setting,
 * and counts its matches down where we can read them.
 */
#define MARKER_TRIGGER "events/" MARKER_EVENT "/trigger"
#define MARKER_COMMAND "stacktrace:2000000000"

struct event_tripwire {
	const struct planned_tripwire *planned;
	int id;
	bool has_fired;
};

struct tripwires {
	const struct source_env *env;
	struct instance instance;
	ARRAY(struct event_tripwire) events;
	int pipe;
	struct watch watch;
	struct timer end_of_rest;

	const struct planned_tripwire *marker;
	int marker_trigger;
	long marker_count;
	bool is_armed;
};

static void fire(struct tripwires *tripwires, const struct planned_tripwire *planned)
{
	struct trigger_request request = {
		.name = planned->name,
		.producer_name = "tracetap",
		.uid = geteuid(),
		.from_kernel = true,
	};

	tripwires->env->host->trigger(tripwires->env->host, &request);
}

/* With the raw option each event is the line "type: ID". */
static void mark_fired(struct tripwires *tripwires, const char *lines)
{
	for (const char *at = lines; (at = strstr(at, "type: ")); at++)
		for (size_t i = 0; i < tripwires->events.count; i++)
			if (tripwires->events.items[i].id == atoi(at + strlen("type: ")))
				tripwires->events.items[i].has_fired = true;
}

static void on_ready(void *context, uint32_t events)
{
	struct tripwires *tripwires = context;
	char lines[8 * KIB];
	ssize_t got;

	(void)events;
	for (int i = 0;
	     i < MOST_READS && (got = read(tripwires->pipe, lines, sizeof(lines) - 1)) > 0; i++) {
		lines[got] = '\0';
		mark_fired(tripwires, lines);
	}
	watch_cancel(&tripwires->watch);
	timer_after(&tripwires->end_of_rest, tripwires->env->loop, REST_MS);
	for (size_t i = 0; i < tripwires->events.count; i++) {
		if (tripwires->events.items[i].has_fired)
			fire(tripwires, tripwires->events.items[i].planned);
		tripwires->events.items[i].has_fired = false;
	}
}

static void on_end_of_rest(void *context)
{
	struct tripwires *tripwires = context;
	struct error err;

	if (watch_start(&tripwires->watch, tripwires->env->loop, tripwires->pipe, EPOLLIN, &err) <
	    0)
		tripwires->env->host->failed(tripwires->env->host, &err);
}

static long read_marker_count(const struct tripwires *tripwires)
{
	char text[128];
	ssize_t got = pread(tripwires->marker_trigger, text, sizeof(text) - 1, 0);

	text[MAX(got, 0)] = '\0';
	const char *count = strstr(text, "count=");
	return count ? atol(count + strlen("count=")) : tripwires->marker_count;
}

void tripwires_check_markers(struct tripwires *tripwires)
{
	if (!tripwires || !tripwires->marker || !tripwires->is_armed)
		return;
	long count = read_marker_count(tripwires);
	if (count != tripwires->marker_count)
		fire(tripwires, tripwires->marker);
	tripwires->marker_count = count;
}

static int refuse_filter(const struct instance *instance, const char *path,
			 const struct planned_tripwire *planned, int code, struct error *err)
{
	return error_say(err, EINVAL,
			 "--trigger-on '%.200s': the kernel refuses the filter: %s; "
			 "events/%s/format in tracefs lists the fields",
			 planned->name,
			 tracefs_complaint(instance->dir, path, planned->filter ?: "", code).text,
			 plan_key(planned));
}

static int add_marker(struct tripwires *tripwires, struct lane *lane,
		      const struct planned_tripwire *planned, struct error *err)
{
	AUTO_FREE char *command = NULL;

	if (!lane)
		return error_say(err, EBUSY, "--trigger-on '%.200s' needs the markers",
				 planned->name);
	if (asprintf(&command, MARKER_COMMAND "%s%s", planned->filter ? " if " : "",
		     planned->filter ?: "") < 0) {
		command = NULL;
		return error_no_memory(err);
	}
	struct instance *instance = &lane->instance;
	int result = instance_give_command(instance, MARKER_TRIGGER, command, "!stacktrace");
	if (result < 0)
		return refuse_filter(instance, MARKER_TRIGGER, planned, -result, err);
	tripwires->marker = planned;
	tripwires->marker_trigger = openat(instance->dir, MARKER_TRIGGER, O_RDONLY | O_CLOEXEC);
	if (tripwires->marker_trigger < 0)
		return error_set(err, errno, "open " MARKER_TRIGGER);
	return instance_require(instance, "buffer_percent", "0", err);
}

static int make_instance(struct tripwires *tripwires, int top, struct error *err)
{
	static const char *const settings[][2] = {
		{ "options/raw", "1" },	       { "options/context-info", "0" },
		{ "options/bin", "0" },	       { "options/hex", "0" },
		{ "options/block", "0" },      { "options/overwrite", "1" },
		{ "options/stacktrace", "0" }, { "options/userstacktrace", "0" },
		{ "buffer_percent", "0" },     { "buffer_size_kb", "16" },
	};
	struct instance *instance = &tripwires->instance;

	if (instance_create(instance, top, "-trigger", err) < 0 ||
	    instance_stop_at_death(instance, err) < 0)
		return -err->code;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		instance_set(instance, settings[i][0], settings[i][1]);
	tripwires->pipe = openat(instance->dir, "trace_pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return tripwires->pipe < 0 ? error_set(err, errno, "open trace_pipe") : 0;
}

static int add_event(struct tripwires *tripwires, int top, const struct planned_tripwire *planned,
		     struct error *err)
{
	struct instance *instance = &tripwires->instance;
	struct tracefs_path filter = tracefs_path("events/%s/filter", plan_key(planned));
	char id[16];

	if (!tripwires->events.count && make_instance(tripwires, top, err) < 0)
		return -err->code;
	int result = planned->filter ? instance_set(instance, filter.text, planned->filter) : 0;
	if (result < 0)
		return refuse_filter(instance, filter.text, planned, -result, err);
	file_read_into(instance->dir, tracefs_path("events/%s/id", plan_key(planned)).text, id,
		       sizeof(id));
	if (!ARRAY_PUSH(&tripwires->events, (struct event_tripwire){ planned, atoi(id) }))
		return error_no_memory(err);
	return 0;
}

struct tripwires *tripwires_new(struct setup *setup, struct error *err)
{
	struct tripwires *tripwires = malloc(sizeof(*tripwires));

	if (!tripwires)
		return error_no_memory(err), NULL;
	*tripwires = (struct tripwires){
		.env = setup->env,
		.pipe = -1,
		.watch = { .ready = on_ready, .context = tripwires },
		.end_of_rest = { .fire = on_end_of_rest, .context = tripwires },
		.marker_trigger = -1,
	};
	MAP_FOR_EACH(struct planned_tripwire, planned, &setup->plan->tripwires) {
		int result = strcmp(plan_key(planned), MARKER_EVENT) == 0
				     ? add_marker(tripwires, setup->marker_lane, planned, err)
				     : add_event(tripwires, setup->top, planned, err);
		if (result < 0) {
			tripwires_free(tripwires);
			return NULL;
		}
	}
	return tripwires;
}

int tripwires_arm(struct tripwires *tripwires, struct error *err)
{
	tripwires->is_armed = true;
	if (tripwires->marker)
		tripwires->marker_count = read_marker_count(tripwires);
	for (size_t i = 0; i < tripwires->events.count; i++) {
		const char *path = plan_key(tripwires->events.items[i].planned);

		if (instance_require(&tripwires->instance,
				     tracefs_path("events/%s/enable", path).text, "1", err) < 0)
			return -err->code;
	}
	if (!tripwires->events.count)
		return 0;
	return watch_start(&tripwires->watch, tripwires->env->loop, tripwires->pipe, EPOLLIN, err);
}

void tripwires_disarm(struct tripwires *tripwires)
{
	if (!tripwires)
		return;
	tripwires->is_armed = false;
	watch_cancel(&tripwires->watch);
	timer_cancel(&tripwires->end_of_rest);
}

void tripwires_free(struct tripwires *tripwires)
{
	if (!tripwires)
		return;
	tripwires_disarm(tripwires);
	fd_cleanup(&tripwires->pipe);
	fd_cleanup(&tripwires->marker_trigger);
	instance_release(&tripwires->instance);
	free(tripwires->events.items);
	free(tripwires);
}
