#include "collector/record/placement.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "base/thread.h"

static const char *take_cpu(const char *text, unsigned long *cpu)
{
	char *end;

	text += strspn(text, " ");
	if (!isdigit((unsigned char)*text))
		return NULL;
	*cpu = strtoul(text, &end, 10);
	return *cpu < PLACEMENT_MOST_CPUS ? end + strspn(end, " \n") : NULL;
}

int placement_parse_cpus(struct placement *placement, const char *text, struct error *err)
{
	memset(placement->cpus, 0, sizeof(placement->cpus));
	placement->has_cpus = true;
	for (const char *at = text;; at++) {
		unsigned long first = 0;

		at = take_cpu(at, &first);
		unsigned long last = first;
		if (at && *at == '-')
			at = take_cpu(at + 1, &last);
		if (!at || last < first || (*at && *at != ','))
			return error_say(err, EINVAL, "'%s' is not a list of CPUs such as 0,2-3",
					 text);
		for (unsigned long cpu = first; cpu <= last; cpu++)
			CPU_SET_S(cpu, sizeof(placement->cpus), placement->cpus);
		if (!*at)
			return 0;
	}
}

int placement_parse_priority(struct placement *placement, const char *text, struct error *err)
{
	static const struct {
		const char *name;
		int policy, least, most, usual;
	} kinds[] = {
		{ "nice", SCHED_OTHER, -20, 19, 0 },  { "other", SCHED_OTHER, -20, 19, 0 },
		{ "batch", SCHED_BATCH, -20, 19, 0 }, { "idle", SCHED_IDLE, 0, 0, 0 },
		{ "fifo", SCHED_FIFO, 1, 99, 1 },     { "rr", SCHED_RR, 1, 99, 1 },
		{ "", SCHED_OTHER, -20, 19, 20 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t size = strlen(kinds[i].name);
		const char *number = text + size;
		char *end = NULL;

		if (strncasecmp(text, kinds[i].name, size) != 0)
			continue;
		number += size && *number == ':';
		long level = text[size] ? strtol(number, &end, 10) : kinds[i].usual;
		if ((end && (*end || end == number)) || level < kinds[i].least ||
		    level > kinds[i].most)
			break;
		placement->has_priority = true;
		placement->policy = kinds[i].policy;
		placement->level = (int)level;
		return 0;
	}
	return error_say(err, EINVAL,
			 "'%s' is none of nice:-20 to nice:19, fifo:1 to fifo:99, rr:1 to rr:99, "
			 "batch and idle",
			 text);
}

int placement_apply_cpus(const struct placement *placement, struct error *err)
{
	if (!placement->has_cpus ||
	    sched_setaffinity(0, sizeof(placement->cpus), placement->cpus) == 0)
		return 0;
	if (errno == EINVAL)
		return error_say(err, EINVAL,
				 "--cpus: none of these CPUs is online and open to this process");
	return error_set(err, errno, "--cpus");
}

int placement_apply_priority(const struct placement *placement, struct error *err)
{
	bool is_real_time = placement->policy == SCHED_FIFO || placement->policy == SCHED_RR;
	struct sched_param parameter = { .sched_priority = is_real_time ? placement->level : 0 };
	int niceness = getpriority(PRIO_PROCESS, 0);
	int policy = SCHED_OTHER;

	if (!placement->has_priority) {
		pthread_getschedparam(pthread_self(), &policy, &parameter);
		/* What nice or chrt gave stands. Else, a drain that waits its turn loses events. */
		if (policy != SCHED_OTHER || niceness > 0)
			thread_keep_priorities();
		else if (niceness == 0)
			setpriority(PRIO_PROCESS, 0, -20);
		return 0;
	}
	thread_keep_priorities();

	int code = pthread_setschedparam(pthread_self(), placement->policy, &parameter);
	if (!code && !is_real_time && setpriority(PRIO_PROCESS, 0, placement->level) < 0)
		code = errno;
	if (code)
		return error_say(err, code, "--priority: %s; it needs CAP_SYS_NICE%s",
				 strerror(code),
				 is_real_time ? ", and a cgroup with real-time runtime" : "");
	return 0;
}
