#include "ftrace/setup.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/time_namespace.h"
#include "ftrace/buffer_size.h"
#include "ftrace/duration_plan.h"
#include "kernel/tracefs/ring_stats.h"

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

/* A `name` is that of an instance to borrow. That is not taken yet. */
static struct ftrace_buffer *add_buffer(struct setup *setup, const char *name, const char *purpose,
					struct error *err)
{
	struct ftrace_buffer *buffer = &setup->buffers[setup->buffer_count];

	if (!name && buffer_size_check_new_instance(err) < 0)
		return NULL;

	*buffer = (struct ftrace_buffer){ setup->plan, setup->env, setup->clock };
	if ((name ? instance_await(&buffer->instance, name, err)
		  : instance_create(&buffer->instance, purpose, err)) < 0)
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
	if (!buffer || (name && instance_take(&buffer->instance, err) < 0))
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

/* It stays yielded, after a note, if it is not free. */
static struct ftrace_buffer *borrow_top(struct setup *setup, const char *what, bool is_optional,
					struct error *err)
{
	struct ftrace_buffer *buffer = find_buffer(setup, "");
	struct error cause;

	if (buffer && !buffer->instance.is_yielded)
		return buffer;
	if (!buffer && !(buffer = add_buffer(setup, "", "", err)))
		return NULL;
	if (instance_take(&buffer->instance, &cause) == 0) {
		if (!instance_is_in_use(buffer->instance.dir))
			return buffer;
		instance_yield(&buffer->instance);
		setup->top_has_other_tracer = true;
		error_say(&cause, EBUSY, "another tracer is using it (`trace-cmd reset` frees it)");
	}
	notes_add(setup->env->notes,
		  is_optional && !setup->top_has_other_tracer ? NOTE_REMARK : NOTE_SHORTFALL,
		  "%s not recorded: that needs the top-level ftrace buffer here, and %s", what,
		  cause.text);
	return buffer;
}

static int add_graph_buffer(struct setup *setup, struct error *err)
{
	struct ftrace_buffer *buffer = borrow_top(setup, "the function graph is", false, err);

	if (!buffer)
		return -err->code;
	buffer->has_graph = !buffer->instance.is_yielded;
	if (!buffer->has_graph)
		instance_release(&setup->buffers[--setup->buffer_count].instance);
	return 0;
}

static int add_marker_buffer(struct setup *setup, struct error *err)
{
	bool has_printk = setup->plan->needs_top_level;
	bool copies = !has_printk && !find_buffer(setup, "") &&
		      tracefs_has(setup->top, "options/copy_trace_marker");
	struct ftrace_buffer *buffer =
		copies ? add_buffer(setup, NULL, "-markers", err)
		       : borrow_top(setup,
				    has_printk ? "trace_printk and markers are" : "markers are",
				    setup->plan->markers_are_optional, err);

	if (!buffer)
		return -err->code;
	buffer->has_markers = true;
	setup->marker_buffer = buffer;
	if (tracefs_is(setup->top, "options/markers", "0"))
		notes_add(setup->env->notes, NOTE_SHORTFALL,
			  "programs cannot write markers; write 1 to options/markers in tracefs");
	return 0;
}

/* An instance takes megabytes of older kernels' memory, so these share one where filters allow. */
static int add_live_buffers(struct setup *setup, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;
	bool may_share = !plan->tids.count && !options_limit_threads(setup->env->options);
	bool has_triggers = false;
	struct ftrace_buffer *buffer = NULL;

	MAP_FOR_EACH(struct planned_trigger, trigger, &plan->triggers) {
		const char *path = plan_key(trigger);

		has_triggers |= strcmp(path, MARKER_EVENT) != 0;
		may_share &= !map_find(&plan->live_events, path, strlen(path));
	}
	if (map_count(&plan->live_events)) {
		if (!(buffer = add_buffer(setup, NULL, "-live", err)))
			return -err->code;
		buffer->has_live_events = true;
	}
	if (!has_triggers)
		return 0;
	if ((!buffer || !may_share) && !(buffer = add_buffer(setup, NULL, "-trigger", err)))
		return -err->code;
	buffer->has_triggers = true;
	return 0;
}

static int add_buffers(struct setup *setup, struct error *err)
{
	const struct ftrace_plan *plan = setup->plan;

	if (add_event_buffers(setup, err) < 0 ||
	    (plan->function_graph && add_graph_buffer(setup, err) < 0) ||
	    (plan->markers && add_marker_buffer(setup, err) < 0))
		return -err->code;
	return add_live_buffers(setup, err);
}

/* Takes a step for each buffer that is ours now. Returns the first failure. */
static int each_held(struct setup *setup,
		     int (*step)(struct ftrace_buffer *buffer, struct error *err),
		     struct error *err)
{
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (!setup->buffers[i].instance.is_yielded && step(&setup->buffers[i], err) < 0)
			return -err->code;
	return 0;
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
		if (ftrace_buffer_is_preserved(&setup->buffers[i]))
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
	marker_owners_init(&setup->marker_owners);
	instance_clear_leftovers();
	dynamic_events_clear_leftovers(setup->top);
	if (probes_define(&setup->dynamic, setup->plan, setup->env, err) < 0 ||
	    duration_plan_probes(setup->plan, setup->env->options, err) < 0 ||
	    add_buffers(setup, err) < 0 || choose_clock(setup, err) < 0)
		return -err->code;
	if (each_held(setup, ftrace_buffer_prepare, err) < 0 ||
	    each_held(setup, ftrace_buffer_try_filters, err) < 0)
		return -err->code;
	throttle_rss(setup);
	return 0;
}

int setup_reset_buffers(struct setup *setup, struct error *err)
{
	return each_held(setup, ftrace_buffer_reset, err);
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

/* The kernel serves buffers in this order, so the trace gets an event before a trigger does. */
int setup_enable(struct setup *setup, struct error *err)
{
	bool has_work = setup->plan->tracer && start_tracer(setup);

	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];
		int result = buffer->instance.is_yielded ? 0 : ftrace_buffer_enable(buffer, err);

		if (result < 0)
			return result;
		has_work |= result && ftrace_buffer_is_recorded(buffer);
	}
	return has_work ? 0 : error_say(err, ENODEV, "nothing that it names can be recorded here");
}

