#include "ftrace/plan.h"

#include <stdlib.h>

bool event_filter_widen(char **filter, const char *more, bool is_first)
{
	char *wider = NULL;

	if (more && is_first && !(wider = strdup(more)))
		return false;
	if (more && *filter && strcmp(more, *filter) == 0)
		return true;
	if (more && *filter && asprintf(&wider, "(%s)||(%s)", *filter, more) < 0)
		return false;
	free(*filter);
	*filter = wider;
	return true;
}

static struct planned_event *add_event(struct map *events, const char *path, const char *filter,
				       struct planned_event first)
{
	bool added;
	struct planned_event *event = map_put(events, path, strlen(path), &added);

	if (event && added)
		*event = first;
	return event && event_filter_widen(&event->filter, filter, added) ? event : NULL;
}

struct planned_event *ftrace_plan_add_event(struct ftrace_plan *plan, const char *path,
					    const char *instance, const char *filter)
{
	return add_event(&plan->events, path, filter,
			 (struct planned_event){ EVENT_RECORDED, true, instance });
}

struct planned_event *ftrace_plan_add_live_event(struct ftrace_plan *plan, const char *path,
						 const char *filter)
{
	return add_event(&plan->live_events, path, filter,
			 (struct planned_event){ EVENT_OBSERVED });
}

const FtraceConfig *ftrace_block_config(const struct source_env *env, size_t index)
{
	static const FtraceConfig empty = FTRACE_CONFIG__INIT;

	return env->entries[index].config->ftrace_config ?: &empty;
}

static void release_event(void *value)
{
	struct planned_event *event = value;

	free(event->filter);
	free(event->filter_origin);
}

void ftrace_plan_remove_event(struct ftrace_plan *plan, struct planned_event *event)
{
	release_event(event);
	map_remove(&plan->events, event);
}

static void release_trigger(void *value)
{
	struct planned_trigger *trigger = value;

	free(trigger->name);
	release_event(&trigger->event);
}

void ftrace_plan_release(struct ftrace_plan *plan)
{
	map_clear(&plan->events, release_event);
	map_clear(&plan->live_events, release_event);
	map_clear(&plan->kprobes, NULL);
	map_clear(&plan->triggers, release_trigger);
	map_clear(&plan->options, NULL);
	name_set_clear(&plan->absent);
	name_set_clear(&plan->records);
	name_set_clear(&plan->failed);
	name_set_clear(&plan->excluded);
	name_set_clear(&plan->instances);
	name_set_clear(&plan->atrace_categories);
	name_set_clear(&plan->atrace_apps);
	name_set_clear(&plan->function_filters);
	name_set_clear(&plan->function_roots);
	free(plan->tids.items);
}
