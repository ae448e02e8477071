#include "report/summary/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "protos/trace.pb-c.h"
#include "report/read/trigger.h"
#include "report/summary/command_tree.h"
#include "report/summary/counter_totals.h"
#include "report/summary/file_activity.h"
#include "report/summary/functions.h"
#include "report/summary/process_list.h"
#include "report/summary/slice_totals.h"
#include "report/summary/trust.h"
#include "report/summary/waits.h"
#include "report/summary/workload_list.h"

struct summary {
	struct reader *reader;
	struct replay *replay;
	struct focus focus;
	struct cpu_loads loads;
	struct waits waits;
	struct file_activity files;
	struct slice_totals slices;
	struct counter_totals counters;
	struct profiles profiles;
	json_t *triggers, *result;
	uint64_t event_count;
	bool has_births;
};

static json_t *slow_subject_json(const struct summary *summary, const struct trigger_event *trigger)
{
	if (!trigger->kind)
		return json_null();
	return json_pack("{ss so so so sI sI sb}", "kind", slow_kind_name(trigger->kind), "name",
			 json_of_text(trigger->subject), "pid",
			 trigger->pid ? json_integer(trigger->pid) : json_null(), "tid",
			 trigger->tid ? json_integer(trigger->tid) : json_null(), "start_ns",
			 (json_int_t)(trigger->start - summary->focus.origin), "duration_ns",
			 (json_int_t)trigger->duration, "unfinished", trigger->is_unfinished);
}

static void take_trigger(struct summary *summary, const struct event *event)
{
	struct trigger_event trigger = trigger_event_read(event);
	struct span name = trigger.name;

	name.size = MIN(name.size, LIMIT_NAME_LENGTH);
	if (diagnostics_has_room(&summary->reader->diagnostics, json_array_size(summary->triggers),
				 LIMIT_TRIGGERS, "triggers"))
		json_list_add(&summary->triggers,
			      json_pack("{so sI so}", "name", json_of_text(name), "time_ns",
					(json_int_t)(event->time - summary->focus.origin),
					"subject", slow_subject_json(summary, &trigger)));
}

static void take_step(struct summary *summary, const struct step *step)
{
	const struct event *event = step->event;

	summary->event_count += event->type != NULL;
	if (event->type && focus_has_time(&summary->focus, event->time) &&
	    focus_has_step(&summary->focus, step)) {
		event->type->count++;
		event->type->bytes += event->size;
	}
	if (event->type && event->type->may_name_file && event->kind == EVENT_KERNEL)
		file_activity_take(&summary->files, step);
	if (!step->is_complete)
		return;
	if (step->role == ROLE_SWITCH) {
		cpu_loads_switch(&summary->loads, step);
		waits_switch(&summary->waits, step);
	} else if (step->role == ROLE_WAKING || step->role == ROLE_NEW_TASK) {
		summary->has_births |= step->role == ROLE_NEW_TASK;
		waits_wake(&summary->waits, step);
	} else if (step->role >= ROLE_WAKEUP && step->role <= ROLE_MIGRATE) {
		waits_enqueue(&summary->waits, step);
	} else if (step->role >= ROLE_SYSCALL_ENTER) {
		slice_totals_take_syscall(&summary->slices, step);
	} else if (step->mark.kind == MARK_COUNTER) {
		counter_totals_take(&summary->counters, step);
	} else if (step->mark.kind != MARK_NONE) {
		slice_totals_take_mark(&summary->slices, step);
	} else if (event->kind == EVENT_KERNEL) {
		slice_totals_take_kernel(&summary->slices, step);
	} else if (event->kind == EVENT_LOST) {
		waits_lose(&summary->waits, step);
	} else if (event->kind == EVENT_SAMPLE) {
		profiles_take(&summary->profiles, step);
	} else if (event->kind == EVENT_TRIGGER) {
		take_trigger(summary, event);
	}
}

