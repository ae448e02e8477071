#include "ftrace/defined_events.h"

#include "base/cleanup.h"

#define RSS_EVENT "kmem/rss_stat"

static int define_probe(struct dynamic_events *dynamic, struct ftrace_plan *plan, const char *name,
			struct probe_point point, enum record_role role, struct error *err)
{
	struct tracefs_path path;

	if (dynamic_events_add_probe(dynamic, &point, &path, err) < 0)
		return -err->code;
	struct planned_event *event = ftrace_plan_add_event(plan, path.text, plan->home, NULL);
	if (!event)
		return error_no_memory(err);
	event->role = role;
	event->probe = name;
	return 0;
}

/* Fails only for want of memory. */
static int probe_function(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			  const char *name, struct probe_point entry, struct planned_kprobe ends,
			  struct notes *notes, struct error *err)
{
	struct probe_point end = entry;
	bool is_slice = ends.on_entry && ends.on_return;
	int result = 0;

	/* The return comes first: it is the likelier to be refused. */
	end.on_return = true;
	if (ends.on_return)
		result = define_probe(dynamic, plan, name, end,
				      is_slice ? EVENT_KPROBE_END : EVENT_KPROBE_INSTANT, err);
	if (ends.on_entry && result == 0)
		result = define_probe(dynamic, plan, name, entry,
				      is_slice ? EVENT_KPROBE_BEGIN : EVENT_KPROBE_INSTANT, err);
	if (result == 0 || result == -ENOMEM)
		return result;
	name_set_add(&plan->failed, name);
	notes_add(notes, NOTE_SHORTFALL, "%s: cannot probe %s: %s",
		  entry.file ? "--probe" : "kprobe_events", name, err->text);
	return 0;
}

int probes_define(struct dynamic_events *dynamic, struct ftrace_plan *plan,
		  const struct source_env *env, struct error *err)
{
	struct notes *notes = env->notes;

	MAP_FOR_EACH(struct planned_kprobe, kprobe, &plan->kprobes)
		if (probe_function(dynamic, plan, plan_key(kprobe),
				   (struct probe_point){ .function = plan_key(kprobe) }, *kprobe,
				   notes, err) < 0)
			return -err->code;
	for (size_t i = 0; i < env->options->probe_count; i++) {
		const struct function_probe *probe = &env->options->probes[i];

		if (probe->file &&
		    probe_function(
			    dynamic, plan, probe->name,
			    (struct probe_point){ .file = probe->file, .offset = probe->offset },
			    (struct planned_kprobe){ true, true }, notes, err) < 0)
			return -err->code;
	}
	return 0;
}

bool rss_throttle_define(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			 struct held_instance *instance)
{
	struct planned_event *plain = map_find(&plan->events, RSS_EVENT, strlen(RSS_EVENT));
	struct tracefs_path path;
	struct error unused;

	if (instance->is_borrowed ||
	    dynamic_events_add_synthetic(
		    dynamic, "unsigned int mm_id; unsigned int curr; int member; long size", &path,
		    &unused) < 0)
		return false;
	struct tracefs_path trigger =
		tracefs_path("hist:keys=mm_id,member:size=16384:bucket=size/0x80000:"
			     "onchange($bucket).trace(%s,mm_id,curr,member,size)\n",
			     strchr(path.text, '/') + 1);
	if (tracefs_add(instance->dir, RSS_TRIGGER, trigger.text) < 0)
		return false;

	struct planned_event *throttled =
		ftrace_plan_add_event(plan, path.text, plain->instance, NULL);
	if (!throttled)
		return false;
	throttled->alias = "rss_stat_throttled";
	ftrace_plan_remove_event(plan, plain);
	return true;
}

uint64_t rss_throttle_dropped(const struct held_instance *instance)
{
	AUTO_FREE char *table = NULL;

	if (tracefs_read(instance->dir, "events/" RSS_EVENT "/hist", &table) < 0)
		return 0;
	const char *dropped = strstr(table, "Dropped:");
	return dropped ? strtoull(dropped + strlen("Dropped:"), NULL, 10) : 0;
}
