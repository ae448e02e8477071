#include "perf/sampling/thread.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "perf/sampling/event_set.h"
#include "perf/sampling/interpreter.h"
#include "perf/sampling/record_clock.h"

/* Behind the loop, which drains ftrace, and ahead of the threads that only work on files. */
#define SAMPLING_NICE (-15)
#define SAMPLES_IN_A_BATCH 1024
#define HOUSEKEEPING_NS NS_PER_S
#define LONG_BLOCK_NS NS_PER_S
/* A process's start is a burst of records, which need not each wake this thread. */
#define TASK_PAUSE_NS NS_PER_MS
#define LEAST_CLOCK_JUMP_NS NS_PER_MS
#define JOIN_WAIT_NS (2 * NS_PER_S)

struct flush_request {
	uint64_t ticket;
	enum sampling_flush kind;
	bool is_cancelled;
};

struct sampling_thread {
	pthread_t thread;
	bool is_started;
	int bell_fd;
	atomic_size_t queued;

	pthread_mutex_t lock; /* for the next four */
	const struct waker *has_batches;
	struct flush_request request;
	struct sample_batch *ready, **ready_end;

	/* The rest is the thread's, once it runs. */
	struct event_set events;
	struct record_interpreter interpreter;
	uint64_t started_ns, hand_over_ns, housekeeping_ns, poll_ns[MOST_SAMPLERS];
};

/* It changes only when the machine has been suspended. */
static void measure_boot_offset(struct record_interpreter *interpreter, bool is_first)
{
	uint64_t offset = 0;
	uint64_t slack = UINT64_MAX;

	/* The quickest of three, since a preemption between the clocks would pass for an offset. */
	for (int attempt = 0; attempt < (is_first ? 3 : 1); attempt++) {
		uint64_t before = record_clock_ns();
		uint64_t boot = clock_boot_ns();
		uint64_t took = record_clock_ns() - before;

		if (took < slack) {
			slack = took;
			offset = boot - before;
		}
	}
	if (is_first || (int64_t)(offset - interpreter->boot_offset_ns) >
				(int64_t)(slack + LEAST_CLOCK_JUMP_NS))
		interpreter->boot_offset_ns = offset - slack / 2;
}

static void update_room(struct sampling_thread *self)
{
	size_t most = self->events.settings->most_queued;
	size_t queued = self->queued;

	self->interpreter.room = most - MIN(queued, most);
}

/* Without memory for this, the batch goes on growing, and a flush times out. */
static void hand_over(struct sampling_thread *self, uint64_t flush_ticket)
{
	static const struct sampling_losses no_losses;
	struct sample_batch *current = &self->interpreter.batch;

	if (!flush_ticket && !current->samples.count && !current->unnamed.count &&
	    !current->sleepers.count && !current->changes.count &&
	    memcmp(&current->losses, &no_losses, sizeof(no_losses)) == 0)
		return;

	struct sample_batch *batch = malloc(sizeof(*batch));
	if (!batch)
		return;
	*batch = *current;
	*current = (struct sample_batch){ 0 };
	batch->flush_ticket = flush_ticket;
	self->queued += batch->samples.count;
	update_room(self);
	pthread_mutex_lock(&self->lock);
	*self->ready_end = batch;
	self->ready_end = &batch->next;
	if (self->has_batches)
		waker_wake(self->has_batches);
	pthread_mutex_unlock(&self->lock);
}

/* Returns when the next poll is due. */
static uint64_t poll_counters(struct sampling_thread *self, uint64_t now_ns)
{
	const struct perf_settings *settings = self->events.settings;
	uint64_t next_ns = UINT64_MAX;

	for (size_t i = 0; i < settings->samplers.count; i++) {
		uint64_t period_ns = settings->samplers.items[i].poll_period_ms * NS_PER_MS;

		if (!period_ns)
			continue;
		for (int cpu = 0; now_ns >= self->poll_ns[i] && cpu < settings->cpu_count; cpu++)
			if (self->events.cpus[cpu].fds.count)
				record_interpreter_poll(&self->interpreter, i, cpu,
							self->events.cpus[cpu].group_fds[i]);
		self->poll_ns[i] = now_ns - now_ns % period_ns + period_ns;
		next_ns = MIN(next_ns, self->poll_ns[i]);
	}
	return next_ns;
}

static void keep_house(struct sampling_thread *self, uint64_t now_ns)
{
	self->housekeeping_ns = now_ns + HOUSEKEEPING_NS;
	sleepers_sweep(&self->interpreter.sleepers, now_ns);

	unsigned started = event_set_follow_hotplug(&self->events);
	self->interpreter.batch.losses.cpu_changes += started;
	if (started)
		address_spaces_distrust(&self->interpreter.spaces, now_ns);
}

static void do_round(struct sampling_thread *self, struct flush_request request, uint64_t now_ns)
{
	struct record_interpreter *interpreter = &self->interpreter;
	uint64_t period_ns = self->events.settings->read_period_ms * NS_PER_MS;
	bool is_due = request.ticket || now_ns >= self->hand_over_ns;

	measure_boot_offset(interpreter, false);
	update_room(self);

	unsigned untold =
		event_set_drain(&self->events, now_ns, record_interpreter_take, interpreter);
	if (self->events.settings->reports_task_changes)
		interpreter->batch.complete_until_ns = now_ns + interpreter->boot_offset_ns;
	sleepers_deepen(&interpreter->sleepers, &interpreter->walker, now_ns);
	if (request.ticket && request.kind == SAMPLING_FLUSH_LAST)
		interpreter->batch.losses.untold += untold;
	if (request.ticket)
		sleepers_report(&interpreter->sleepers, now_ns,
				request.kind == SAMPLING_FLUSH_ROUTINE ? LONG_BLOCK_NS : 0);
	if (is_due) {
		self->hand_over_ns = now_ns - now_ns % period_ns + period_ns;
		address_spaces_sweep(&interpreter->spaces, now_ns);
	}
	if (now_ns >= self->housekeeping_ns && request.kind != SAMPLING_FLUSH_LAST)
		keep_house(self, now_ns);
	if (is_due || interpreter->batch.samples.count >= SAMPLES_IN_A_BATCH)
		hand_over(self, request.ticket);
}