static json_t *tally_json(const struct name *name, const char *kind, uint64_t count, uint64_t bytes)
{
	return json_pack("{so ss so so}", "name", json_of_text(name_span(name)), "kind", kind,
			 "count", json_of_count(count), "bytes", json_of_count(bytes));
}

static json_t *event_type_json(struct reader *reader, const struct event_type *type)
{
	const struct name *name = type->name ? type->name : type->group;

	if (type->group && type->name)
		name = name_format(&reader->names, "%s/%s", name_text(type->group),
				   name_text(type->name));
	return tally_json(name,
			  type->group == reader->track_events.group ? "application" : "kernel",
			  type->count, type->bytes);
}

static void add_packet_kinds(struct reader *reader, json_t **list)
{
	MAP_FOR_EACH(struct packet_tally, tally, &reader->facts.packets) {
		uint32_t number;

		memcpy(&number, map_key(tally).data, sizeof(number));
		if (!number || number == FIELD_TracePacket_ftrace_events ||
		    number == FIELD_TracePacket_track_event ||
		    number == FIELD_TracePacket_perf_sample ||
		    number == FIELD_TracePacket_stack_sample)
			continue;

		const ProtobufCFieldDescriptor *field =
			protobuf_c_message_descriptor_get_field(&trace_packet__descriptor, number);
		const struct name *name = field ? name_format(&reader->names, "%s", field->name)
						: name_format(&reader->names, "packet_%u", number);
		json_list_add(list, tally_json(name, "packet", tally->count, tally->bytes));
	}
}

static json_t *event_list_json(const struct summary *summary)
{
	const struct focus_options *options = summary->focus.options;
	json_t *list = json_array();

	MAP_FOR_EACH(struct event_type, type, &summary->reader->types.by_key)
		if (type->count)
			json_list_add(&list, event_type_json(summary->reader, type));
	/* Other packets are of no one moment or process. */
	if (!options->pids.count && !options->from.is_set && !options->to.is_set)
		add_packet_kinds(summary->reader, &list);
	return json_list_sorted(list, "bytes");
}

static json_t *date_json(int64_t wall_ns)
{
	time_t seconds = (time_t)((uint64_t)wall_ns / NS_PER_S);
	char text[64];
	struct tm parts;

	if (!wall_ns || !gmtime_r(&seconds, &parts))
		return json_null();

	size_t size = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(text + size, sizeof(text) - size, ".%03uZ",
		 (unsigned)((uint64_t)wall_ns % NS_PER_S / NS_PER_MS));
	return json_string(text);
}

static json_t *trace_json(const struct summary *summary)
{
	const struct reader *reader = summary->reader;
	const struct facts *facts = &reader->facts;

	return json_pack("{sI sI so so so so so so so so}", "start_ts",
			 (json_int_t)reader->covered.first, "duration_ns",
			 (json_int_t)(reader->covered.last - reader->covered.first), "date",
			 date_json(clock_map_wall_time(&reader->clocks, reader->covered.first)),
			 "bytes", json_of_count(reader->totals.file_bytes), "events",
			 json_of_count(summary->event_count), "system", json_of_name(facts->system),
			 "release", json_of_name(facts->release), "machine",
			 json_of_name(facts->machine), "recorder", json_of_name(facts->recorder),
			 "triggers", json_incref(summary->triggers));
}

static json_t *focus_json(const struct focus *focus)
{
	json_t *pids = json_array();

	for (size_t i = 0; i < focus->options->pids.count; i++)
		json_list_add(&pids, json_integer(focus->options->pids.items[i]));
	return json_pack("{sI sI so sb}", "from_ns",
			 (json_int_t)(focus->period.first - focus->origin), "to_ns",
			 (json_int_t)(focus->period.last - focus->origin), "pids", pids, "children",
			 focus->options->with_children);
}

