#include "ftrace/formats.h"

#include "base/cleanup.h"
#include "base/directory.h"

struct page_header {
	char text[KIB];
};

static int add_format(struct decoder *decoder, struct tracefs_instance *top, const char *path,
		      const struct planned_event *event, struct error *err)
{
	AUTO_FREE char *format = NULL;
	ssize_t size = tracefs_read(top, tracefs_path("events/%s/format", path).text, &format);
	int group_length = (int)strcspn(path, "/");
	struct tracefs_path group = tracefs_path("%.*s", group_length, path);

	if (size < 0)
		return error_set(err, (int)-size, "read its format");
	struct event_spec spec = {
		.group = group.text,
		.name = event->alias ?: path + group_length + 1,
		.format = span_of(format, size),
		.role = event->role,
		.probe = event->probe,
	};
	return decoder_add_event(decoder, &spec, err);
}

static int add_planned_events(struct decoder *decoder, struct setup *setup, struct error *err)
{
	struct ftrace_plan *plan = setup->plan;

	MAP_FOR_EACH(struct planned_event, event, &plan->events) {
		const char *path = plan_key(event);

		/* Android's own would say the same a second time. */
		if (plan->blocked_stacks && strcmp(path, "sched/sched_blocked_reason") == 0) {
			ftrace_plan_remove_event(plan, event);
			continue;
		}
		if (add_format(decoder, setup->top, path, event, err) == 0)
			continue;
		if (err->code == ENOMEM || err->code == EPERM || err->code == EACCES)
			return error_wrap(err, "%s", path);
		notes_add(setup->env->notes, event->is_asked_for ? NOTE_SHORTFALL : NOTE_WARNING,
			  "%s is not recorded: %s", path, err->text);
		name_set_add(&plan->failed, path);
		ftrace_plan_remove_event(plan, event);
	}
	return 0;
}

static bool plan_turns_on(const struct ftrace_plan *plan, const char *option)
{
	const bool *is_on = map_find(&plan->options, option, strlen(option));

	return is_on && *is_on;
}

