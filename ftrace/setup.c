#include "ftrace/setup.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "ftrace/buffer_size.h"
#include "ftrace/function_graph.h"
#include "ftrace/pid_filter.h"
#include "ftrace/stack_triggers.h"
#include "kernel/tracefs/ring_stats.h"

#define DRAIN_PERCENT 10
/* A large buffer can spare more before it is read, and each wake-up costs a cold cache. */
#define LARGE_BUFFER_KB 8192
#define LARGE_DRAIN_PERCENT 25
#define CPU_ONLINE "/sys/devices/system/cpu/cpu%u/online"

static struct ftrace_buffer *find_buffer(struct setup *setup, const char *name)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];
		const struct held_instance *instance = &buffer->instance;

		if (name ? instance->is_borrowed && strcmp(instance->name, name) == 0
			 : !instance->is_borrowed && buffer->has_events)
			return buffer;
	}
	return NULL;
}

static struct ftrace_buffer *add_buffer(struct setup *setup, const char *name, const char *purpose,
					struct error *err)
{
	struct ftrace_buffer *buffer = &setup->buffers[setup->buffer_count];
	int result = name ? instance_borrow(&buffer->instance, name, err)
			  : instance_create(&buffer->instance, purpose, err);

	if (result < 0)
		return NULL;
	setup->buffer_count++;
	return buffer;
}

/* What its owner enabled there is in the buffer too, and must be decoded. */
static int adopt_enabled_events(struct setup *setup, const struct held_instance *instance,
				struct error *err)
{
	AUTO_FREE char *enabled = NULL;

	if (tracefs_get(instance->dir, "set_event", &enabled) < 0)
		return 0;
	for (char *rest = enabled, *path; (path = strsep(&rest, " "));) {
		char *colon = strchr(path, ':');

		if (!colon || colon == path)
			continue;
		*colon = '/';
		struct planned_event *event =
			ftrace_plan_add_event(setup->plan, path, instance->name, NULL);
		if (!event)
			return error_no_memory(err);
		/* Enabled in a second buffer as well, it would be recorded twice. */
		event->instance = instance->name;
		event->role = EVENT_RECORDED;
	}
	return 0;
}

static int add_event_buffer(struct setup *setup, const char *name, struct error *err)
{
	if (find_buffer(setup, name))
		return 0;
	struct ftrace_buffer *buffer = add_buffer(setup, name, "", err);
	if (!buffer)
		return -err->code;
	buffer->has_events = true;
	return name ? adopt_enabled_events(setup, &buffer->instance, err) : 0;
}

static int add_event_buffers(struct setup *setup, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;

	if (plan->home && add_event_buffer(setup, plan->home, err) < 0)
		return -err->code;
	if (plan->tracer && add_event_buffer(setup, plan->tracer_instance, err) < 0)
		return -err->code;
	NAME_SET_FOR_EACH(name, &plan->instances)
		if (add_event_buffer(setup, name, err) < 0)
			return -err->code;
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		if (!event->instance)
			return add_event_buffer(setup, NULL, err);
	return 0;
}

/* NULL, after a note, if it is not free. */
static struct ftrace_buffer *borrow_top(struct setup *setup, const char *what)
{
	struct ftrace_buffer *buffer = find_buffer(setup, "");
	struct error err;

	if (buffer)
		return buffer;
	buffer = add_buffer(setup, "", "", &err);
	if (buffer && !instance_is_in_use(buffer->instance.dir))
		return buffer;
	if (buffer) {
		instance_release(&buffer->instance);
		setup->buffer_count--;
		error_say(&err, EBUSY, "another tracer is using it (`trace-cmd reset` frees it)");
	}
	notes_add(setup->env->notes, NOTE_SHORTFALL,
		  "%s not recorded: that needs the top-level ftrace buffer here, and %s", what,
		  err.text);
	return NULL;
}

static int add_marker_buffer(struct setup *setup, struct error *err)
{
	struct ftrace_buffer *buffer = find_buffer(setup, "");

	if (!buffer && tracefs_has(setup->top, "options/copy_trace_marker")) {
		if (!(buffer = add_buffer(setup, NULL, "-markers", err)))
			return -err->code;
	} else if (!(buffer = borrow_top(setup, "markers are"))) {
		return 0;
	}
	buffer->has_markers = true;
	setup->marker_buffer = buffer;
	if (tracefs_is(setup->top, "options/markers", "0"))
		notes_add(setup->env->notes, NOTE_SHORTFALL,
			  "programs cannot write markers; write 1 to options/markers in tracefs");
	return 0;
}

