#include "ftrace/setup.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "ftrace/buffer_size.h"
#include "ftrace/function_graph.h"
#include "ftrace/pid_filter.h"
#include "kernel/tracefs/ring_stats.h"

#define DRAIN_PERCENT 10
/* A large buffer can spare more before it is read, and each wake-up costs a cold cache. */
#define LARGE_BUFFER_KB 8192
#define LARGE_DRAIN_PERCENT 25
#define CPU_ONLINE "/sys/devices/system/cpu/cpu%u/online"

static struct lane *find_lane(struct setup *setup, const char *name)
{
	for (size_t i = 0; i < setup->lane_count; i++) {
		struct lane *lane = &setup->lanes[i];
		const struct instance *instance = &lane->instance;

		if (name ? instance->is_borrowed && strcmp(instance->name, name) == 0
			 : !instance->is_borrowed && lane->has_events)
			return lane;
	}
	return NULL;
}

static struct lane *add_lane(struct setup *setup, const char *name, const char *purpose,
			     struct error *err)
{
	struct lane *lane = &setup->lanes[setup->lane_count];
	int result = name ? instance_borrow(&lane->instance, setup->top, name, err)
			  : instance_create(&lane->instance, setup->top, purpose, err);

	if (result < 0) {
		instance_release(&lane->instance);
		return NULL;
	}
	setup->lane_count++;
	return lane;
}

/* What its owner enabled there is in the buffer too, and must be decoded. */
static int adopt_enabled_events(struct setup *setup, const struct instance *instance,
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

static int add_event_lane(struct setup *setup, const char *name, struct error *err)
{
	if (find_lane(setup, name))
		return 0;
	struct lane *lane = add_lane(setup, name, "", err);
	if (!lane)
		return -err->code;
	lane->has_events = true;
	return name ? adopt_enabled_events(setup, &lane->instance, err) : 0;
}

static int add_event_lanes(struct setup *setup, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;

	if (plan->home && add_event_lane(setup, plan->home, err) < 0)
		return -err->code;
	for (size_t i = 0; i < plan->instances.list.count; i++)
		if (add_event_lane(setup, plan->instances.list.items[i], err) < 0)
			return -err->code;
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		if (!event->instance)
			return add_event_lane(setup, NULL, err);
	return 0;
}

/* NULL, after a note, if it is not free. */
static struct lane *borrow_top(struct setup *setup, const char *what)
{
	struct lane *lane = find_lane(setup, "");
	struct error err;

	if (lane)
		return lane;
	lane = add_lane(setup, "", "", &err);
	if (lane && !instance_is_in_use(lane->instance.dir))
		return lane;
	if (lane) {
		instance_release(&lane->instance);
		setup->lane_count--;
		error_say(&err, EBUSY, "another tracer is using it (`trace-cmd reset` frees it)");
	}
	notes_add(setup->env->notes, NOTE_SHORTFALL,
		  "%s not recorded: that needs the top-level ftrace buffer here, and %s", what,
		  err.text);
	return NULL;
}

static int add_marker_lane(struct setup *setup, struct error *err)
{
	struct lane *lane = find_lane(setup, "");

	if (!lane && tracefs_has(setup->top, "options/copy_trace_marker")) {
		if (!(lane = add_lane(setup, NULL, "-markers", err)))
			return -err->code;
	} else if (!(lane = borrow_top(setup, "markers are"))) {
		return 0;
	}
	lane->has_markers = true;
	setup->marker_lane = lane;
	if (tracefs_is(setup->top, "options/markers", "0"))
		notes_add(setup->env->notes, NOTE_SHORTFALL,
			  "programs cannot write markers; write 1 to options/markers in tracefs");
	return 0;
}

static int add_lanes(struct setup *setup, struct error *err)
{
	struct ftrace_plan *plan = setup->plan;

	if (add_event_lanes(setup, err) < 0)
		return -err->code;
	if (plan->function_graph) {
		struct lane *lane = borrow_top(setup, "the function graph is");

		if (lane)
			lane->has_graph = true;
	}
	return plan->markers ? add_marker_lane(setup, err) : 0;
}

static bool is_busy(const struct lane *lane)
{
	return lane->has_events || lane->has_graph;
}

static bool is_preserved(const struct setup *setup, const struct lane *lane)
{
	return setup->plan->preserve && lane->instance.is_borrowed && lane->has_events;
}

static bool lists_word(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = list; (at = strstr(at, word)); at++)
		if ((at == list || strchr(" [", at[-1])) && strchr(" ]\n", at[length]))
			return true;
	return false;
}

