#include "ftrace/buffer_size.h"

#include <sys/sysinfo.h>

#include "base/units.h"
#include "kernel/tracefs/tracefs.h"

/* One thread keeps up with this many CPUs that do nothing but switch tasks. */
#define MOST_CPUS_AT_PACE 16

static uint64_t memory_kb(void)
{
	struct sysinfo info = { 0 };

	sysinfo(&info);
	return (uint64_t)info.totalram * info.mem_unit / KIB;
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

void buffer_size_choose(struct ftrace_plan *plan, const struct source_env *env)
{
	int cpu_count = MAX(get_nprocs(), 1);
	uint64_t total_kb = memory_kb();
	uint32_t usual_kb = total_kb >= 7 * MIB ? 8192 : 2048;
	uint32_t given_kb = 0;
	bool may_be_larger = false;

	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		given_kb = MAX(given_kb, config->buffer_size_kb);
		may_be_larger |= !config->buffer_size_kb || config->buffer_size_lower_bound;
	}
	if (given_kb <= NEW_INSTANCE_KB && fits_new_instance(plan, cpu_count))
		usual_kb = NEW_INSTANCE_KB;
	plan->buffer_size_kb = may_be_larger ? MAX(given_kb, usual_kb) : given_kb;
	plan->is_size_given = plan->buffer_size_kb == given_kb;

	/* The kernel would take the memory first and start killing processes afterwards. */
	uint64_t most_kb = total_kb / 4 / cpu_count;
	if (plan->buffer_size_kb <= most_kb)
		return;
	if (given_kb > most_kb)
		notes_add(env->notes, NOTE_WARNING,
			  "buffer_size_kb: %u for each CPU is over a quarter of this machine's "
			  "memory; using %s",
			  given_kb, units_size(most_kb * KIB).text);
	plan->buffer_size_kb = (uint32_t)most_kb;
}
