#include "ftrace/buffer_size.h"

#include <sys/sysinfo.h>

#include "base/linux_release.h"
#include "base/memory.h"
#include "base/units.h"
#include "kernel/tracefs/tracefs.h"

/* One thread keeps up with this many CPUs that do nothing but switch tasks. */
#define MOST_CPUS_AT_PACE 16
#define SMALLEST_KB 64
/* For about two thousand processes between two reads. */
#define LIFECYCLE_KB 512

static uint64_t memory_kb(void)
{
	struct sysinfo info = { 0 };

	sysinfo(&info);
	return (uint64_t)info.totalram * info.mem_unit / KIB;
}

/* What a recording needs as it makes an instance. */
static uint64_t least_memory(int cpu_count)
{
	uint64_t rings = (uint64_t)cpu_count * NEW_INSTANCE_KB * KIB;

	/* Older kernels make the files of all events at once, and grow the top-level buffer too. */
	return (linux_is_since("6.7") ? MIB + rings : 9 * MIB + 2 * rings) + MEMORY_LEAST_TO_RECORD;
}

int buffer_size_check_new_instance(struct error *err)
{
	uint64_t needed = least_memory(get_nprocs());
	uint64_t available = memory_machine_available("");

	if (available >= needed)
		return 0;
	return error_say(
		err, ENOMEM,
		"only %s of the machine's memory is left, and recording kernel events needs "
		"%s here",
		units_size(available).text, units_size(needed).text);
}

/* These come at the pace of context switches, far below that of system calls or allocations. */
static bool is_slow_event(const char *path)
{
	static const char groups[][8] = { "sched/", "task/", "power/", "cgroup/", "oom/" };

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (span_starts_with(span_of_text(path), groups[i]))
			return true;
	return false;
}

static bool fits_new_instance(const struct ftrace_plan *plan, int cpu_count)
{
	/* An option may add a stack to each event. */
	if (!tracefs_poll_is_reliable() || cpu_count > MOST_CPUS_AT_PACE || plan->drain_percent ||
	    plan->function_graph || map_count(&plan->kprobes) || map_count(&plan->options) ||
	    name_set_count(&plan->instances))
		return false;
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		if (!is_slow_event(plan_key(event)))
			return false;
	return true;
}

/* The kernel's rings stand in for the config's buffer, so they share its size. */
static uint32_t plan_lazy_ring(struct ftrace_plan *plan, const struct source_env *env,
			       int cpu_count)
{
	const TraceConfig__BufferConfig *buffer =
		env->trace_config->buffers[env->entries[0].buffer];

	plan->keeps_oldest =
		buffer->fill_policy == TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__DISCARD;
	return MAX(buffer->size_kb / cpu_count, SMALLEST_KB);
}

static uint32_t marker_size_kb(const struct ftrace_plan *plan)
{
	uint32_t kb = plan->buffer_size_kb;

	if (plan->is_size_given || (plan->lazy && !map_count(&plan->events)))
		return kb;
	return plan->lazy ? MAX(kb / 4, MIN(kb, NEW_INSTANCE_KB)) : NEW_INSTANCE_KB;
}

void buffer_size_choose(struct ftrace_plan *plan, const struct source_env *env)
{
	int cpu_count = get_nprocs();
	uint64_t total_kb = memory_kb();
	uint32_t usual_kb = total_kb >= 7 * MIB ? 8192 : 2048;
	uint32_t given_kb = 0;
	bool may_be_larger = false;

	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		given_kb = MAX(given_kb, config->buffer_size_kb);
		may_be_larger |= !config->buffer_size_kb || config->buffer_size_lower_bound;
	}
	if (plan->lazy)
		usual_kb = plan_lazy_ring(plan, env, cpu_count);
	else if (given_kb <= NEW_INSTANCE_KB && !env->options->probe_count &&
		 fits_new_instance(plan, cpu_count))
		usual_kb = NEW_INSTANCE_KB;
	plan->buffer_size_kb = may_be_larger ? MAX(given_kb, usual_kb) : given_kb;
	plan->is_size_given = plan->buffer_size_kb == given_kb;

	/* The kernel would take the memory first and start killing processes afterwards. */
	uint64_t available = memory_machine_available("");
	uint64_t least = least_memory(cpu_count);
	uint64_t left_kb = MIN(total_kb, (available - MIN(available, least)) / KIB);
	uint64_t most_kb = MAX(left_kb / 4 / cpu_count, SMALLEST_KB);
	uint64_t most_other_kb = MAX(most_kb / 4, SMALLEST_KB);
	if (given_kb > most_kb || (plan->lazy && plan->buffer_size_kb > most_kb))
		notes_add(env->notes, NOTE_WARNING,
			  "%s %u KiB for each CPU is over a quarter of this machine's memory that "
			  "is left; using %s",
			  plan->is_size_given ? "buffer_size_kb:" : "a kernel ring of",
			  plan->buffer_size_kb, units_size(most_kb * KIB).text);
	plan->buffer_size_kb = (uint32_t)MIN(plan->buffer_size_kb, most_kb);
	plan->marker_size_kb = (uint32_t)MIN(marker_size_kb(plan),
					     map_count(&plan->events) ? most_other_kb : most_kb);
	plan->live_size_kb = (uint32_t)MIN(plan->watches_durations ? NEW_INSTANCE_KB : LIFECYCLE_KB,
					   most_other_kb);
}
