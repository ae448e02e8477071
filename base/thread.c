#include "base/thread.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"

/* The default of 8 MiB counts against small devices' address space and overcommit limits. */
#define STACK_SIZE (512 * KIB)

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
		 struct error *err)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigset_t previous;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int code = pthread_create(thread, &attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	if (code)
		return error_set(err, code, "start thread %s", name);
	pthread_setname_np(*thread, name);
	return 0;
}

bool thread_join_within(pthread_t thread, uint64_t wait_ns)
{
	uint64_t due_ns = clock_ns(CLOCK_REALTIME) + wait_ns;
	struct timespec due = { (time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S) };

	if (pthread_timedjoin_np(thread, NULL, &due) == 0)
		return true;
	pthread_detach(thread);
	return false;
}

static bool keeps_priorities; /* set before any thread starts */

void thread_keep_priorities(void)
{
	keeps_priorities = true;
}

void thread_lower_priority(int niceness)
{
	/* On Linux these apply to the calling thread alone. */
	if (!keeps_priorities)
		setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), niceness));
}

bool thread_make_real_time(pthread_t thread)
{
	struct sched_param parameter = { .sched_priority = 1 };
	int policy = SCHED_OTHER;

	if (!keeps_priorities)
		return pthread_setschedparam(thread, SCHED_FIFO, &parameter) == 0;
	pthread_getschedparam(thread, &policy, &parameter);
	return policy == SCHED_FIFO || policy == SCHED_RR;
}