static int add_buffers(struct setup *setup, struct error *err)
{
	struct ftrace_plan *plan = setup->plan;

	if (add_event_buffers(setup, err) < 0)
		return -err->code;
	if (plan->function_graph) {
		struct ftrace_buffer *buffer = borrow_top(setup, "the function graph is");

		if (buffer)
			buffer->has_graph = true;
	}
	if (plan->needs_top_level)
		borrow_top(setup, "trace_printk is");
	return plan->markers ? add_marker_buffer(setup, err) : 0;
}

static bool is_busy(const struct ftrace_buffer *buffer)
{
	return buffer->has_events || buffer->has_graph;
}

static bool is_preserved(const struct setup *setup, const struct ftrace_buffer *buffer)
{
	return setup->plan->preserve && buffer->instance.is_borrowed && buffer->has_events;
}

static bool lists_word(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = list; (at = strstr(at, word)); at++)
		if ((at == list || strchr(" [", at[-1])) && strchr(" ]\n", at[length]))
			return true;
	return false;
}

static int keep_clock(struct setup *setup, const struct ftrace_buffer *buffer, struct error *err)
{
	AUTO_FREE char *clock = NULL;
	int result = tracefs_get(buffer->instance.dir, "trace_clock", &clock);

	if (result < 0)
		return error_set(err, -result, "read trace_clock");
	if (!lists_word("boot local global mono mono_raw perf tai", clock))
		return error_say(err, EINVAL,
				 "preserve_ftrace_buffer: the buffer's clock, %s, does not count "
				 "nanoseconds; fill it with trace_clock=boot",
				 clock);
	snprintf(setup->clock, sizeof(setup->clock), "%s", clock);
	return 0;
}

static int choose_clock(struct setup *setup, struct error *err)
{
	const char *const choices[] = { "mono_raw", "boot", "global", "local" };
	AUTO_FREE char *offered = NULL;

	for (size_t i = 0; i < setup->buffer_count; i++)
		if (is_preserved(setup, &setup->buffers[i]))
			return keep_clock(setup, &setup->buffers[i], err);
	int result = (int)tracefs_read(setup->top, "trace_clock", &offered);
	if (result < 0)
		return error_set(err, -result, "read trace_clock");
	size_t choice = !setup->plan->raw_clock;
	while (choice + 1 < ARRAY_SIZE(choices) && !lists_word(offered, choices[choice]))
		choice++;
	if (setup->plan->raw_clock && choice != 0)
		notes_add(setup->env->notes, NOTE_WARNING,
			  "use_monotonic_raw_clock: this kernel cannot trace with that clock");
	snprintf(setup->clock, sizeof(setup->clock), "%s", choices[choice]);
	return 0;
}

static uint32_t present_size_kb(const struct ftrace_buffer *buffer)
{

	/* The CPUs' sizes may differ, and then the file for all of them says only "X". */
	return (uint32_t)tracefs_number(buffer->instance.dir, "per_cpu/cpu0/buffer_size_kb");
}

static int set_size(struct setup *setup, struct ftrace_buffer *buffer, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	uint32_t kb =
		is_busy(buffer) || plan->is_size_given ? plan->buffer_size_kb : NEW_INSTANCE_KB;

	if (!plan->is_size_given && present_size_kb(buffer) >= kb)
		return 0;
	if (instance_require(&buffer->instance, "buffer_size_kb", tracefs_path("%u", kb).text,
			     err) == 0)
		return 0;
	return err->code == ENOMEM ? error_wrap(err, "lower buffer_size_kb") : -err->code;
}

static int set_cpumask(struct setup *setup, struct ftrace_buffer *buffer, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	char mask[ARRAY_SIZE(plan->cpumask) * 9 + 1];
	size_t used = 0;

	for (size_t word = ARRAY_SIZE(plan->cpumask); word-- > 0;)
		if (used || plan->cpumask[word])
			used += snprintf(mask + used, sizeof(mask) - used, used ? ",%08x" : "%x",
					 plan->cpumask[word]);
	if (instance_require(&buffer->instance, "tracing_cpumask", mask, err) == 0)
		return 0;
	if (err->code == EOVERFLOW || err->code == EINVAL)
		error_say(err, EINVAL, "tracing_cpumask: %.100s has CPUs that this machine lacks",
			  mask);
	return -err->code;
}

static void set_options(struct setup *setup, struct ftrace_buffer *buffer)
{
	struct held_instance *instance = &buffer->instance;
	bool is_large = setup->plan->buffer_size_kb >= LARGE_BUFFER_KB;
	uint32_t percent = setup->plan->drain_percent
				   ?: is_large ? LARGE_DRAIN_PERCENT
					       : DRAIN_PERCENT;

	/* A new instance copies these from the top level. Old kernels lack some. */
	instance_set(instance, "buffer_percent", tracefs_path("%u", percent).text);
	instance_set(instance, "options/block", "0");
	if (!is_preserved(setup, buffer))
		instance_set(instance, "options/overwrite", "1");
	if (!instance->is_borrowed) {
		instance_set(instance, "options/stacktrace", "0");
		instance_set(instance, "options/userstacktrace", "0");
	}
	if (!is_busy(buffer))
		return;
	MAP_FOR_EACH(bool, is_on, &setup->plan->options) {
		int result =
			instance_set(instance, tracefs_path("options/%s", plan_key(is_on)).text,
				     *is_on ? "1" : "0");
		if (result < 0)
			notes_add(setup->env->notes, NOTE_SHORTFALL,
				  "tracefs_options: cannot set %s: %s", plan_key(is_on),
				  result == -ENOENT ? "instances of this kernel have no such option"
						    : strerror(-result));
	}
}

