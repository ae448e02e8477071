#include "ftrace/buffer.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "ftrace/buffer_size.h"
#include "ftrace/cpumask.h"
#include "ftrace/function_graph.h"
#include "ftrace/pid_filter.h"
#include "ftrace/stack_triggers.h"
#include "kernel/tracefs/ring_stats.h"

#define DRAIN_PERCENT 10
/* A large buffer can spare more before it is read, and each wake-up costs a cold cache. */
#define LARGE_BUFFER_KB 8192
#define LARGE_DRAIN_PERCENT 25
/* It is read as events come, and a trigger needs only to see that one did. */
#define TRIGGER_BUFFER_KB 16
#define LONGEST_SYSCALL_STRING 4096
#define CPU_ONLINE "/sys/devices/system/cpu/cpu%u/online"

static bool is_home_of(const struct ftrace_buffer *buffer, const struct planned_event *event)
{
	const struct held_instance *instance = &buffer->instance;

	return instance->is_borrowed ? event->instance && !strcmp(event->instance, instance->name)
				     : !event->instance;
}

typedef int (*event_visitor)(struct ftrace_buffer *buffer, struct planned_event *event,
			     void *context);

/* Stops at a negative result, and returns it. */
static int each_event(struct ftrace_buffer *buffer, event_visitor visit, void *context)
{
	const struct map *lists[] = {
		buffer->has_events ? &buffer->plan->events : NULL,
		buffer->has_live_events ? &buffer->plan->live_events : NULL,
		buffer->has_triggers ? &buffer->plan->triggers : NULL,
	};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		if (!lists[i])
			continue;
		MAP_FOR_EACH(struct planned_event, event, lists[i]) {
			if (!is_home_of(buffer, event) || !strcmp(plan_key(event), MARKER_EVENT))
				continue;
			int result = visit(buffer, event, context);
			if (result < 0)
				return result;
		}
	}
	return 0;
}

static struct tracefs_path file_of(const struct planned_event *event, const char *name)
{
	return tracefs_path("events/%s/%s", plan_key(event), name);
}

static uint32_t wakeup_percent(const struct ftrace_buffer *buffer)
{
	const struct ftrace_plan *plan = buffer->plan;

	if (ftrace_buffer_wakes_at_once(buffer))
		return 0;
	return plan->drain_percent
		       ?: plan->buffer_size_kb >= LARGE_BUFFER_KB ? LARGE_DRAIN_PERCENT
								  : DRAIN_PERCENT;
}

static void set_options(struct ftrace_buffer *buffer)
{
	struct held_instance *instance = &buffer->instance;
	bool keeps_oldest = ftrace_buffer_is_lazy(buffer) && buffer->plan->keeps_oldest;

	/* A new instance copies these from the top level. Old kernels lack some. */
	instance_set(instance, "buffer_percent", tracefs_path("%u", wakeup_percent(buffer)).text);
	instance_set(instance, "options/block", "0");
	if (!ftrace_buffer_is_preserved(buffer))
		instance_set(instance, "options/overwrite", keeps_oldest ? "0" : "1");
	if (!instance->is_borrowed) {
		instance_set(instance, "options/stacktrace", "0");
		instance_set(instance, "options/userstacktrace", "0");
	}
	if (!buffer->has_events && !buffer->has_graph)
		return;
	/* Newer kernels copy the paths that system calls get, and lower this to their limit. */
	if (!instance->is_borrowed)
		instance_set(instance, "syscall_user_buf_size",
			     tracefs_path("%d", LONGEST_SYSCALL_STRING).text);
	MAP_FOR_EACH(bool, is_on, &buffer->plan->options) {
		int result =
			instance_set(instance, tracefs_path("options/%s", plan_key(is_on)).text,
				     *is_on ? "1" : "0");
		if (result < 0)
			notes_add(buffer->env->notes, NOTE_SHORTFALL,
				  "tracefs_options: cannot set %s: %s", plan_key(is_on),
				  result == -ENOENT ? "instances of this kernel have no such option"
						    : strerror(-result));
	}
}

int ftrace_buffer_prepare(struct ftrace_buffer *buffer, struct error *err)
{
	struct held_instance *instance = &buffer->instance;

	/*
	 * Before Linux 6.7, a resize of any instance leaves the top-level buffer at its boot size
	 * of two pages for good. Any write to an `enable` file first has it grow as it should.
	 */
	if (!instance->is_borrowed)
		tracefs_set(instance->dir, "events/sched/sched_switch/enable", "0");
	/* Markers in a buffer that is stopped again would pass for somebody's trace. */
	if (ftrace_buffer_is_shared(buffer) && tracefs_is(instance->dir, "tracing_on", "0"))
		instance_empty_at_release(instance);
	if (!ftrace_buffer_has_only_markers(buffer) && !ftrace_buffer_is_preserved(buffer) &&
	    (instance_require(instance, "tracing_on", "0", err) < 0 ||
	     instance_stop_at_death(instance, err) < 0))
		return -err->code;
	set_options(buffer);
	return 0;
}

