#include "procstats/exec_listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/libc.h"
#include "base/thread.h"
#include "procstats/connector.h"
#include "procstats/proc.h"

#define WAKE_AT_BYTES (256 * KIB)
#define MAX_BYTES (16 * MIB)
#define MAX_BATCHES_PER_COLLECTION 256
#define STOP_WAIT_NS (100 * NS_PER_MS)
#define RECENT_PIDS 256

struct exec_listener {
	int lifecycle_fd;
	pthread_t thread;
	bool has_thread, is_real_time;

	/* For the thread. */
	int proc_root, exec_fd, stop_fd;
	unsigned parts;
	int32_t recent[RECENT_PIDS]; /* processes already read, by pid modulo the size */

	pthread_mutex_t lock; /* guards the rest */
	struct waker waker;
	fact_list facts;
	size_t bytes;
	bool has_missed, is_closed;
};

static void post(struct exec_listener *listener, struct fact *fact)
{
	size_t size = sizeof(*fact) + (fact->command ? fact->command->size : 0);

	pthread_mutex_lock(&listener->lock);
	if (listener->is_closed || listener->bytes > MAX_BYTES) {
		listener->has_missed = true;
		fact_release(fact);
	} else {
		if (listener->bytes < WAKE_AT_BYTES && listener->bytes + size >= WAKE_AT_BYTES)
			waker_wake(&listener->waker);
		listener->bytes += size;
		fact_list_add(&listener->facts, fact);
	}
	pthread_mutex_unlock(&listener->lock);
}

/* Returns whether it was already there. */
static bool remember(struct exec_listener *listener, int32_t pid)
{
	int32_t *slot = &listener->recent[pid % RECENT_PIDS];
	bool was_there = *slot == pid;

	*slot = pid;
	return was_there;
}

/* Returns its parent, or 0. */
static int32_t catch_program(struct exec_listener *listener, int32_t pid)
{
	struct fact fact;

	if (!proc_read_new_program(listener->proc_root, pid, listener->parts, &fact))
		return 0;
	remember(listener, pid);
	post(listener, &fact);
	return fact.ppid;
}

/* A parent that is older than the recording may end with its child, before any lookup. */
static void catch_parent(struct exec_listener *listener, int32_t pid)
{
	struct fact fact;

	if (pid > 0 && !remember(listener, pid) &&
	    proc_read_task(listener->proc_root, pid, listener->parts, &fact))
		post(listener, &fact);
}

/* Returns whether more execs are waiting. */
static bool catch_batch(struct exec_listener *listener)
{
	struct fact execs[CONNECTOR_BATCH];
	bool has_overflowed = false;
	size_t count = connector_receive(listener->exec_fd, execs, &has_overflowed);

	for (size_t i = 0; i < count; i++)
		execs[i].ppid = catch_program(listener, execs[i].tgid);
	for (size_t i = 0; i < count; i++)
		catch_parent(listener, execs[i].ppid);
	if (has_overflowed) {
		pthread_mutex_lock(&listener->lock);
		listener->has_missed = true;
		pthread_mutex_unlock(&listener->lock);
	}
	return count == CONNECTOR_BATCH;
}

static void *catch_execs(void *context)
{
	struct exec_listener *listener = context;
	struct pollfd fds[] = { { listener->exec_fd, POLLIN }, { listener->stop_fd, POLLIN } };
	const struct timespec rest = { .tv_nsec = NS_PER_MS };

	while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[1].revents) {
		/* In a storm of execs, a real-time thread that never rested would own its CPU. */
		if (catch_batch(listener))
			nanosleep(&rest, NULL);
	}
	return NULL;
}

static int start(struct exec_listener *listener, int proc_root, struct loop *loop,
		 struct error *err)
{
	listener->lifecycle_fd = connector_open(CONNECTOR_LIFECYCLE, err);
	if (listener->lifecycle_fd < 0)
		return -err->code;
	listener->exec_fd = connector_open(CONNECTOR_EXECS, err);
	if (listener->exec_fd < 0)
		return -err->code;
	listener->proc_root = fcntl(proc_root, F_DUPFD_CLOEXEC, 0);
	listener->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (listener->proc_root < 0 || listener->stop_fd < 0)
		return error_set(err, errno, "watch for new programs");
	if (waker_start(&listener->waker, loop, err) < 0 ||
	    thread_start(&listener->thread, "tracetap-exec", catch_execs, listener, err) < 0)
		return -err->code;
	listener->has_thread = true;
	/* The fair scheduler would let a busy CPU finish its slice, which outlasts the process. */
	listener->is_real_time = thread_make_real_time(listener->thread);
	return 0;
}

struct exec_listener *exec_listener_new(int proc_root, unsigned parts, struct loop *loop,
					void (*piled_up)(void *context), void *context,
					struct error *err)
{
	struct exec_listener *listener = malloc(sizeof(*listener));

	if (!listener) {
		error_no_memory(err);
		return NULL;
	}
	*listener = (struct exec_listener){
		.lifecycle_fd = -1,
		.proc_root = -1,
		.exec_fd = -1,
		.stop_fd = -1,
		.parts = parts,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.waker = { .woken = piled_up, .context = context },
	};
	if (start(listener, proc_root, loop, err) < 0) {
		exec_listener_free(listener);
		return NULL;
	}
	return listener;
}

static bool stop_thread(struct exec_listener *listener)
{
	eventfd_write(listener->stop_fd, 1);
	return thread_join_within(listener->thread, STOP_WAIT_NS);
}

void exec_listener_free(struct exec_listener *listener)
{
	if (!listener)
		return;
	pthread_mutex_lock(&listener->lock);
	listener->is_closed = true;
	waker_cancel(&listener->waker);
	fact_list_clear(&listener->facts);
	pthread_mutex_unlock(&listener->lock);
	connector_close(listener->lifecycle_fd);
	/* A thread that hangs on a stuck process keeps the rest until the program ends. */
	if (listener->has_thread && !stop_thread(listener))
		return;
	connector_close(listener->exec_fd);
	fd_cleanup(&listener->proc_root);
	fd_cleanup(&listener->stop_fd);
	free(listener);
}

void exec_listener_collect(struct exec_listener *listener, fact_list *facts)
{
	bool has_overflowed = false; /* the tracepoints tell the same */
	size_t count = CONNECTOR_BATCH;

	pthread_mutex_lock(&listener->lock);
	fact_list caught = listener->facts;
	listener->facts = (fact_list){ 0 };
	listener->bytes = 0;
	pthread_mutex_unlock(&listener->lock);
	fact_list_take(facts, &caught);
	fact_list_clear(&caught);

	for (int i = 0; i < MAX_BATCHES_PER_COLLECTION && count == CONNECTOR_BATCH; i++) {
		if (!ARRAY_RESERVE(facts, CONNECTOR_BATCH))
			return;
		count = connector_receive(listener->lifecycle_fd, facts->items + facts->count,
					  &has_overflowed);
		facts->count += count;
	}
}

bool exec_listener_has_missed_execs(struct exec_listener *listener)
{
	pthread_mutex_lock(&listener->lock);
	bool has_missed = listener->has_missed;
	pthread_mutex_unlock(&listener->lock);
	return has_missed;
}

bool exec_listener_is_real_time(const struct exec_listener *listener)
{
	return listener->is_real_time;
}