static int keep_clock(struct setup *setup, const struct lane *lane, struct error *err)
{
	AUTO_FREE char *clock = NULL;
	int result = tracefs_get(lane->instance.dir, "trace_clock", &clock);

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
	char offered[256];

	for (size_t i = 0; i < setup->lane_count; i++)
		if (is_preserved(setup, &setup->lanes[i]))
			return keep_clock(setup, &setup->lanes[i], err);
	file_read_into(setup->top, "trace_clock", offered, sizeof(offered));
	size_t choice = !setup->plan->raw_clock;
	while (choice + 1 < ARRAY_SIZE(choices) && !lists_word(offered, choices[choice]))
		choice++;
	if (setup->plan->raw_clock && choice != 0)
		notes_add(setup->env->notes, NOTE_WARNING,
			  "use_monotonic_raw_clock: this kernel cannot trace with that clock");
	snprintf(setup->clock, sizeof(setup->clock), "%s", choices[choice]);
	return 0;
}

static uint32_t present_size_kb(const struct lane *lane)
{
	char text[64];

	/* The CPUs' sizes may differ, and then the file for all of them says only "X". */
	file_read_into(lane->instance.dir, "per_cpu/cpu0/buffer_size_kb", text, sizeof(text));
	return (uint32_t)strtoul(text, NULL, 10);
}

static int set_size(struct setup *setup, struct lane *lane, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	uint32_t kb = is_busy(lane) || plan->is_size_given ? plan->buffer_size_kb : NEW_INSTANCE_KB;

	if (!plan->is_size_given && present_size_kb(lane) >= kb)
		return 0;
	if (instance_require(&lane->instance, "buffer_size_kb", tracefs_path("%u", kb).text, err) ==
	    0)
		return 0;
	return err->code == ENOMEM ? error_wrap(err, "lower buffer_size_kb") : -err->code;
}

static int set_cpumask(struct setup *setup, struct lane *lane, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	char mask[ARRAY_SIZE(plan->cpumask) * 9 + 1];
	size_t used = 0;

	for (size_t word = ARRAY_SIZE(plan->cpumask); word-- > 0;)
		if (used || plan->cpumask[word])
			used += snprintf(mask + used, sizeof(mask) - used, used ? ",%08x" : "%x",
					 plan->cpumask[word]);
	if (instance_require(&lane->instance, "tracing_cpumask", mask, err) == 0)
		return 0;
	if (err->code == EOVERFLOW || err->code == EINVAL)
		error_say(err, EINVAL, "tracing_cpumask: %.100s has CPUs that this machine lacks",
			  mask);
	return -err->code;
}