static uint32_t present_size_kb(const struct ftrace_buffer *buffer)
{
	/* The CPUs' sizes may differ, and then the file for all of them says only "X". */
	return (uint32_t)tracefs_number(buffer->instance.dir, "per_cpu/cpu0/buffer_size_kb");
}

static int set_size(struct ftrace_buffer *buffer, struct error *err)
{
	const struct ftrace_plan *plan = buffer->plan;
	uint32_t kb = !ftrace_buffer_is_recorded(buffer)
			      ? (buffer->has_live_events ? plan->live_size_kb : TRIGGER_BUFFER_KB)
		      : ftrace_buffer_has_only_markers(buffer) ? plan->marker_size_kb
							       : plan->buffer_size_kb;
	bool may_be_larger = kb >= NEW_INSTANCE_KB && (!ftrace_buffer_is_recorded(buffer) ||
						       (!plan->is_size_given && !plan->lazy));

	if (may_be_larger && present_size_kb(buffer) >= kb)
		return 0;
	if (instance_require(&buffer->instance, "buffer_size_kb", tracefs_path("%u", kb).text,
			     err) == 0)
		return 0;
	return err->code == ENOMEM ? error_wrap(err, "lower buffer_size_kb") : -err->code;
}

static bool is_offline(unsigned cpu)
{
	struct tracefs_path path = tracefs_path(CPU_ONLINE, cpu);
	char text[8];

	return file_read_into(AT_FDCWD, path.text, text, sizeof(text)) > 0 && text[0] == '0';
}

/* Setting the clock empties only the buffers of the CPUs that are online. */
static void empty_offline_cpus(struct tracefs_instance *dir)
{
	struct ring_stats stats;

	for (unsigned cpu = 0; ring_stats_read(dir, cpu, &stats); cpu++)
		if (stats.entries && is_offline(cpu))
			tracefs_set(dir, tracefs_path("per_cpu/cpu%u/trace", cpu).text, "");
}

static int set_cpus(struct ftrace_buffer *buffer, struct error *err)
{
	const struct ftrace_plan *plan = buffer->plan;

	/* Marker writes fail on a CPU that the mask leaves out; such a CPU is just not read. */
	if (plan->has_cpumask && ftrace_buffer_is_recorded(buffer) && !buffer->has_markers)
		return cpumask_set(&buffer->instance, plan->cpumask, ARRAY_SIZE(plan->cpumask),
				   err);
	return ftrace_buffer_is_preserved(buffer) ? 0 : cpumask_set_all(&buffer->instance, err);
}

int ftrace_buffer_reset(struct ftrace_buffer *buffer, struct error *err)
{
	struct held_instance *instance = &buffer->instance;

	if (!ftrace_buffer_is_preserved(buffer)) {

		if ((ftrace_buffer_has_clock(buffer) &&
		     instance_require(instance, "trace_clock", buffer->clock, err) < 0) ||
		    set_size(buffer, err) < 0)
			return -err->code;
		if (instance->is_borrowed)
			empty_offline_cpus(instance->dir);
	}
	buffer->size_kb = present_size_kb(buffer);
	return set_cpus(buffer, err);
}

int ftrace_buffer_refuse_filter(const struct ftrace_buffer *buffer, const char *path,
				const struct planned_event *event, int code, struct error *err)
{
	return error_say(
		err, EINVAL,
		"%.250s: the kernel refuses the filter: %s; events/%s/format in tracefs lists the "
		"fields",
		event->filter_origin,
		tracefs_complaint(buffer->instance.dir, path, event->filter ?: "", code).text,
		plan_key(event));
}

static int try_filter(struct ftrace_buffer *buffer, struct planned_event *event, void *err)
{
	struct tracefs_path path = file_of(event, "filter");
	int result = event->filter && event->filter_origin
			     ? instance_set(&buffer->instance, path.text, event->filter)
			     : 0;

	return result < 0 ? ftrace_buffer_refuse_filter(buffer, path.text, event, -result, err) : 0;
}

int ftrace_buffer_try_filters(struct ftrace_buffer *buffer, struct error *err)
{
	return each_event(buffer, try_filter, err);
}

