#include "ftrace/cpumask.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "ftrace/plan.h"

int cpumask_set(struct held_instance *instance, const uint32_t *words, size_t count,
		struct error *err)
{
	char mask[MOST_CPUS / 32 * 9 + 1] = "";
	size_t used = 0;

	for (size_t word = count; word-- > 0;)
		if (used || words[word])
			used += snprintf(mask + used, sizeof(mask) - used, used ? ",%08x" : "%x",
					 words[word]);
	if (instance_require(instance, "tracing_cpumask", mask, err) == 0)
		return 0;
	if (err->code == EOVERFLOW || err->code == EINVAL)
		error_say(err, EINVAL, "tracing_cpumask: %.100s has CPUs that this machine lacks",
			  mask);
	return -err->code;
}

static bool is_possible(struct tracefs_instance *dir, unsigned cpu)
{
	return cpu < MOST_CPUS && tracefs_has(dir, tracefs_path("per_cpu/cpu%u", cpu).text);
}

int cpumask_set_all(struct held_instance *instance, struct error *err)
{
	uint32_t words[MOST_CPUS / 32] = { 0 };

	if (cpumask_has_all(instance->dir))
		return 0;
	for (unsigned cpu = 0; is_possible(instance->dir, cpu); cpu++)
		words[cpu / 32] |= UINT32_C(1) << cpu % 32;
	return cpumask_set(instance, words, ARRAY_SIZE(words), err);
}

/* CPUs are numbered from 0, so a mask of N of them has all if there is no CPU N. */
bool cpumask_has_all(struct tracefs_instance *dir)
{
	AUTO_FREE char *mask = NULL;
	unsigned count = 0;

	if (tracefs_read(dir, "tracing_cpumask", &mask) < 0)
		return true;
	for (const char *at = mask; *at; at++)
		if (isxdigit((unsigned char)*at))
			count += __builtin_popcount(isdigit((unsigned char)*at) ? *at - '0'
										: *at - 'a' + 10);
	return !is_possible(dir, count);
}