/* Returns whether a ring of tasks woke it. */
static bool wait_until(struct sampling_thread *self, uint64_t due_ns, bool ignores_tasks)
{
	struct event_set *events = &self->events;
	size_t first_of_tasks = events->poll_count - events->task_poll_count;
	uint64_t now_ns = record_clock_ns();
	uint64_t wait_ns =
		MIN(due_ns - MIN(due_ns, now_ns), ignores_tasks ? TASK_PAUSE_NS : UINT64_MAX);
	struct timespec wait = { (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S) };
	eventfd_t rings;

	events->polls[0] = (struct pollfd){ self->bell_fd, POLLIN };
	if (ppoll(events->polls, ignores_tasks ? first_of_tasks : events->poll_count, &wait,
		  NULL) <= 0)
		return false;
	if (events->polls[0].revents)
		eventfd_read(self->bell_fd, &rings);
	for (size_t i = first_of_tasks; !ignores_tasks && i < events->poll_count; i++)
		if (events->polls[i].revents)
			return true;
	return false;
}

static struct flush_request take_request(struct sampling_thread *self)
{
	pthread_mutex_lock(&self->lock);
	struct flush_request request = self->request;
	self->request = (struct flush_request){ 0 };
	pthread_mutex_unlock(&self->lock);
	return request;
}

static void *run(void *context)
{
	struct sampling_thread *self = context;
	bool is_after_task = false;

	thread_lower_priority(SAMPLING_NICE);
	MAP_FOR_EACH(int32_t, pid, &self->events.threads)
		record_interpreter_visit_sleeper(&self->interpreter, *pid,
						 (int32_t)load32(map_key(pid).data),
						 self->started_ns);
	for (;;) {
		struct flush_request request = take_request(self);
		bool is_last = request.kind == SAMPLING_FLUSH_LAST;

		if (request.is_cancelled)
			break;

		/* Once they are off, a thread can wake unseen. */
		uint64_t now_ns = record_clock_ns();
		if (is_last)
			event_set_switch(&self->events, false);
		do_round(self, request, now_ns);
		if (is_last)
			break;

		uint64_t poll_ns = poll_counters(self, now_ns);
		is_after_task = wait_until(self, MIN(self->hand_over_ns, poll_ns), is_after_task);
	}
	/* The kernel takes tens of milliseconds to let go of a tracepoint. */
	event_set_close(&self->events);
	return NULL;
}

struct sampling_thread *sampling_thread_new(const struct perf_settings *settings,
					    const struct waker *has_batches, struct error *err)
{
	struct sampling_thread *self = calloc(1, sizeof(*self));

	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	pthread_mutex_init(&self->lock, NULL);
	self->has_batches = has_batches;
	self->ready_end = &self->ready;
	self->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (self->bell_fd < 0)
		error_set(err, errno, "create an eventfd");
	else if (!record_interpreter_init(&self->interpreter, settings))
		error_no_memory(err);
	else if (event_set_open(&self->events, settings, err) == 0)
		return self;
	sampling_thread_free(self);
	return NULL;
}

int sampling_thread_start(struct sampling_thread *self, struct error *err)
{
	measure_boot_offset(&self->interpreter, true);
	event_set_switch(&self->events, true);
	self->started_ns = record_clock_ns();
	self->housekeeping_ns = self->started_ns + HOUSEKEEPING_NS;
	self->is_started = thread_start(&self->thread, "tracetap-stacks", run, self, err) == 0;
	return self->is_started ? 0 : -err->code;
}

static void send_request(struct sampling_thread *self, struct flush_request request)
{
	pthread_mutex_lock(&self->lock);
	self->request = request;
	if (request.is_cancelled)
		self->has_batches = NULL;
	pthread_mutex_unlock(&self->lock);
	eventfd_write(self->bell_fd, 1);
}

bool sampling_thread_free(struct sampling_thread *self)
{
	if (!self)
		return true;
	send_request(self, (struct flush_request){ .is_cancelled = true });
	if (self->is_started && !thread_join_within(self->thread, JOIN_WAIT_NS))
		return false;
	event_set_close(&self->events);
	sample_batches_free(self->ready);
	record_interpreter_release(&self->interpreter);
	fd_cleanup(&self->bell_fd);
	pthread_mutex_destroy(&self->lock);
	free(self);
	return true;
}

void sampling_thread_flush(struct sampling_thread *self, enum sampling_flush kind, uint64_t ticket)
{
	send_request(self, (struct flush_request){ ticket, kind });
}

struct sample_batch *sampling_thread_take(struct sampling_thread *self)
{
	pthread_mutex_lock(&self->lock);
	struct sample_batch *batches = TAKE(self->ready);
	self->ready_end = &self->ready;
	pthread_mutex_unlock(&self->lock);
	return batches;
}

void sampling_thread_acknowledge(struct sampling_thread *self, size_t sample_count)
{
	self->queued -= sample_count;
}
