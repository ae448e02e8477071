#include "ftrace/event_filters.h"

#include <fnmatch.h>

#include "base/cleanup.h"
#include "ftrace/event_name.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_*?"

struct filter_request {
	struct selection *selection;
	const char *text, *expression;
	size_t found;
};

static int narrow(void *context, const char *group, const char *name)
{
	struct filter_request *request = context;
	struct ftrace_plan *plan = request->selection->plan;
	struct tracefs_path path = tracefs_path("%s/%s", group, name);
	struct planned_event *event =
		map_find(&plan->events, path.text, strlen(path.text))
			?: ftrace_plan_add_event(plan, path.text, plan->home, NULL);
	char *filter;
	char *origin;

	if (!event ||
	    (event->filter ? asprintf(&filter, "(%s)&&(%s)", event->filter, request->expression)
			   : asprintf(&filter, "%s", request->expression)) < 0)
		return error_no_memory(request->selection->err);
	free(event->filter);
	event->filter = filter;
	if (asprintf(&origin, "%s%s'%s'", event->filter_origin ?: "--filter ",
		     event->filter_origin ? " and " : "", request->text) < 0)
		return error_no_memory(request->selection->err);
	free(event->filter_origin);
	event->filter_origin = origin;
	request->found++;
	return 0;
}

/* The kernel's own GROUP:NAME may stand before the expression too. */
static size_t event_length(const char *request)
{
	size_t length = strcspn(request, ":");
	size_t more = request[length] ? strspn(request + length + 1, NAME_CHARACTERS) : 0;

	return more && request[length + 1 + more] == ':' ? length + 1 + more : length;
}

int select_filter(struct selection *selection, const char *request)
{
	size_t length = event_length(request);
	const char *expression = request + length + (request[length] == ':');
	struct tracefs_path text = event_name_tidy(span_of(request, length));
	struct filter_request search = { selection, request,
					 expression + strspn(expression, " \t") };
	struct event_name event;

	/* The kernel takes a "0" as the order to clear the filter. */
	if (!search.expression[strspn(search.expression, "0 \t")] ||
	    !event_name_parse(text.text, &event))
		return error_say(selection->err, EINVAL,
				 "--filter '%.200s' is not EVENT:EXPRESSION, such as "
				 "'sched/sched_switch:next_prio < 100'",
				 request);
	if (strpbrk(search.expression, "\n\r"))
		return error_say(selection->err, EINVAL, "--filter: an expression is one line");
	if (event_name_is_markers(&event))
		return error_say(selection->err, EINVAL,
				 "--filter '%.200s': the kernel cannot filter markers; a config's "
				 "print_filter can",
				 request);
	if (tracefs_each_event(selection->top, event.group, event.name, narrow, &search) < 0)
		return -selection->err->code;
	if (!search.found)
		selection_note_absent(selection, text.text, &event);
	return 0;
}

struct exclusion {
	struct selection *selection;
	size_t found;
};

static int exclude(void *context, const char *group, const char *name)
{
	struct exclusion *exclusion = context;
	struct ftrace_plan *plan = exclusion->selection->plan;
	struct tracefs_path path = tracefs_path("%s/%s", group, name);
	struct planned_event *event = map_find(&plan->events, path.text, strlen(path.text));

	exclusion->found++;
	if (event)
		ftrace_plan_remove_event(plan, event);
	return name_set_add(&plan->excluded, path.text)
		       ? 0
		       : error_no_memory(exclusion->selection->err);
}

int select_exclusion(struct selection *selection, const char *text)
{
	struct exclusion exclusion = { selection };
	struct event_name event;

	if (!event_name_parse(event_name_tidy(span_of_text(text)).text, &event)) {
		notes_add(selection->notes, NOTE_WARNING,
			  "--exclude '%.100s' has no effect: it is not GROUP/NAME, GROUP/* or NAME",
			  text);
		return 0;
	}
	if (fnmatch(event.group, "ftrace", 0) == 0 && fnmatch(event.name, "print", 0) == 0) {
		selection->plan->markers = false;
		exclusion.found++;
	}
	if (tracefs_each_event(selection->top, event.group, event.name, exclude, &exclusion) < 0)
		return -selection->err->code;
	/* A word that names no event may name a group. */
	if (!exclusion.found && event.is_bare &&
	    tracefs_each_event(selection->top, event.name, "*", exclude, &exclusion) < 0)
		return -selection->err->code;
	if (exclusion.found)
		return 0;
	struct tracefs_path meant = selection_guess(selection, &event, SPELT_AS_TRIGGER);
	notes_add(selection->notes, NOTE_WARNING,
		  "--exclude %s has no effect: this kernel has no such event%s%s%s", text,
		  meant.text[0] ? "; did you mean " : "", meant.text, meant.text[0] ? "?" : "");
	return 0;
}
