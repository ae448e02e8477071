#include "ftrace/selection.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "ftrace/event_name.h"
#include "ftrace/tracer_records.h"
#include "kernel/tracefs/tracefs.h"
#include "trace/atrace.h"
#include "trace/event_table.h"
#include "trace/syscalls.h"

#define MOST_SUGGESTIONS 16
#define SEPARATORS ", \t\r\n"

/* Each guess compares with every event of the kernel. */
struct tracefs_path selection_guess(struct selection *selection, const struct event_name *typed,
				    enum spelling_place place)
{
	if (selection->suggestion_count++ >= MOST_SUGGESTIONS)
		return tracefs_path("%s", "");
	return spelling_guess(selection->top, typed, place);
}

/* One search of the kernel's events on behalf of a block. */
struct event_request {
	struct selection *selection;
	const char *instance;
	const char *syscall_filter;
	bool only_typed;
	size_t found, taken;
};

static int take_event(void *context, const char *group, const char *name)
{
	struct event_request *request = context;
	struct typed_event typed;

	request->found++;
	if (request->only_typed && !event_table_find(group, name, &typed))
		return 0;
	request->taken++;
	if (!ftrace_plan_add_event(request->selection->plan,
				   tracefs_path("%s/%s", group, name).text, request->instance,
				   strcmp(group, "raw_syscalls") == 0 ? request->syscall_filter
								      : NULL))
		return error_no_memory(request->selection->err);
	return 0;
}

static int take_events(struct event_request *request, const char *groups, const char *names)
{
	return tracefs_each_event(request->selection->top, groups, names, take_event, request);
}

void selection_note_absent(struct selection *selection, const char *text,
			   const struct event_name *event)
{
	struct tracefs_path meant = selection_guess(selection, event, SPELT_AS_EVENT);

	name_set_add(&selection->plan->absent, text);
	if (meant.text[0])
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "this kernel has no event %s; did you mean %s?", text, meant.text);
	else
		name_set_add(&selection->absent, text);
}

static int select_event(struct event_request request, const FtraceConfig *config, const char *text)
{
	struct selection *selection = request.selection;
	struct event_name event;

	if (!event_name_parse(event_name_tidy(span_of_text(text)).text, &event)) {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "ftrace_events: '%.100s' is left out: it is not GROUP/NAME, GROUP/* or "
			  "NAME",
			  text);
		return 0;
	}
	if (event_name_is_markers(&event)) {
		selection->plan->markers = true;
		return 0;
	}
	if (config->enable_function_graph &&
	    span_starts_with(span_of_text(event.name), "funcgraph_"))
		return 0;
	if (config->blocked_stacks && strcmp(event.name, "sched_blocked_reason") == 0)
		return 0;
	if (tracer_record_exists(selection->top, &event))
		return tracer_record_select(selection, config, event.name, request.instance);
	if (take_events(&request, event.group, event.name) < 0)
		return -selection->err->code;
	if (!request.found)
		selection_note_absent(selection, text, &event);
	else if (!request.taken)
		notes_add(selection->notes, NOTE_WARNING,
			  "%s has no typed form, so disable_generic_events leaves it out", text);
	return 0;
}

static void note_unknown_category(struct selection *selection, const char *name)
{
	struct tracefs_path meant = { "" };
	struct event_name event;

	if (event_name_parse(name, &event))
		meant = selection_guess(selection, &event, SPELT_AS_CATEGORY);
	if (meant.text[0])
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "there is no atrace category %s; did you mean %s?", name, meant.text);
	else
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "there is no atrace category %s; `tracetap events` lists them", name);
}