struct enabling {
	struct name_set refused;
	int code;
	bool has_any; /* that was asked for */
};

static int enable_event(struct ftrace_buffer *buffer, struct planned_event *event, void *context)
{
	struct held_instance *instance = &buffer->instance;
	struct enabling *enabling = context;
	int result = event->filter
			     ? instance_set(instance, file_of(event, "filter").text, event->filter)
			     : 0;

	result = result ?: instance_set(instance, file_of(event, "enable").text, "1");
	event->is_enabled = result == 0;
	if (event->is_enabled && buffer->has_events)
		stack_trigger_set(buffer->plan, event, instance, buffer->env->notes);
	enabling->has_any |= event->is_enabled && event->is_asked_for;
	if (event->is_enabled || !event->is_asked_for)
		return 0;
	enabling->code = -result;
	name_set_add(&enabling->refused, event->probe ?: plan_key(event));
	name_set_add(&buffer->plan->failed, event->probe ?: plan_key(event));
	return 0;
}

static int enable_events(struct ftrace_buffer *buffer, struct error *err)
{
	const struct source_env *env = buffer->env;
	struct enabling enabling = { 0 };

	if ((buffer->has_events || buffer->has_live_events) &&
	    pid_filter_apply(&buffer->instance, FILTER_EVENTS, buffer->plan, env, err) < 0)
		return -err->code;
	each_event(buffer, enable_event, &enabling);
	if (enabling.code)
		notes_add(env->notes, NOTE_SHORTFALL, "the kernel refused to enable %s: %s",
			  name_set_brief(&enabling.refused, 8).text, strerror(enabling.code));
	name_set_clear(&enabling.refused);
	return enabling.has_any;
}

int ftrace_buffer_enable(struct ftrace_buffer *buffer, struct error *err)
{
	int graph = buffer->has_graph ? function_graph_enable(&buffer->instance, buffer->plan,
							      buffer->env, err)
				      : 0;
	int events = graph < 0 ? graph : enable_events(buffer, err);

	if (events < 0)
		return events;
	return graph || events || buffer->has_markers || ftrace_buffer_is_preserved(buffer);
}

int ftrace_buffer_turn_on(struct ftrace_buffer *buffer, struct error *err)
{
	if (instance_require(&buffer->instance, "tracing_on", "1", err) < 0)
		return -err->code;
	return ftrace_buffer_copies_markers(buffer)
		       ? instance_require(&buffer->instance, "options/copy_trace_marker", "1", err)
		       : 0;
}

static int disable_event(struct ftrace_buffer *buffer, struct planned_event *event, void *context)
{
	(void)context;
	instance_set(&buffer->instance, file_of(event, "enable").text, "0");
	return 0;
}

void ftrace_buffer_turn_off(struct ftrace_buffer *buffer)
{
	/* The top level stays on, for the sake of those who write markers to it. */
	if (ftrace_buffer_copies_markers(buffer))
		instance_set(&buffer->instance, "options/copy_trace_marker", "0");
	else if (!ftrace_buffer_has_only_markers(buffer))
		instance_set(&buffer->instance, "tracing_on", "0");
}

void ftrace_buffer_disable(struct ftrace_buffer *buffer)
{
	if (!buffer->instance.is_borrowed)
		each_event(buffer, disable_event, NULL);
}

static int check_enabled(struct ftrace_buffer *buffer, struct planned_event *event, void *context)
{
	(void)context;
	/* With a trigger on the event, a star follows the digit. */
	return event->is_enabled &&
			       !tracefs_number(buffer->instance.dir, file_of(event, "enable").text)
		       ? -1
		       : 0;
}

bool ftrace_buffer_lacks_events(struct ftrace_buffer *buffer)
{
	return each_event(buffer, check_enabled, NULL) < 0;
}

int ftrace_buffer_restore(struct ftrace_buffer *buffer, struct error *err)
{
	struct held_instance *instance = &buffer->instance;

	set_options(buffer);
	if (ftrace_buffer_has_clock(buffer) &&
	    !tracefs_is(instance->dir, "trace_clock", buffer->clock) &&
	    instance_require(instance, "trace_clock", buffer->clock, err) < 0)
		return -err->code;
	if (present_size_kb(buffer) < buffer->size_kb && !ftrace_buffer_is_preserved(buffer) &&
	    set_size(buffer, err) < 0)
		return -err->code;
	buffer->size_kb = present_size_kb(buffer);
	/* The tracer is left out: with our pipes open, nobody can have changed it. */
	if (set_cpus(buffer, err) < 0 || enable_events(buffer, err) < 0)
		return -err->code;
	return ftrace_buffer_turn_on(buffer, err);
}
