#include "sdk/runtime.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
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
#include "sdk/spawn.h"
#include "sdk/threads.h"

#define WAIT_VARIABLE "TRACETAP_INIT_WAIT_MS"
#define DEFAULT_WAIT_MS 250
#define MAX_WAIT_MS 60000
#define MAX_TRIGGER_NAME 1024

/* Between connections; it doubles while the recorder turns the program away. */
#define MIN_RECONNECT_MS 10
#define MAX_RECONNECT_MS 30000

/* Between looks for a recorder that does not announce itself, such as traced. It doubles. */
#define MIN_LOOK_MS 1000
#define MAX_LOOK_MS 8000
/* After a full backlog, and after a call from no recorder, which anyone can make. */
#define RETRY_MS 50

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settling;
static struct timespec settle_by;
static bool started, settled;
static pthread_t thread;
static bool has_thread, is_stopping;
static int wake_fd = -1; /* from the first connection on */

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
	started = settled = has_thread = is_stopping = false;
	fd_cleanup(&wake_fd);
	tracetap_discovery_close();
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

static void open_wake_fd(void)
{
	if (wake_fd < 0)
		__atomic_store_n(&wake_fd, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
				 __ATOMIC_RELAXED);
}

/* Returns what happened on `fd`. */
static short await(int fd, short events, int timeout_ms)
{
	struct pollfd fds[] = { { .fd = fd, .events = events },
				{ .fd = wake_fd, .events = POLLIN } };
	eventfd_t count;

	if (is_stopping)
		return 0;
	pthread_mutex_unlock(&mutex);
	poll(fds, ARRAY_SIZE(fds), timeout_ms);
	pthread_mutex_lock(&mutex);
	/* The program has closed our descriptors, and their numbers are its own again. */
	if ((fds[0].revents | fds[1].revents) & POLLNVAL) {
		__atomic_store_n(&wake_fd, -1, __ATOMIC_RELAXED);
		return POLLNVAL;
	}
	if (fds[1].revents)
		eventfd_read(wake_fd, &count);
	return fds[0].revents;
}

/* Returns whether a recorder, or what claims to be one, has called. */
static bool await_call(int timeout_ms)
{
	int fd = tracetap_discovery_listen();

	if (fd < 0)
		open_wake_fd();

	bool is_called = await(fd, POLLIN, fd < 0 ? MIN(timeout_ms, MIN_LOOK_MS) : timeout_ms);
	tracetap_discovery_drain();
	return is_called;
}

/* Negative if the thread is to stop. */
static int await_recorder(void)
{
	int look_ms = MIN_LOOK_MS;
	int fd = tracetap_discovery_connect();

	for (bool is_called = false; fd < 0 && !is_stopping;) {
		settle();
		if (is_called)
			await(-1, 0, RETRY_MS);
		/* Listening comes before the last look, so that no recorder slips between them. */
		tracetap_discovery_listen();
		fd = tracetap_discovery_connect();
		if (fd >= 0)
			break;
		is_called = await_call(fd == -EAGAIN ? RETRY_MS : look_ms);
		look_ms = MIN(2 * look_ms, MAX_LOOK_MS);
		fd = tracetap_discovery_connect();
	}
	tracetap_discovery_close();
	return fd;
}

/* Returns whether the recorder accepted the program. */
static bool converse(int fd)
{
	open_wake_fd();
	for (bool is_open = tracetap_client_open(fd) && wake_fd >= 0; is_open && !is_stopping;) {
		int timeout_ms = tracetap_client_send();

		if (tracetap_client_is_ready())
			settle();

		short events =
			await(fd, tracetap_link_backlog() ? POLLIN | POLLOUT : POLLIN, timeout_ms);
		if (events == POLLNVAL)
			tracetap_link_disown();
		is_open = !events || (events != POLLNVAL && tracetap_client_receive());
	}

	bool accepted = tracetap_client_is_ready();
	tracetap_client_close();
	settle();
	return accepted;
}

static void *run(void *unused)
{
	int pause_ms = MIN_RECONNECT_MS;
	int fd;

	prctl(PR_SET_NAME, "libtracetap");
	tracetap_runtime_lock();
	while (!is_stopping && (fd = await_recorder()) >= 0) {
		pause_ms = converse(fd) ? MIN_RECONNECT_MS : MIN(2 * pause_ms, MAX_RECONNECT_MS);
		await_call(pause_ms);
	}
	tracetap_discovery_close();
	tracetap_runtime_unlock();
	return unused;
}

static void join_thread(void)
{
	pthread_join(thread, NULL);
}

bool tracetap_runtime_stop(void)
{
	if (!tracetap_runtime_lock())
		return false;

	bool stops = has_thread && !is_stopping;
	if (stops) {
		is_stopping = true;
		tracetap_runtime_wake();
		tracetap_discovery_interrupt();
		tracetap_runtime_unlocked(join_thread);
		started = settled = has_thread = is_stopping = false;
		tracetap_categories_refresh();
	}
	tracetap_runtime_unlock();
	return stops;
}

/* The events themselves are safe in shared memory, but the count of those dropped is not. */
__attribute__((destructor(101))) static void report_drops_at_exit(void)
{
	if (!tracetap_recordings_have_drops() || !tracetap_runtime_lock())
		return;
	tracetap_client_report_drops();
	tracetap_runtime_unlock();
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
	has_thread = tracetap_spawn(&thread, run);
	/* With no recorder, the caller does not wait for a thread of lower priority to find none.
	 */
	if (!has_thread || tracetap_discovery_is_absent())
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
