#include "procstats/catcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "procstats/connector.h"
#include "procstats/proc.h"

#define WAKE_AT_BYTES (256 * KIB)
#define MAX_BYTES (16 * MIB)
#define MAX_BATCHES_PER_COLLECTION 256
#define STOP_WAIT_NS (100 * NS_PER_MS)
#define RECENT_PIDS 256

struct catcher {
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

static void post(struct catcher *catcher, struct fact *fact)
{
	size_t size = sizeof(*fact) + (fact->command ? fact->command->size : 0);

	pthread_mutex_lock(&catcher->lock);
	if (catcher->is_closed || catcher->bytes > MAX_BYTES) {
		catcher->has_missed = true;
		fact_release(fact);
	} else {
		if (catcher->bytes < WAKE_AT_BYTES && catcher->bytes + size >= WAKE_AT_BYTES)
			waker_wake(&catcher->waker);
		catcher->bytes += size;
		fact_list_add(&catcher->facts, fact);
	}
	pthread_mutex_unlock(&catcher->lock);
}

/* Returns whether it was already there. */
static bool remember(struct catcher *catcher, int32_t pid)
{
	int32_t *slot = &catcher->recent[pid % RECENT_PIDS];
	bool was_there = *slot == pid;

	*slot = pid;
	return was_there;
}

/* Returns its parent, or 0. */
static int32_t catch_program(struct catcher *catcher, int32_t pid)
{
	struct fact fact;

	if (!proc_read_new_program(catcher->proc_root, pid, catcher->parts, &fact))
		return 0;
	remember(catcher, pid);
	post(catcher, &fact);
	return fact.ppid;
}

/* A parent that is older than the recording may end with its child, before any lookup. */
static void catch_parent(struct catcher *catcher, int32_t pid)
{
	struct fact fact;

	if (pid > 0 && !remember(catcher, pid) &&
	    proc_read_task(catcher->proc_root, pid, catcher->parts, &fact))
		post(catcher, &fact);
}

/* Returns whether more execs are waiting. */
static bool catch_batch(struct catcher *catcher)
{
	struct fact execs[CONNECTOR_BATCH];
	bool has_overflowed = false;
	size_t count = connector_receive(catcher->exec_fd, execs, &has_overflowed);

	for (size_t i = 0; i < count; i++)
		execs[i].ppid = catch_program(catcher, execs[i].tgid);
	for (size_t i = 0; i < count; i++)
		catch_parent(catcher, execs[i].ppid);
	if (has_overflowed) {
		pthread_mutex_lock(&catcher->lock);
		catcher->has_missed = true;
		pthread_mutex_unlock(&catcher->lock);
	}
	return count == CONNECTOR_BATCH;
}

static void *catch_execs(void *context)
{
	struct catcher *catcher = context;
	struct pollfd fds[] = { { catcher->exec_fd, POLLIN }, { catcher->stop_fd, POLLIN } };
	const struct timespec rest = { .tv_nsec = NS_PER_MS };

	while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[1].revents) {
		/* In a storm of execs, a real-time thread that never rested would own its CPU. */
		if (catch_batch(catcher))
			nanosleep(&rest, NULL);
	}
	return NULL;
}

static int start(struct catcher *catcher, int proc_root, struct loop *loop, struct error *err)
{
	const struct sched_param lowest = { .sched_priority = 1 };

	catcher->lifecycle_fd = connector_open(CONNECTOR_LIFECYCLE, err);
	if (catcher->lifecycle_fd < 0)
		return -err->code;
	catcher->exec_fd = connector_open(CONNECTOR_EXECS, err);
	if (catcher->exec_fd < 0)
		return -err->code;
	catcher->proc_root = fcntl(proc_root, F_DUPFD_CLOEXEC, 0);
	catcher->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (catcher->proc_root < 0 || catcher->stop_fd < 0)
		return error_set(err, errno, "watch for new programs");
	if (waker_start(&catcher->waker, loop, err) < 0 ||
	    thread_start(&catcher->thread, "tracetap-exec", catch_execs, catcher, err) < 0)
		return -err->code;
	catcher->has_thread = true;
	/* The fair scheduler would let a busy CPU finish its slice, which outlasts the process. */
	catcher->is_real_time = !pthread_setschedparam(catcher->thread, SCHED_FIFO, &lowest);
	return 0;
}

struct catcher *catcher_new(int proc_root, unsigned parts, struct loop *loop,
			    void (*piled_up)(void *context), void *context, struct error *err)
{
	struct catcher *catcher = malloc(sizeof(*catcher));

	if (!catcher) {
		error_no_memory(err);
		return NULL;
	}
	*catcher = (struct catcher){
		.lifecycle_fd = -1,
		.proc_root = -1,
		.exec_fd = -1,
		.stop_fd = -1,
		.parts = parts,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.waker = { .woken = piled_up, .context = context },
	};
	if (start(catcher, proc_root, loop, err) < 0) {
		catcher_free(catcher);
		return NULL;
	}
	return catcher;
}

static bool stop_thread(struct catcher *catcher)
{
	eventfd_write(catcher->stop_fd, 1);
	return thread_join_within(catcher->thread, STOP_WAIT_NS);
}

void catcher_free(struct catcher *catcher)
{
	if (!catcher)
		return;
	pthread_mutex_lock(&catcher->lock);
	catcher->is_closed = true;
	waker_cancel(&catcher->waker);
	fact_list_clear(&catcher->facts);
	pthread_mutex_unlock(&catcher->lock);
	connector_close(catcher->lifecycle_fd);
	/* A thread that hangs on a stuck process keeps the rest until the program ends. */
	if (catcher->has_thread && !stop_thread(catcher))
		return;
	connector_close(catcher->exec_fd);
	fd_cleanup(&catcher->proc_root);
	fd_cleanup(&catcher->stop_fd);
	free(catcher);
}

void catcher_collect(struct catcher *catcher, fact_list *facts)
{
	bool has_overflowed = false; /* the tracepoints tell the same */
	size_t count = CONNECTOR_BATCH;

	pthread_mutex_lock(&catcher->lock);
	fact_list caught = catcher->facts;
	catcher->facts = (fact_list){ 0 };
	catcher->bytes = 0;
	pthread_mutex_unlock(&catcher->lock);
	fact_list_take(facts, &caught);
	fact_list_clear(&caught);

	for (int i = 0; i < MAX_BATCHES_PER_COLLECTION && count == CONNECTOR_BATCH; i++) {
		if (!ARRAY_RESERVE(facts, CONNECTOR_BATCH))
			return;
		count = connector_receive(catcher->lifecycle_fd, facts->items + facts->count,
					  &has_overflowed);
		facts->count += count;
	}
}

bool catcher_has_missed_execs(struct catcher *catcher)
{
	pthread_mutex_lock(&catcher->lock);
	bool has_missed = catcher->has_missed;
	pthread_mutex_unlock(&catcher->lock);
	return has_missed;
}

bool catcher_is_real_time(const struct catcher *catcher)
{
	return catcher->is_real_time;
}