static bool wants_cpu(const void *plan, unsigned cpu)
{
	return plan_has_cpu(plan, cpu);
}

int setup_open_pipes(struct setup *setup, struct error *err)
{
	AUTO_FREE char *header = NULL;
	struct page_layout layout;
	ssize_t size = tracefs_read(setup->buffers[0].instance.dir, "events/header_page", &header);

	if (size < 0)
		return error_set(err, (int)-size, "read events/header_page in tracefs");
	if (page_layout_parse(&layout, span_of(header, size), err) < 0)
		return -err->code;
	if (!page_walker_init(&setup->walker, &layout))
		return error_no_memory(err);
	setup->walker.time_offset_ns = (uint64_t)time_namespace_offset_ns(setup_clock_id(setup));
	for (size_t i = 0; i < setup->buffer_count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i];

		if (page_reader_init(&buffer->reader, buffer->instance.dir, layout.size,
				     ftrace_buffer_is_recorded(buffer) ? wants_cpu : NULL,
				     setup->plan, err) < 0)
			return -err->code;
		if (!buffer->reader.pipes.count)
			return error_say(err, EINVAL,
					 "tracing_cpumask has none of this machine's CPUs");
		if (ftrace_buffer_is_shared(buffer))
			page_reader_close_pipes(&buffer->reader);
	}
	return 0;
}

int setup_turn_on(struct setup *setup, struct error *err)
{
	return each_held(setup, ftrace_buffer_turn_on, err);
}

void setup_turn_off(struct setup *setup)
{
	for (size_t i = 0; i < setup->buffer_count; i++)
		ftrace_buffer_turn_off(&setup->buffers[i]);
	/* Removal waits out the grace periods that this begins; they pass as files are written. */
	for (size_t i = 0; i < setup->buffer_count; i++)
		ftrace_buffer_disable(&setup->buffers[i]);
}

void setup_release(struct setup *setup)
{
	for (size_t i = 0; i < setup->buffer_count; i++) {
		page_reader_release(&setup->buffers[i].reader);
		instance_release(&setup->buffers[i].instance);
	}
	setup->buffer_count = 0;
	map_clear(&setup->event_paths, memory_cleanup);
	marker_owners_clear(&setup->marker_owners);
	page_walker_release(&setup->walker);
	dynamic_events_release(&setup->dynamic);
}

clockid_t setup_clock_id(const struct setup *setup)
{
	if (strcmp(setup->clock, "boot") == 0)
		return CLOCK_BOOTTIME;
	return strcmp(setup->clock, "mono_raw") == 0 ? CLOCK_MONOTONIC_RAW : -1;
}

static uint64_t trace_now_ns(struct tracefs_instance *dir, clockid_t clock)
{
	struct ring_stats stats = { .now_ns = UINT64_MAX - NS_PER_US };

	if (clock >= 0)
		return clock_ns(clock);
	ring_stats_read(dir, 0, &stats);
	return stats.now_ns + NS_PER_US;
}

uint64_t setup_now_ns(const struct setup *setup)
{
	return trace_now_ns(setup->buffers[0].instance.dir, setup_clock_id(setup));
}

struct clock_relation setup_relate_clock(const struct setup *setup)
{
	return clock_relation_of(setup->buffers[0].instance.dir, setup_clock_id(setup));
}

/* The quickest of three, since a preemption between the two clocks would pass for an offset. */
struct clock_relation clock_relation_of(struct tracefs_instance *dir, clockid_t clock)
{
	struct clock_relation best = { .error_ns = UINT64_MAX };

	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before_ns = clock_boot_ns();
		uint64_t trace_ns = trace_now_ns(dir, clock);
		uint64_t error_ns = (clock_boot_ns() - before_ns) / 2;

		if (error_ns < best.error_ns)
			best = (struct clock_relation){ trace_ns, before_ns + error_ns - trace_ns,
							error_ns };
	}
	return best;
}