/* Returns how many of the category's events this kernel has. */
static int select_category_events(struct event_request request,
				  const struct atrace_category *category)
{
	struct selection *selection = request.selection;
	AUTO(name_set_clear) struct name_set lacking = { 0 };
	struct span events = category->events;
	bool only_typed = request.only_typed;
	/* Reads of cached files show only in events that have no typed form. */
	bool takes_whole_groups = strcmp(category->name, "pagecache") == 0;

	for (struct atrace_event event; atrace_take_event(&events, &event);) {
		size_t found_before = request.found;

		/* The plan asks for it as kmem/rss_stat with throttle_rss. */
		if (strcmp(event.name, "rss_stat_throttled") == 0) {
			selection->plan->throttle_rss = true;
			continue;
		}
		request.only_typed =
			only_typed || (strcmp(event.name, "*") == 0 && !takes_whole_groups);
		if (take_events(&request, event.group, event.name) < 0)
			return -selection->err->code;
		if (request.found > found_before)
			continue;
		bool has_group =
			tracefs_has(selection->top, tracefs_path("events/%s", event.group).text);
		name_set_add(&lacking,
			     has_group ? event.name : tracefs_path("%s/*", event.group).text);
	}
	/* That one has the events of several file systems, of which no kernel has all. */
	if (name_set_count(&lacking) && strcmp(category->name, "waits") != 0 &&
	    (request.taken || category->tag_bit != ATRACE_NO_TAG))
		notes_add(selection->notes, NOTE_REMARK, "category %s: this kernel lacks %s",
			  category->name, name_set_brief(&lacking, 3).text);
	return (int)request.taken;
}

static int select_category(struct event_request request, const FtraceConfig *config,
			   const char *name)
{
	struct selection *selection = request.selection;
	struct ftrace_plan *plan = selection->plan;
	struct atrace_category category;
	bool is_known = atrace_find_category(name, &category);
	/* A vendor may have added categories to Android's program. */
	bool is_for_android = plan->atrace_program && (!is_known || !category.events.size) &&
			      name[0] != '-' && tracefs_is_name(name, EVENT_NAME_CHARACTERS);
	int event_count = 0;

	if (!is_known && !is_for_android) {
		note_unknown_category(selection, name);
		return 0;
	}
	if (is_known && !config->atrace_userspace_only)
		event_count = select_category_events(request, &category);
	if (event_count < 0)
		return event_count;

	bool has_tag = is_for_android || category.tag_bit != ATRACE_NO_TAG;
	if (has_tag && !name_set_add(&plan->atrace_categories, name))
		return error_no_memory(selection->err);
	if (has_tag || event_count || config->atrace_userspace_only)
		plan->markers = true;
	else
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "this kernel has no event of category %s (%s)", name, category.subject);
	return 0;
}

static int select_app(struct event_request request, const FtraceConfig *config, const char *app)
{
	struct selection *selection = request.selection;

	(void)config;
	/* Android's program would take it for an option. */
	if (app[0] == '-') {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "atrace_apps: '%.100s' is left out: it is not the name of an app", app);
		return 0;
	}
	selection->plan->markers = true;
	return name_set_add(&selection->plan->atrace_apps, app) ? 0
								: error_no_memory(selection->err);
}

struct name_field {
	const char *title;
	const char *separators;
	int (*select)(struct event_request request, const FtraceConfig *config, const char *name);
	size_t count;
	char **values;
};

/* A value may have blanks around it, or be a list itself. */
static int select_value(struct event_request request, const FtraceConfig *config,
			const struct name_field *field, const char *value)
{
	/* "sched/ sched_switch" is not plainly two names. */
	bool is_list = !strstr(value, "/ ") || !value[strcspn(value, " ") + 1];
	int result = 0;

	value += strspn(value, SEPARATORS);
	if (!*value)
		notes_add(request.selection->notes, NOTE_WARNING, "%s: an empty value is left out",
			  field->title);
	while (result >= 0 && *value) {
		size_t length = is_list ? strcspn(value, field->separators) : strlen(value);
		size_t end = length;

		while (strchr(SEPARATORS, value[end - 1]))
			end--;
		AUTO_FREE char *name = strndup(value, end);
		result = name ? field->select(request, config, name)
			      : error_no_memory(request.selection->err);
		value += length + strspn(value + length, SEPARATORS);
	}
	return result;
}

