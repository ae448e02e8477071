#include "ftrace/event_trigger.h"

#include "base/cleanup.h"

/*
 * Markers have no filter file, but they do have triggers. The stacktrace one changes no setting,
 * and counts its matches down where we can read them.
 */
#define MARKER_TRIGGER "events/" MARKER_EVENT "/trigger"
#define MARKER_COMMAND "stacktrace:2000000000"

struct watched_event {
	const struct planned_trigger *planned;
	unsigned id;
	bool has_matched;
};

struct event_triggers {
	struct setup *setup;
	ARRAY(struct watched_event) events;
	const struct planned_trigger *marker;
	long marker_count;
	bool is_armed;
};

static void fire(struct event_triggers *triggers, const struct planned_trigger *planned)
{
	struct source_host *host = triggers->setup->env->host;
	struct trigger_request request = {
		.name = planned->name,
		.producer_name = "tracetap",
		.uid = geteuid(),
		.from_kernel = true,
	};

	host->trigger(host, &request);
}

static void match(void *context, unsigned id)
{
	struct event_triggers *triggers = context;

	for (size_t i = 0; i < triggers->events.count; i++)
		triggers->events.items[i].has_matched |= triggers->events.items[i].id == id;
}

void event_triggers_scan(struct event_triggers *triggers, uint8_t *page)
{
	if (triggers)
		raw_page_each_id(&triggers->setup->walker, page, match, triggers);
}

/* -1 if the kernel does not have the trigger. */
static long read_marker_count(const struct event_triggers *triggers)
{
	AUTO_FREE char *text = NULL;

	tracefs_read(triggers->setup->marker_buffer->instance.dir, MARKER_TRIGGER, &text);
	const char *count = text ? strstr(text, "stacktrace:count=") : NULL;
	return count ? atol(strchr(count, '=') + 1) : -1;
}

void event_triggers_fire(struct event_triggers *triggers, bool has_markers)
{
	if (!triggers || !triggers->is_armed)
		return;
	for (size_t i = 0; i < triggers->events.count; i++) {
		if (triggers->events.items[i].has_matched)
			fire(triggers, triggers->events.items[i].planned);
		triggers->events.items[i].has_matched = false;
	}
	if (!triggers->marker || !has_markers)
		return;
	long count = read_marker_count(triggers);
	if (count < 0) {
		event_triggers_arm(triggers);
		return;
	}
	if (count < triggers->marker_count)
		fire(triggers, triggers->marker);
	triggers->marker_count = count;
}

static int set_marker_trigger(struct event_triggers *triggers, struct error *err)
{
	struct ftrace_buffer *buffer = triggers->setup->marker_buffer;
	const struct planned_event *event = &triggers->marker->event;
	AUTO_FREE char *command = NULL;

	if (!buffer || buffer->instance.is_yielded)
		return error_say(err, EBUSY, "%s needs the markers", event->filter_origin);
	if (!tracefs_has(buffer->instance.dir, MARKER_TRIGGER)) {
		notes_add(buffer->env->notes, NOTE_SHORTFALL,
			  "%s cannot fire: triggers on markers need Linux 4.18",
			  event->filter_origin);
		triggers->marker = NULL;
		return 0;
	}
	if (asprintf(&command, MARKER_COMMAND "%s%s", event->filter ? " if " : "",
		     event->filter ?: "") < 0) {
		command = NULL;
		return error_no_memory(err);
	}
	int result =
		instance_give_command(&buffer->instance, MARKER_TRIGGER, command, "!stacktrace");
	return result < 0 ? ftrace_buffer_refuse_filter(buffer, MARKER_TRIGGER, event, -result, err)
			  : 0;
}

static int add_trigger(struct event_triggers *triggers, const struct planned_trigger *planned,
		       struct error *err)
{
	if (strcmp(plan_key(planned), MARKER_EVENT) == 0) {
		triggers->marker = planned;
		return set_marker_trigger(triggers, err);
	}
	struct tracefs_path path = tracefs_path("events/%s/id", plan_key(planned));
	struct watched_event event = { planned, tracefs_number(triggers->setup->top, path.text) };

	return ARRAY_PUSH(&triggers->events, event) ? 0 : error_no_memory(err);
}

struct event_triggers *event_triggers_new(struct setup *setup, struct error *err)
{
	struct event_triggers *triggers = calloc(1, sizeof(*triggers));

	if (!triggers)
		return error_no_memory(err), NULL;
	triggers->setup = setup;
	MAP_FOR_EACH(struct planned_trigger, planned, &setup->plan->triggers) {
		if (add_trigger(triggers, planned, err) < 0) {
			event_triggers_free(triggers);
			return NULL;
		}
	}
	return triggers;
}

void event_triggers_arm(struct event_triggers *triggers)
{
	struct error err;

	if (!triggers)
		return;
	triggers->is_armed = true;
	if (!triggers->marker)
		return;
	if (read_marker_count(triggers) < 0 && set_marker_trigger(triggers, &err) < 0)
		notes_add(triggers->setup->env->notes, NOTE_SHORTFALL, "%s", err.text);
	triggers->marker_count = read_marker_count(triggers);
}

void event_triggers_disarm(struct event_triggers *triggers)
{
	if (triggers)
		triggers->is_armed = false;
}

void event_triggers_free(struct event_triggers *triggers)
{
	if (!triggers)
		return;
	free(triggers->events.items);
	free(triggers);
}
