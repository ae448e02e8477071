/* What linux.ftrace is to record, once its config has been checked against the kernel. */
#pragma once

#include "base/name_set.h"
#include "kernel/decode/decoder.h"
#include "trace/source.h"

#define MARKER_EVENT "ftrace/print"
#define MOST_NAMED_INSTANCES 4
#define MOST_CPUS 8192

struct planned_event {
	enum record_role role;
	bool is_asked_for;    /* else it only helps another source */
	const char *instance; /* NULL: the private one. "": the top level. Else an instance_name. */
	char *filter;	      /* NULL keeps every event */
	char *filter_origin;  /* the option that gave a filter which the kernel may refuse */
	bool is_enabled;
	const char *alias; /* the name to record it under, if not its own */
	const char *probe;
};

struct planned_kprobe {
	bool on_entry, on_return;
};

/* The --trigger-on requests for one event. */
struct planned_trigger {
	struct planned_event event;
	char *name;
};

struct ftrace_plan {
	struct map events;	/* of struct planned_event, by "group/name" */
	struct map live_events; /* the same, but read as they come and never written */
	struct map kprobes;	/* of struct planned_kprobe, by function */
	struct map triggers;	/* of struct planned_trigger, by "group/name" */
	struct map options;	/* of bool, by the name of a tracefs option */
	struct name_set absent, failed, excluded;
	const char *home; /* the instance of events whose block names none */
	struct name_set instances;

	bool markers;
	bool markers_are_optional; /* no shortfall if another recording has them */
	bool reads_markers_live;   /* for a trigger, or to relay them */
	const FtraceConfig__PrintFilter *print_filter;
	const char *atrace_program; /* Android's; NULL if there is none */
	struct name_set atrace_categories, atrace_apps;

	/* Records of the ftrace group that were asked for, and what it takes to get them. */
	struct name_set records;
	bool needs_top_level;
	const char *tracer, *tracer_instance; /* as for an event; no tracer is NULL */

	bool function_graph;
	struct name_set function_filters, function_roots;
	uint32_t function_depth;

	const char *persistent_instance; /* NULL: none */
	bool relays_markers;		 /* to that, as the kernel cannot copy them */
	bool watches_durations;
	bool lazy;
	bool keeps_oldest;	     /* a lazy recording's buffer is not a ring */
	bool names_from_live_events; /* the recorded ones come late, or filtered */
	uint32_t buffer_size_kb, marker_size_kb, live_size_kb; /* for each CPU */
	bool is_size_given;
	uint32_t drain_period_ms, drain_percent; /* 0: not given */
	bool compact_sched, dense_generic_events, symbolize, throttle_rss;
	bool raw_clock, preserve, blocked_stacks;
	ARRAY(uint32_t) tids;
	bool has_cpumask;
	uint32_t cpumask[MOST_CPUS / 32];
};

void ftrace_plan_release(struct ftrace_plan *plan);
void ftrace_plan_print(const struct ftrace_plan *plan, FILE *out);

/* Never NULL: a block without one gets an empty one. */
const FtraceConfig *ftrace_block_config(const struct source_env *env, size_t index);

/* Makes *filter pass what `more` passes too. NULL passes everything. False: out of memory. */
bool event_filter_widen(char **filter, const char *more, bool is_first);
/* Adds an event, or widens its filter to let these events pass too. NULL: out of memory. */
struct planned_event *ftrace_plan_add_event(struct ftrace_plan *plan, const char *path,
					    const char *instance, const char *filter);
struct planned_event *ftrace_plan_add_live_event(struct ftrace_plan *plan, const char *path,
						 const char *filter);
void ftrace_plan_remove_event(struct ftrace_plan *plan, struct planned_event *event);

/* The key of a value in one of the plan's maps. */
static inline const char *plan_key(const void *value)
{
	return (const char *)map_key(value).data;
}

static inline bool plan_has_cpu(const struct ftrace_plan *plan, unsigned cpu)
{
	return !plan->has_cpumask || (cpu < MOST_CPUS && plan->cpumask[cpu / 32] >> cpu % 32 & 1);
}
