#include "base/worker.h"

#include "base/cleanup.h"
#include "base/thread.h"

/* Well behind the loop, which drains the kernel, and still ahead of the load being recorded. */
#define WORKER_NICE (-10)

struct worker {
	const struct worker_type *type;
	void *context;
	struct waker waker;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	void *job; /* only the loop changes this */
	bool is_running, is_closed;
};

static void release(struct worker *worker)
{
	if (worker->job)
		worker->type->discard(worker->job);
	pthread_cond_destroy(&worker->changed);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

static void *work(void *context)
{
	struct worker *worker = context;

	thread_lower_priority(WORKER_NICE);
	pthread_mutex_lock(&worker->lock);
	while (worker->is_running || !worker->is_closed) {
		if (!worker->is_running) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		worker->type->run(worker->job);
		pthread_mutex_lock(&worker->lock);
		if (worker->is_closed)
			break;
		worker->is_running = false;
		waker_wake(&worker->waker);
	}
	bool is_left_behind = worker->is_running;
	pthread_mutex_unlock(&worker->lock);
	if (is_left_behind)
		release(worker);
	return NULL;
}

/* Without the lock, which the thread still holds as it wakes the loop. */
static void hand_back(void *context)
{
	struct worker *worker = context;

	worker->type->done(worker->context, TAKE(worker->job));
}

struct worker *worker_new(const struct worker_type *type, struct loop *loop, void *context,
			  struct error *err)
{
	struct worker *worker = malloc(sizeof(*worker));

	if (!worker) {
		error_no_memory(err);
		return NULL;
	}
	*worker = (struct worker){
		.type = type,
		.context = context,
		.waker = { .woken = hand_back, .context = worker },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	if (waker_start(&worker->waker, loop, err) < 0 ||
	    thread_start(&worker->thread, type->name, work, worker, err) < 0) {
		waker_cancel(&worker->waker);
		release(worker);
		return NULL;
	}
	return worker;
}

void worker_free(struct worker *worker)
{
	worker_free_within(worker, 0);
}

void worker_free_within(struct worker *worker, uint64_t wait_ns)
{
	if (!worker)
		return;
	pthread_t thread = worker->thread;

	pthread_mutex_lock(&worker->lock);
	bool is_running = worker->is_running;
	worker->is_closed = true;
	waker_cancel(&worker->waker);
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (is_running) {
		thread_join_within(thread, wait_ns);
		return;
	}
	pthread_join(thread, NULL);
	release(worker);
}

void worker_submit(struct worker *worker, void *job)
{
	pthread_mutex_lock(&worker->lock);
	worker->job = job;
	worker->is_running = true;
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->changed);
}