/* A filter for raw_syscalls events. It is empty if none of the calls exists here. */
static char *syscall_filter(struct selection *selection, const FtraceConfig *config)
{
	struct utsname system = { 0 };
	char *filter = NULL;
	size_t size;
	FILE *out = open_memstream(&filter, &size);

	if (!out)
		return NULL;
	uname(&system);
	for (size_t i = 0; i < config->n_syscall_events; i++) {
		int number =
			syscall_number(syscall_abi_of(system.machine), config->syscall_events[i]);

		if (number >= 0)
			fprintf(out, "%sid==%d", ftell(out) ? "||" : "", number);
		else
			notes_add(selection->notes, NOTE_SHORTFALL,
				  "syscall_events: no system call %s is known on %s",
				  config->syscall_events[i], system.machine);
	}
	fclose(out);
	return filter;
}

int select_block(struct selection *selection, const FtraceConfig *config, const char *instance)
{
	struct event_request request = { selection, instance, NULL,
					 config->disable_generic_events };
	const struct name_field fields[] = {
		{ "ftrace_events", SEPARATORS, select_event, config->n_ftrace_events,
		  config->ftrace_events },
		{ "atrace_categories", SEPARATORS, select_category, config->n_atrace_categories,
		  config->atrace_categories },
		{ "atrace_apps", ",", select_app, config->n_atrace_apps, config->atrace_apps },
	};
	AUTO_FREE char *filter = NULL;
	int result = 0;

	if (config->n_syscall_events) {
		if (!(filter = syscall_filter(selection, config)))
			return error_no_memory(selection->err);
		/* A filter that names no call must not let them all through. */
		request.syscall_filter = filter[0] ? filter : "id<0&&id>0";
		if (filter[0])
			result = select_event(request, config, "raw_syscalls/*");
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		for (size_t j = 0; result >= 0 && j < fields[i].count; j++)
			result = select_value(request, config, &fields[i], fields[i].values[j]);
	return result;
}

static int keep_first(void *context, const char *group, const char *name)
{
	*(struct tracefs_path *)context = tracefs_path("%s/%s", group, name);
	return -1;
}

static int find_trigger_event(struct selection *selection, const char *text,
			      struct tracefs_path *path)
{
	struct event_name event;

	if (!event_name_parse(text, &event) || strpbrk(text, "*?["))
		return error_say(selection->err, EINVAL, "it must start with GROUP/NAME or NAME");
	if (event_name_is_markers(&event)) {
		*path = tracefs_path(MARKER_EVENT);
		return 0;
	}
	if (tracefs_each_event(selection->top, event.group, event.name, keep_first, path) < 0)
		return 0;
	struct tracefs_path meant = selection_guess(selection, &event, SPELT_AS_TRIGGER);
	if (!meant.text[0])
		return error_say(selection->err, EINVAL,
				 "this kernel has no event %s; `tracetap events` lists them", text);
	return error_say(selection->err, EINVAL, "this kernel has no event %s; did you mean %s?",
			 text, meant.text);
}

static bool add_trigger(struct ftrace_plan *plan, const char *path, const char *request,
			const char *filter)
{
	bool added;
	struct planned_trigger *trigger = map_put(&plan->triggers, path, strlen(path), &added);
	char *name;

	if (!trigger || !event_filter_widen(&trigger->event.filter, filter, added) ||
	    asprintf(&name, "%s%s%s", added ? "" : trigger->name, added ? "" : " or ", request) < 0)
		return false;
	free(trigger->name);
	trigger->name = name;
	trigger->event.is_asked_for = true;
	if (asprintf(&name, "--trigger-on '%.200s'", trigger->name) < 0)
		return false;
	free(trigger->event.filter_origin);
	trigger->event.filter_origin = name;
	if (strcmp(path, MARKER_EVENT) != 0)
		return ftrace_plan_add_event(plan, path, plan->home, filter);
	plan->markers = plan->reads_markers_live = true;
	return true;
}

/* A marker's text has no length in its format, which the kernel's other patterns need. */
static bool has_pattern_that_misses_markers(const char *filter)
{
	for (const char *at = filter; (at = strchr(at, '~'));) {
		at += 1 + strspn(at + 1, " ");
		if (*at != '"' && *at != '\'')
			continue;
		const char *start = at + 1;
		const char *end = strchrnul(start, *at);
		const char *wildcard = start + (*start == '*');

		wildcard += strcspn(wildcard, "*?[");
		bool is_open_ended = end > start && end[-1] == '*';
		if (wildcard < end - is_open_ended || (*start == '*' && !is_open_ended))
			return true;
		at = end;
	}
	return false;
}

int select_trigger(struct selection *selection, const char *request)
{
	size_t length = strcspn(request, ":");
	const char *filter = request + length + (request[length] == ':');
	struct tracefs_path path;

	filter += strspn(filter, " \t");
	if (strpbrk(filter, "\n\r"))
		return error_say(selection->err, EINVAL, "--trigger-on: a filter is one line");
	if (find_trigger_event(selection, tracefs_path("%.*s", (int)length, request).text, &path) <
	    0)
		return error_wrap(selection->err, "--trigger-on '%.200s'", request);
	if (strcmp(path.text, MARKER_EVENT) == 0 && has_pattern_that_misses_markers(filter))
		notes_add(
			selection->notes, NOTE_WARNING,
			"--trigger-on '%s' may never fire: for markers, kernels are known to match "
			"only the patterns \"START*\" and \"*PART*\"; join several with &&",
			request);
	if (!add_trigger(selection->plan, path.text, request, filter[0] ? filter : NULL))
		return error_no_memory(selection->err);
	return 0;
}

static bool is_narrowed(const struct ftrace_plan *plan, const char *path)
{
	const struct planned_event *event = map_find(&plan->events, path, strlen(path));

	return event && event->filter_origin;
}

static bool add_helper(struct ftrace_plan *plan, const char *path, enum record_role role)
{
	bool is_asked_for = map_find(&plan->events, path, strlen(path));

	if (plan->names_from_live_events) {
		if (!ftrace_plan_add_live_event(plan, path, NULL))
			return false;
		if (role == EVENT_OBSERVED || is_narrowed(plan, path))
			return true;
	}
	struct planned_event *event = ftrace_plan_add_event(plan, path, plan->home, NULL);
	if (!event)
		return false;
	event->is_asked_for = is_asked_for;
	event->role = is_asked_for ? EVENT_RECORDED : role;
	return true;
}

int select_task_changes(struct selection *selection)
{
	/* Perfetto's importer needs the first three in the trace to tell reused pids apart. */
	static const struct {
		char path[28];
		enum record_role role;
	} helpers[] = {
		{ "task/task_newtask", EVENT_RECORDED },
		{ "task/task_rename", EVENT_RECORDED },
		{ "sched/sched_process_free", EVENT_RECORDED },
		{ "sched/sched_process_exec", EVENT_OBSERVED },
	};
	struct ftrace_plan *plan = selection->plan;

	plan->names_from_live_events = plan->lazy;
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		plan->names_from_live_events |= is_narrowed(plan, helpers[i].path);
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++) {
		const char *path = helpers[i].path;

		if (tracefs_has(selection->top, tracefs_path("events/%s", path).text) &&
		    !add_helper(plan, path,
				name_set_has(&plan->excluded, path) ? EVENT_OBSERVED
								    : helpers[i].role))
			return error_no_memory(selection->err);
	}
	return 0;
}

void selection_finish(struct selection *selection)
{
	if (name_set_count(&selection->absent))
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "this kernel has no event %s; `tracetap events` lists those it has",
			  name_set_brief(&selection->absent, 20).text);
	name_set_clear(&selection->absent);
}