static void set_options(struct setup *setup, struct lane *lane)
{
	struct instance *instance = &lane->instance;
	bool is_large = setup->plan->buffer_size_kb >= LARGE_BUFFER_KB;
	uint32_t percent = setup->plan->drain_percent
				   ?: is_large ? LARGE_DRAIN_PERCENT
					       : DRAIN_PERCENT;

	/* A new instance copies these from the top level. Old kernels lack some. */
	instance_set(instance, "buffer_percent", tracefs_path("%u", percent).text);
	instance_set(instance, "options/block", "0");
	if (!is_preserved(setup, lane))
		instance_set(instance, "options/overwrite", "1");
	if (!instance->is_borrowed) {
		instance_set(instance, "options/stacktrace", "0");
		instance_set(instance, "options/userstacktrace", "0");
	}
	if (!is_busy(lane))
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

/* Setting the clock empties only the buffers of the CPUs that are online. */
static void empty_offline_cpus(const struct lane *lane)
{
	int dir = lane->instance.dir;
	struct ring_stats stats;

	for (unsigned cpu = 0; ring_stats_read(dir, cpu, &stats); cpu++)
		if (stats.entries && tracefs_is(AT_FDCWD, tracefs_path(CPU_ONLINE, cpu).text, "0"))
			tracefs_set(dir, tracefs_path("per_cpu/cpu%u/trace", cpu).text, "");
}

static int prepare_lane(struct setup *setup, struct lane *lane, struct error *err)
{
	/*
	 * Before Linux 6.7, a resize of any instance leaves the top-level buffer at its boot size
	 * of two pages for good. Any write to an `enable` file first has it grow as it should.
	 */
	if (!lane->instance.is_borrowed)
		tracefs_set(lane->instance.dir, "events/sched/sched_switch/enable", "0");
	if (is_busy(lane) && !is_preserved(setup, lane) &&
	    (instance_require(&lane->instance, "tracing_on", "0", err) < 0 ||
	     instance_stop_at_death(&lane->instance, err) < 0))
		return -err->code;
	set_options(setup, lane);
	return 0;
}

static int reset_lane(struct setup *setup, struct lane *lane, struct error *err)
{
	struct instance *instance = &lane->instance;

	if (!is_preserved(setup, lane) &&
	    (instance_require(instance, "trace_clock", setup->clock, err) < 0 ||
	     set_size(setup, lane, err) < 0))
		return -err->code;
	if (instance->is_borrowed && !is_preserved(setup, lane))
		empty_offline_cpus(lane);
	lane->size_kb = present_size_kb(lane);
	/* Marker writes fail on a CPU that the mask leaves out; such a lane is just not read. */
	if (setup->plan->has_cpumask && is_busy(lane) && !lane->has_markers)
		return set_cpumask(setup, lane, err);
	return 0;
}

static void throttle_rss(struct setup *setup)
{
	const struct planned_event *event =
		map_find(&setup->plan->events, "kmem/rss_stat", strlen("kmem/rss_stat"));

	if (event && setup->plan->throttle_rss &&
	    !dynamic_throttle_rss(&setup->dynamic, setup->plan,
				  &find_lane(setup, event->instance)->instance))
		notes_add(setup->env->notes, NOTE_REMARK,
			  "kmem/rss_stat is not throttled: that needs CONFIG_HIST_TRIGGERS, Linux "
			  "5.16 and a private instance");
}

int setup_prepare(struct setup *setup, struct error *err)
{
	setup->dynamic.top = setup->top;
	instance_clear_leftovers(setup->top);
	dynamic_clear_leftovers(setup->top);
	if (dynamic_define_kprobes(&setup->dynamic, setup->plan, setup->env->notes, err) < 0 ||
	    add_lanes(setup, err) < 0 || choose_clock(setup, err) < 0)
		return -err->code;
	for (size_t i = 0; i < setup->lane_count; i++)
		if (prepare_lane(setup, &setup->lanes[i], err) < 0)
			return -err->code;
	throttle_rss(setup);
	return 0;
}

int setup_reset_buffers(struct setup *setup, struct error *err)
{
	for (size_t i = 0; i < setup->lane_count; i++)
		if (reset_lane(setup, &setup->lanes[i], err) < 0)
			return -err->code;
	return 0;
}

static int enable_event(struct instance *instance, const struct planned_event *event)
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
	AUTO(names_clear) struct names refused = { 0 };
	bool has_any = false;
	int code = 0;

	MAP_FOR_EACH(struct planned_event, event, &setup->plan->events) {
		int result = enable_event(&find_lane(setup, event->instance)->instance, event);

		has_any |= result == 0 && event->is_asked_for;
		if (result == 0 || !event->is_asked_for)
			continue;
		code = -result;
		names_add(&refused, event->probe ?: plan_key(event));
		names_add(&setup->plan->failed, event->probe ?: plan_key(event));
	}
	if (code)
		notes_add(setup->env->notes, NOTE_SHORTFALL, "the kernel refused to enable %s: %s",
			  names_brief(&refused, 8).text, strerror(code));
	return has_any;
}

int setup_enable(struct setup *setup, struct error *err)
{
	const struct source_env *env = setup->env;
	bool has_work = setup->marker_lane;

	for (size_t i = 0; i < setup->lane_count; i++) {
		struct lane *lane = &setup->lanes[i];

		if (lane->has_events && pid_filter_apply(&lane->instance, FILTER_EVENTS,
							 setup->plan, env->options, err) < 0)
			return -err->code;
		int graph = lane->has_graph
				    ? function_graph_enable(&lane->instance, setup->plan, env, err)
				    : 0;
		if (graph < 0)
			return graph;
		has_work |= graph || is_preserved(setup, lane);
	}
	if (!enable_events(setup) && !has_work)
		return error_say(err, ENODEV, "nothing that it names can be recorded here");
	return 0;
}

static bool copies_markers(const struct lane *lane)
{
	return lane->has_markers && !lane->instance.is_borrowed;
}

int setup_turn_on(struct setup *setup, struct error *err)
{
	for (size_t i = 0; i < setup->lane_count; i++) {
		struct lane *lane = &setup->lanes[i];
		const char *path =
			copies_markers(lane) ? "options/copy_trace_marker" : "tracing_on";

		if (instance_require(&lane->instance, path, "1", err) < 0)
			return -err->code;
	}
	return 0;
}

void setup_turn_off(struct setup *setup)
{
	for (size_t i = 0; i < setup->lane_count; i++) {
		struct lane *lane = &setup->lanes[i];

		/* The top level stays on, for the sake of those who write markers to it. */
		if (copies_markers(lane))
			instance_set(&lane->instance, "options/copy_trace_marker", "0");
		else if (is_busy(lane))
			instance_set(&lane->instance, "tracing_on", "0");
	}
	/* Removal waits out the grace periods that this begins; they pass as files are written. */
	MAP_FOR_EACH(struct planned_event, event, &setup->plan->events)
		if (!event->instance)
			instance_set(&find_lane(setup, NULL)->instance,
				     tracefs_path("events/%s/enable", plan_key(event)).text, "0");
}

void setup_release(struct setup *setup)
{
	for (size_t i = 0; i < setup->lane_count; i++)
		instance_release(&setup->lanes[i].instance);
	setup->lane_count = 0;
	dynamic_release(&setup->dynamic);
}
