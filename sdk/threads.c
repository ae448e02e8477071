#include "sdk/threads.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "sdk/keys.h"

#define STUCK_AFTER_NS NS_PER_S

THREAD_LOCAL struct sdk_thread *tracetap_thread_self;

/* Outlives the struct sdk_thread, for events from destructors that run after ours. */
static THREAD_LOCAL uint32_t own_serial;

static struct sdk_thread *threads;
static uint32_t last_serial;
static pthread_key_t exit_key;
static bool has_exit_key;
static bool turned_away;

static void detach(void *argument)
{
	struct sdk_thread *thread = argument;

	tracetap_thread_self = NULL;
	__atomic_store_n(&thread->taken, false, __ATOMIC_RELEASE);
}

static void create_exit_key(void)
{
	has_exit_key = pthread_key_create(&exit_key, detach) == 0;
}

struct sdk_thread *tracetap_threads_first(void)
{
	return __atomic_load_n(&threads, __ATOMIC_SEQ_CST);
}

uint32_t tracetap_threads_count(void)
{
	const struct sdk_thread *newest = tracetap_threads_first();

	return newest ? newest->index + 1 : 0;
}

bool tracetap_threads_turned_away(void)
{
	return __atomic_exchange_n(&turned_away, false, __ATOMIC_RELAXED);
}

static struct sdk_thread *take_vacant(void)
{
	for (struct sdk_thread *thread = tracetap_threads_first(); thread; thread = thread->next)
		if (!__atomic_load_n(&thread->taken, __ATOMIC_RELAXED) &&
		    !__atomic_exchange_n(&thread->taken, true, __ATOMIC_ACQUIRE))
			return thread;
	return NULL;
}

/* Not malloc(): that takes a lock, and may itself be traced. Unused writers cost no pages. */
static struct sdk_thread *take_new(void)
{
	if (tracetap_threads_count() >= MAX_THREADS)
		return NULL;

	struct sdk_thread *thread = mmap(NULL, sizeof(*thread), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (thread == MAP_FAILED)
		return NULL;
	thread->taken = true;
	thread->next = tracetap_threads_first();
	do {
		thread->index = thread->next ? thread->next->index + 1 : 0;
		if (thread->index >= MAX_THREADS) {
			munmap(thread, sizeof(*thread));
			return NULL;
		}
	} while (!__atomic_compare_exchange_n(&threads, &thread->next, thread, true,
					      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
	tracetap_runtime_thread_added();
	return thread;
}

/* The serial tells apart threads that reuse a tid. The main thread stays itself across exec. */
static void identify(struct sdk_thread *thread)
{
	if (!own_serial)
		own_serial = __atomic_add_fetch(&last_serial, 1, __ATOMIC_RELAXED);
	thread->tid = (pid_t)syscall(SYS_gettid);
	thread->key =
		key_mix((uint64_t)thread->tid << 32, thread->tid == getpid() ? 0 : own_serial);
	thread->serial = own_serial;
}

struct sdk_thread *tracetap_thread_attach(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static THREAD_LOCAL bool attaching;
	int saved_errno = errno;

	if (attaching)
		return NULL;
	attaching = true;
	pthread_once(&once, create_exit_key);

	struct sdk_thread *thread = take_vacant() ?: take_new();
	if (thread) {
		if (thread->serial != own_serial) {
			thread->name[0] = '\0';
			thread->flags = 0;
		}
		identify(thread);
		if (has_exit_key)
			pthread_setspecific(exit_key, thread);
		tracetap_thread_self = thread;
	} else {
		__atomic_store_n(&turned_away, true, __ATOMIC_RELAXED);
	}
	attaching = false;
	errno = saved_errno;
	return thread;
}

void tracetap_thread_read_name(struct sdk_thread *self)
{
	prctl(PR_GET_NAME, self->kernel_name);
}

static void nap(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 200 * NS_PER_US }, NULL);
}

bool tracetap_thread_await(const struct sdk_thread *thread)
{
	uint32_t passes = __atomic_load_n(&thread->passes, __ATOMIC_SEQ_CST);
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + STUCK_AFTER_NS;

	while (passes & 1 && __atomic_load_n(&thread->passes, __ATOMIC_ACQUIRE) == passes) {
		if (clock_ns(CLOCK_MONOTONIC) > deadline)
			return false;
		tracetap_runtime_unlocked(nap);
	}
	return true;
}

void tracetap_threads_after_fork(void)
{
	for (struct sdk_thread *thread = threads; thread; thread = thread->next) {
		if (thread == tracetap_thread_self) {
			identify(thread);
		} else {
			thread->taken = false;
			thread->passes = 0;
		}
	}
}