static bool is_offline(unsigned cpu)
{
	char text[8];

	return file_read_into(AT_FDCWD, tracefs_path(CPU_ONLINE, cpu).text, text, sizeof(text)) >
		       0 &&
	       text[0] == '0';
}

/* Setting the clock empties only the buffers of the CPUs that are online. */
static void empty_offline_cpus(const struct ftrace_buffer *buffer)
{
	struct tracefs_instance *dir = buffer->instance.dir;
	struct ring_stats stats;

	for (unsigned cpu = 0; ring_stats_read(dir, cpu, &stats); cpu++)
		if (stats.entries && is_offline(cpu))
			tracefs_set(dir, tracefs_path("per_cpu/cpu%u/trace", cpu).text, "");
}

static int prepare_buffer(struct setup *setup, struct ftrace_buffer *buffer, struct error *err)
{
	/*
	 * Before Linux 6.7, a resize of any instance leaves the top-level buffer at its boot size
	 * of two pages for good. Any write to an `enable` file first has it grow as it should.
	 */
	if (!buffer->instance.is_borrowed)
		tracefs_set(buffer->instance.dir, "events/sched/sched_switch/enable", "0");
	if (is_busy(buffer) && !is_preserved(setup, buffer) &&
	    (instance_require(&buffer->instance, "tracing_on", "0", err) < 0 ||
	     instance_stop_at_death(&buffer->instance, err) < 0))
		return -err->code;
	set_options(setup, buffer);
	return 0;
}

static int reset_buffer(struct setup *setup, struct ftrace_buffer *buffer, struct error *err)
{
	struct held_instance *instance = &buffer->instance;

	if (!is_preserved(setup, buffer) &&
	    (instance_require(instance, "trace_clock", setup->clock, err) < 0 ||
	     set_size(setup, buffer, err) < 0))
		return -err->code;
	if (instance->is_borrowed && !is_preserved(setup, buffer))
		empty_offline_cpus(buffer);
	buffer->size_kb = present_size_kb(buffer);
	/* Marker writes fail on a CPU that the mask leaves out; such a buffer is just not read. */
	if (setup->plan->has_cpumask && is_busy(buffer) && !buffer->has_markers)
		return set_cpumask(setup, buffer, err);
	return 0;
}

static void throttle_rss(struct setup *setup)
{
	const struct planned_event *event =
		map_find(&setup->plan->events, "kmem/rss_stat", strlen("kmem/rss_stat"));

	if (!event || !setup->plan->throttle_rss)
		return;
	struct ftrace_buffer *buffer = find_buffer(setup, event->instance);
	buffer->throttles_rss =
		rss_throttle_define(&setup->dynamic, setup->plan, &buffer->instance);
	if (!buffer->throttles_rss)
		notes_add(setup->env->notes, NOTE_REMARK,
			  "kmem/rss_stat is not throttled: that needs CONFIG_HIST_TRIGGERS, Linux "
			  "5.16 and a private instance");
}

int setup_prepare(struct setup *setup, struct error *err)
{
	setup->dynamic.top = setup->top;
	instance_clear_leftovers();
	dynamic_events_clear_leftovers(setup->top);
	if (kprobes_define(&setup->dynamic, setup->plan, setup->env->notes, err) < 0 ||
	    add_buffers(setup, err) < 0 || choose_clock(setup, err) < 0)
		return -err->code;
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (prepare_buffer(setup, &setup->buffers[i], err) < 0)
			return -err->code;
	throttle_rss(setup);
	return 0;
}

int setup_reset_buffers(struct setup *setup, struct error *err)
{
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (reset_buffer(setup, &setup->buffers[i], err) < 0)
			return -err->code;
	return 0;
}

static int enable_event(struct held_instance *instance, const struct planned_event *event)
{
	const char *path = plan_key(event);

	if (event->filter) {
		int result = instance_set(instance, tracefs_path("events/%s/filter", path).text,
					  event->filter);
		if (result < 0)
			return result;
	}
	return instance_set(instance, tracefs_path("events/%s/enable", path).text, "1");
}