/* The records of the ftrace group cannot be enabled or disabled, so they are not in the plan. */
static int add_tracer_records(struct decoder *decoder, const struct setup *setup, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	bool has_graph = plan->function_graph ||
			 (plan->home && tracefs_is(setup->top, "current_tracer", "function_graph"));
	bool keeps_markers = plan->markers || plan->preserve;
	bool has_stacks = plan_turns_on(plan, "stacktrace");
	bool has_marker_trigger = map_find(&plan->triggers, MARKER_EVENT, strlen(MARKER_EVENT));
	const struct {
		const char *path;
		bool is_possible;
		enum record_role role;
	} records[] = {
		{ MARKER_EVENT, keeps_markers || has_graph || name_set_count(&plan->instances),
		  keeps_markers ? EVENT_RECORDED : EVENT_OBSERVED },
		{ "ftrace/funcgraph_entry", has_graph, EVENT_RECORDED },
		{ "ftrace/funcgraph_exit", has_graph, EVENT_RECORDED },
		/* A trigger on markers leaves stacks too. */
		{ "ftrace/kernel_stack", has_stacks || has_marker_trigger || plan->blocked_stacks,
		  has_stacks ? EVENT_RECORDED : EVENT_OBSERVED },
		{ "ftrace/user_stack", plan_turns_on(plan, "userstacktrace"), EVENT_RECORDED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		if (records[i].is_possible &&
		    add_format(decoder, setup->top, records[i].path,
			       &(struct planned_event){ records[i].role }, err) < 0)
			return error_wrap(err, "%s", records[i].path);
	NAME_SET_FOR_EACH(path, &plan->records)
		if (add_format(decoder, setup->top, path, &(struct planned_event){ 0 }, err) < 0)
			return error_wrap(err, "%s", path);
	return 0;
}

static int add_names(struct decoder *decoder, struct setup *setup, struct error *err)
{
	AUTO_FREE char *strings = NULL;

	if (decoder_needs_symbols(decoder) && !setup->plan->symbolize) {
		notes_add(setup->env->notes, NOTE_WARNING,
			  "the kernel functions in these events come out as small numbers; for "
			  "their names, set symbolize_ksyms: true");
	} else if (decoder_needs_symbols(decoder) && !setup->symbols) {
		if (!(setup->symbols = kallsyms_open("/proc/kallsyms", err)))
			return -err->code;
		decoder_set_symbols(decoder, setup->symbols);
	}
	if (!decoder_needs_strings(decoder) ||
	    tracefs_read(setup->top, "printk_formats", &strings) < 0)
		return 0;
	return decoder_set_strings(decoder, span_of_text(strings), err);
}

/* A module brings its own. */
static void renew_strings(void *context, struct decoder *decoder)
{
	const struct setup *setup = context;
	AUTO_FREE char *strings = NULL;
	struct error unused; /* its events then lack their text, and say so */

	if (tracefs_read(setup->top, "printk_formats", &strings) >= 0)
		decoder_set_strings(decoder, span_of_text(strings), &unused);
}

static int note_id(void *context, const char *group, const char *name)
{
	struct setup *setup = context;
	unsigned id = tracefs_number(setup->top, tracefs_path("events/%s/%s/id", group, name).text);
	char **path = map_put(&setup->event_paths, &id, sizeof(id), NULL);

	if (path) {
		free(*path);
		*path = strdup(tracefs_path("%s/%s", group, name).text);
	}
	return 0;
}

static void list_ids(struct setup *setup)
{
	AUTO_FD int group = tracefs_open(setup->top, "events/ftrace", O_RDONLY);
	AUTO_DIR DIR *listing = directory_open(group, ".");

	setup->event_paths.value_size = sizeof(char *);
	tracefs_each_event(setup->top, "*", "*", note_id, setup);
	for (const struct dirent *entry; (entry = directory_next(listing, "*"));)
		note_id(setup, "ftrace", entry->d_name);
}

/* A borrowed buffer holds events that are no longer enabled, or were enabled after the start. */
static void find_format(void *context, struct decoder *decoder, unsigned id)
{
	struct setup *setup = context;
	struct error unused; /* the records are then counted as lost */

	if (!map_count(&setup->event_paths))
		list_ids(setup);
	char **path = map_find(&setup->event_paths, &id, sizeof(id));
	if (path && *path &&
	    add_format(decoder, setup->top, *path, &(struct planned_event){ EVENT_RECORDED },
		       &unused) == 0)
		add_names(decoder, setup, &unused);
}

static int32_t host_pid_of(void *context, struct decoder *decoder, int32_t tid, int32_t pid)
{
	struct marker_owners *owners = &((struct setup *)context)->marker_owners;

	/* The writer may have been born in the pages just before. */
	if (!marker_owners_know(owners, tid, pid)) {
		struct seen seen = decoder_seen(decoder);

		marker_owners_learn(owners, seen.changes, seen.change_count);
	}
	return marker_owners_find(owners, tid, pid);
}

/* One decoder serves all buffers, so their pages must be alike. */
static int read_page_header(const struct setup *setup, struct page_header *header,
			    struct error *err)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		AUTO_FREE char *own = NULL;
		ssize_t result =
			tracefs_read(setup->buffers[i].instance.dir, "events/header_page", &own);

		if (result < 0)
			return error_set(err, (int)-result, "read events/header_page in tracefs");
		if (i && strcmp(own, header->text) != 0)
			return error_say(
				err, EINVAL,
				"the recording needs instances whose buffer_subbuf_size_kb "
				"differ; set the borrowed one back to one page");
		snprintf(header->text, sizeof(header->text), "%s", own);
	}
	return 0;
}

struct decoder *formats_make_decoder(struct setup *setup, struct sequence *sequence,
				     struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	struct page_header header = { "" };

	if (read_page_header(setup, &header, err) < 0)
		return NULL;

	struct decoder_options options = {
		.header_page = span_of_text(header.text),
		.compact_sched = plan->compact_sched,
		.dense_generic_events = plan->dense_generic_events,
		.symbolize = plan->symbolize,
		.blocked_stacks = plan->blocked_stacks,
		.renew_strings = name_set_count(&plan->records) ? renew_strings : NULL,
		.print_filter = plan->print_filter,
		.report_task_changes =
			setup->env->options->report_task_changes && !plan->names_from_live_events,
		.find_format = find_format,
		.host_pid_of = host_pid_of,
		.context = setup,
		.report_inodes = setup->env->options->report_inodes,
	};
	struct decoder *decoder = decoder_new(&options, sequence, err);

	if (decoder && add_planned_events(decoder, setup, err) == 0 &&
	    add_tracer_records(decoder, setup, err) == 0 && add_names(decoder, setup, err) == 0 &&
	    decoder_ready(decoder, err) == 0)
		return decoder;
	decoder_free(decoder);
	return NULL;
}

struct decoder *formats_make_observer(struct setup *setup, struct sequence *sequence,
				      struct error *err)
{
	struct page_header header = { "" };

	if (read_page_header(setup, &header, err) < 0)
		return NULL;
	struct decoder_options options = { span_of_text(header.text), .report_task_changes = true };
	struct decoder *decoder = decoder_new(&options, sequence, err);
	int result = decoder ? 0 : -err->code;

	MAP_FOR_EACH(struct planned_event, event, &setup->plan->live_events)
		if (result == 0 &&
		    (result = add_format(decoder, setup->top, plan_key(event), event, err)) < 0)
			error_wrap(err, "%s", plan_key(event));
	if (result == 0 && decoder_ready(decoder, err) == 0)
		return decoder;
	decoder_free(decoder);
	return NULL;
}