static json_t *describe(struct summary *summary, size_t worst)
{
	cpu_loads_finish(&summary->loads);
	waits_finish(&summary->waits, &summary->replay->tasks);
	task_table_total(&summary->replay->tasks);
	profiles_finish(&summary->profiles);
	cgroup_inherit_late(&summary->replay->tasks);

	uint64_t unnamed_files = file_activity_finish(&summary->files);
	json_t *commands = command_list_json(&summary->focus, summary->has_births);
	json_t *trust = trust_json(summary->replay, unnamed_files);
	return json_pack("{so so so so so so so so so so so so so so so so}", "trace",
			 trace_json(summary), "focus", focus_json(&summary->focus), "trust", trust,
			 "load", cpu_loads_json(&summary->loads), "tree",
			 command_tree_json(&summary->focus, &summary->replay->tasks, worst),
			 "processes", process_list_json(&summary->focus), "commands", commands,
			 "groups", workload_list_json(&summary->focus), "functions",
			 functions_json(&summary->profiles, worst), "wakeups",
			 wakeups_json(&summary->waits), "preemptions",
			 preemptions_json(&summary->waits), "files", json_array(), "slices",
			 slice_list_json(&summary->slices), "counters",
			 counter_list_json(&summary->counters), "syscalls",
			 syscall_list_json(&summary->slices), "events", event_list_json(summary));
}

static void summarise(struct summary *summary, size_t worst)
{
	struct diagnostics *diagnostics = &summary->reader->diagnostics;

	cpu_loads_init(&summary->loads, &summary->focus);
	waits_init(&summary->waits, &summary->loads, worst);
	file_activity_init(&summary->files, &summary->focus);
	slice_totals_init(&summary->slices, &summary->focus);
	counter_totals_init(&summary->counters, &summary->focus);
	profiles_init(&summary->profiles, &summary->focus);
	summary->triggers = json_array();
	for (const struct step *step; (step = replay_next(summary->replay));)
		take_step(summary, step);
	if (!diagnostics->failure.code)
		summary->result = describe(summary, worst);
	diagnostics_check_memory(diagnostics, summary->result);
	json_decref(summary->triggers);
	counter_totals_clear(&summary->counters);
	waits_clear(&summary->waits);
	cpu_loads_clear(&summary->loads);
}

struct summary *summary_new(struct reader *reader, const struct focus_options *options,
			    size_t worst)
{
	struct summary *summary = calloc(1, sizeof(*summary));

	if (!diagnostics_check_memory(&reader->diagnostics, summary))
		return NULL;
	summary->reader = reader;
	summary->replay = replay_new(reader, focus_needs_hindsight(options, reader));
	if (summary->replay && focus_init(&summary->focus, options, summary->replay))
		summarise(summary, worst);
	if (!reader->diagnostics.failure.code)
		return summary;
	summary_free(summary);
	return NULL;
}

void summary_free(struct summary *summary)
{
	if (!summary)
		return;
	profiles_clear(&summary->profiles);
	json_decref(summary->result);
	slice_totals_clear(&summary->slices);
	file_activity_clear(&summary->files);
	replay_free(summary->replay);
	free(summary);
}

json_t *summary_json(struct summary *summary, size_t file_rows)
{
	json_t *files = json_array();

	for (size_t i = 0; files && i < summary->files.ranked.count; i++)
		json_list_add(&files, i < file_rows ? summary_file_json(summary, i) : json_null());
	return diagnostics_check_memory(&summary->reader->diagnostics,
					json_object_set_new(summary->result, "files", files) == 0)
		       ? summary->result
		       : NULL;
}

json_t *summary_file_json(const struct summary *summary, size_t rank)
{
	return file_activity_json(&summary->files, rank);
}

const struct profiles *summary_profiles(const struct summary *summary)
{
	return &summary->profiles;
}

const struct focus *summary_focus(const struct summary *summary)
{
	return &summary->focus;
}

struct durations *summary_durations(struct summary *summary, const char *list, struct span name)
{
	return slice_totals_durations(&summary->slices, strcmp(list, "syscalls") == 0,
				      name_of(&summary->reader->names, name));
}