/* Returns whether any that was asked for is on. */
static bool enable_events(struct setup *setup)
{
	AUTO(name_set_clear) struct name_set refused = { 0 };
	bool has_any = false;
	int code = 0;

	MAP_FOR_EACH(struct planned_event, event, &setup->plan->events) {
		struct held_instance *instance = &find_buffer(setup, event->instance)->instance;
		int result = enable_event(instance, event);

		if (result == 0)
			stack_trigger_set(setup->plan, event, instance, setup->env->notes);
		has_any |= result == 0 && event->is_asked_for;
		if (result == 0 || !event->is_asked_for)
			continue;
		code = -result;
		name_set_add(&refused, event->probe ?: plan_key(event));
		name_set_add(&setup->plan->failed, event->probe ?: plan_key(event));
	}
	if (code)
		notes_add(setup->env->notes, NOTE_SHORTFALL, "the kernel refused to enable %s: %s",
			  name_set_brief(&refused, 8).text, strerror(code));
	return has_any;
}

static bool start_tracer(struct setup *setup)
{
	const struct ftrace_plan *plan = setup->plan;
	struct held_instance *instance = &find_buffer(setup, plan->tracer_instance)->instance;
	int result = tracefs_is(instance->dir, "current_tracer", plan->tracer)
			     ? 0
			     : instance_set(instance, "current_tracer", plan->tracer);

	if (result < 0)
		notes_add(setup->env->notes, NOTE_SHORTFALL,
			  "the kernel refused to start the %s tracer: %s", plan->tracer,
			  strerror(-result));
	return result == 0;
}

int setup_enable(struct setup *setup, struct error *err)
{
	const struct source_env *env = setup->env;
	bool has_work = setup->marker_buffer;

	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];

		if (buffer->has_events && pid_filter_apply(&buffer->instance, FILTER_EVENTS,
							   setup->plan, env->options, err) < 0)
			return -err->code;
		int graph = buffer->has_graph ? function_graph_enable(&buffer->instance,
								      setup->plan, env, err)
					      : 0;
		if (graph < 0)
			return graph;
		has_work |= graph || is_preserved(setup, buffer);
	}
	has_work |= setup->plan->tracer && start_tracer(setup);
	if (!enable_events(setup) && !has_work)
		return error_say(err, ENODEV, "nothing that it names can be recorded here");
	return 0;
}

static bool wants_cpu(const void *plan, unsigned cpu)
{
	return plan_has_cpu(plan, cpu);
}

int setup_open_pipes(struct setup *setup, size_t page_size, struct error *err)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];

		if (page_reader_init(&buffer->reader, buffer->instance.dir, page_size, wants_cpu,
				     setup->plan, err) < 0)
			return -err->code;
		if (!buffer->reader.pipes.count)
			return error_say(err, EINVAL,
					 "tracing_cpumask has none of this machine's CPUs");
	}
	return 0;
}

static bool copies_markers(const struct ftrace_buffer *buffer)
{
	return buffer->has_markers && !buffer->instance.is_borrowed;
}

int setup_turn_on(struct setup *setup, struct error *err)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];
		const char *path =
			copies_markers(buffer) ? "options/copy_trace_marker" : "tracing_on";

		if (instance_require(&buffer->instance, path, "1", err) < 0)
			return -err->code;
	}
	return 0;
}

void setup_turn_off(struct setup *setup)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];

		/* The top level stays on, for the sake of those who write markers to it. */
		if (copies_markers(buffer))
			instance_set(&buffer->instance, "options/copy_trace_marker", "0");
		else if (is_busy(buffer))
			instance_set(&buffer->instance, "tracing_on", "0");
	}
	/* Removal waits out the grace periods that this begins; they pass as files are written. */
	MAP_FOR_EACH(struct planned_event, event, &setup->plan->events)
		if (!event->instance)
			instance_set(&find_buffer(setup, NULL)->instance,
				     tracefs_path("events/%s/enable", plan_key(event)).text, "0");
}

void setup_release(struct setup *setup)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		page_reader_release(&setup->buffers[i].reader);
		instance_release(&setup->buffers[i].instance);
	}
	setup->buffer_count = 0;
	dynamic_events_release(&setup->dynamic);
}

clockid_t setup_clock_id(const struct setup *setup)
{
	if (strcmp(setup->clock, "boot") == 0)
		return CLOCK_BOOTTIME;
	return strcmp(setup->clock, "mono_raw") == 0 ? CLOCK_MONOTONIC_RAW : -1;
}

uint64_t setup_now_ns(const struct setup *setup)
{
	struct ring_stats stats = { .now_ns = UINT64_MAX - NS_PER_US };
	clockid_t clock = setup_clock_id(setup);

	if (clock >= 0)
		return clock_ns(clock);
	ring_stats_read(setup->buffers[0].instance.dir, 0, &stats);
	return stats.now_ns + NS_PER_US;
}
