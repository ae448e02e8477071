#include "sdk/runtime.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "sdk/barrier.h"
#include "sdk/categories.h"
#include "sdk/client.h"
#include "sdk/discovery.h"
#include "sdk/link.h"
#include "sdk/process.h"
#include "sdk/threads.h"

#define WAIT_VARIABLE "TRACETAP_INIT_WAIT_MS"
#define DEFAULT_WAIT_MS 250
#define MAX_WAIT_MS 60000
#define MAX_TRIGGER_NAME 1024

/* Between connections; it doubles while the recorder turns the program away. */
#define MIN_RECONNECT_MS 10
#define MAX_RECONNECT_MS 30000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settling;
static struct timespec settle_by;
static bool started, settled;
static int wake_fd = -1;

static THREAD_LOCAL struct {
	bool inside;
	bool locked_for_fork;
	int saved_errno;
	int cancel_state;
} caller;

static bool enter(void)
{
	if (caller.inside)
		return false;
	caller.inside = true;
	caller.saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
	return true;
}

static void leave(void)
{
	pthread_setcancelstate(caller.cancel_state, NULL);
	errno = caller.saved_errno;
	caller.inside = false;
}

static void before_fork(void)
{
	caller.locked_for_fork = tracetap_runtime_lock();
}

static void after_fork_in_parent(void)
{
	if (caller.locked_for_fork)
		tracetap_runtime_unlock();
}

/* The child starts afresh at its first event, so one that only calls exec pays nothing. */
static void after_fork_in_child(void)
{
	started = settled = false;
	fd_cleanup(&wake_fd);
	tracetap_discovery_after_fork();
	tracetap_client_after_fork();
	tracetap_threads_after_fork();
	after_fork_in_parent();
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

bool tracetap_runtime_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!enter())
		return false;
	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&mutex);
	return true;
}

void tracetap_runtime_unlock(void)
{
	pthread_mutex_unlock(&mutex);
	leave();
}

void tracetap_runtime_unlocked(void (*wait)(void))
{
	pthread_mutex_unlock(&mutex);
	wait();
	pthread_mutex_lock(&mutex);
}

bool tracetap_runtime_is_settled(void)
{
	return settled;
}

/* Not write(), at which a thread can be cancelled. */
void tracetap_runtime_wake(void)
{
	int saved_errno = errno;

	syscall(SYS_write, __atomic_load_n(&wake_fd, __ATOMIC_RELAXED), &(uint64_t){ 1 },
		sizeof(uint64_t));
	errno = saved_errno;
}

void tracetap_runtime_thread_added(void)
{
	if (!recordings_live() || !enter())
		return;
	if (pthread_mutex_trylock(&mutex) == 0) {
		tracetap_client_threads_changed();
		pthread_mutex_unlock(&mutex);
	} else {
		tracetap_runtime_wake();
	}
	leave();
}

static void settle(void)
{
	if (settled)
		return;
	settled = true;
	tracetap_categories_refresh();
	pthread_cond_broadcast(&settling);
}

/* Returns whether `fd` is ready. */
static bool await(int fd, short events, int timeout_ms)
{
	struct pollfd fds[] = { { .fd = fd, .events = events },
				{ .fd = wake_fd, .events = POLLIN } };
	eventfd_t count;

	pthread_mutex_unlock(&mutex);
	poll(fds, ARRAY_SIZE(fds), timeout_ms);
	pthread_mutex_lock(&mutex);
	if ((fds[0].revents | fds[1].revents) & POLLNVAL) {
		/* The program has closed our descriptors, and their numbers are its own again. */
		__atomic_store_n(&wake_fd, -1, __ATOMIC_RELAXED);
		tracetap_link_open(-1);
		tracetap_discovery_disown();
		tracetap_client_close();
		settle();
		pthread_mutex_unlock(&mutex);
		pthread_exit(NULL);
	}
	if (fds[1].revents)
		eventfd_read(wake_fd, &count);
	return fds[0].revents;
}

/* Sleeps for this long, or for ever if it is -1, unless the socket changes. */
static void await_news(int timeout_ms)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + (uint64_t)timeout_ms;

	while (!(await(tracetap_discovery_fd(), POLLIN, timeout_ms) &&
		 tracetap_discovery_has_news())) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;

		if (timeout_ms >= 0 && now >= deadline)
			return;
		if (timeout_ms >= 0)
			timeout_ms = (int)(deadline - now);
	}
}

static int await_recorder(void)
{
	int retry_ms;
	int fd;

	while ((fd = tracetap_discovery_connect(&retry_ms)) < 0) {
		settle();
		await_news(retry_ms);
	}
	return fd;
}

/* Returns whether the recorder accepted the program. */
static bool converse(int fd)
{
	bool readable;

	tracetap_client_open(fd);
	do {
		int timeout_ms = tracetap_client_send();

		if (tracetap_client_is_ready())
			settle();
		readable =
			await(fd, tracetap_link_backlog() ? POLLIN | POLLOUT : POLLIN, timeout_ms);
	} while (!readable || tracetap_client_receive());

	bool accepted = tracetap_client_is_ready();
	tracetap_client_close();
	settle();
	return accepted;
}

static void *run(void *unused)
{
	int pause_ms = MIN_RECONNECT_MS;

	prctl(PR_SET_NAME, "libtracetap");
	for (tracetap_runtime_lock();;) {
		pause_ms = converse(await_recorder()) ? MIN_RECONNECT_MS
						      : MIN(2 * pause_ms, MAX_RECONNECT_MS);
		tracetap_discovery_watch();
		await_news(pause_ms);
	}
	return unused;
}

static bool start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	bool running = pthread_create(&thread, NULL, run, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (running)
		pthread_detach(thread);
	return running;
}

static void prepare_to_wait(void)
{
	const char *text = secure_getenv(WAIT_VARIABLE);
	uint64_t wait_ms = text && *text ? strtoul(text, NULL, 10) : DEFAULT_WAIT_MS;
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + MIN(wait_ms, MAX_WAIT_MS) * NS_PER_MS;
	pthread_condattr_t attributes;

	settle_by.tv_sec = (time_t)(deadline / NS_PER_S);
	settle_by.tv_nsec = (long)(deadline % NS_PER_S);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&settling, &attributes);
	pthread_condattr_destroy(&attributes);
}

static void start(void)
{
	started = true;
	prepare_to_wait();
	tracetap_barrier_init();
	tracetap_process_identify();
	tracetap_discovery_init();
	__atomic_store_n(&wake_fd, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), __ATOMIC_RELAXED);
	if (wake_fd < 0 || !start_thread())
		settle();
}

void tracetap_init(void)
{
	if (!tracetap_runtime_lock())
		return;
	if (!started)
		start();
	while (!settled)
		if (pthread_cond_timedwait(&settling, &mutex, &settle_by) != 0)
			settle();
	tracetap_runtime_unlock();
}

int tracetap_trigger(const char *name)
{
	if (!name || !*name || strlen(name) > MAX_TRIGGER_NAME)
		return -EINVAL;
	tracetap_init();
	if (!tracetap_runtime_lock())
		return -EAGAIN;

	int result = tracetap_client_trigger(name);
	tracetap_runtime_unlock();
	return result;
}
