#include "cgroups/source.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pid_namespace.h"
#include "base/worker.h"
#include "cgroups/membership.h"
#include "cgroups/throttling.h"
#include "trace/timestamp.h"

#define POLL_PERIOD_MS 100
/* With many cgroups a poll takes long, so polls are at least this many times as far apart. */
#define POLL_REST_RATIO 100
/* The events that show a move to another cgroup may have left a ring by then. */
#define REREAD_NS (10 * NS_PER_S)
#define MOST_THREADS 100000
#define MOST_TEXT 8192

struct cgroup_thread {
	uint64_t seen_ns, asked_ns;
	uint64_t read_ns; /* when `member` was first true */
	struct file_set described_in;
	struct builder member; /* a Cgroups.members field, or empty */
};

struct cgroup_lookup {
	int32_t tid;
	struct builder member;
};

/* One at a time goes to the worker, and owns the poll's state meanwhile. */
struct cgroup_job {
	ARRAY(struct cgroup_lookup) lookups;
	struct throttling_poll poll;
	bool wants_poll;
	struct builder throttling;
	uint64_t started_ns, polled_ns, poll_cost_ns;
	uint64_t ticket; /* of the step that it ends, or 0 */
};

struct cgroups_source {
	struct source source;
	struct sequence sequence, names;
	struct worker *worker;
	struct cgroup_job *idle_job; /* NULL while the worker has it */
	struct timer timer;
	struct map threads; /* of struct cgroup_thread, the longest unseen first */
	ARRAY(int32_t) wanted;
	uint64_t next_poll_ns, last_cost_ns, waiting_ticket;
	bool wants_poll, sees_threads, has_poll;
};

static struct cgroups_source *self_of(struct source *source)
{
	return CONTAINER_OF(source, struct cgroups_source, source);
}

static void look_up(struct cgroup_lookup *lookup)
{
	char path[32];
	char text[MOST_TEXT];

	snprintf(path, sizeof(path), "/proc/%d/cgroup", lookup->tid);
	if (file_read_into(AT_FDCWD, path, text, sizeof(text)) <= 0)
		return;

	struct membership found = membership_parse(text);
	size_t body = builder_open(&lookup->member, FIELD_Cgroups_members);
	builder_add_number(&lookup->member, FIELD_Cgroups_Member_tid, (uint64_t)lookup->tid);
	builder_add_bytes(&lookup->member, FIELD_Cgroups_Member_path, found.path);
	builder_add_number(&lookup->member, FIELD_Cgroups_Member_hierarchy,
			   (uint64_t)found.path_hierarchy);
	if (found.cpu_hierarchy != found.path_hierarchy) {
		builder_add_bytes(&lookup->member, FIELD_Cgroups_Member_cpu_path, found.cpu_path);
		builder_add_number(&lookup->member, FIELD_Cgroups_Member_cpu_hierarchy,
				   (uint64_t)found.cpu_hierarchy);
	}
	builder_close(&lookup->member, body);
}

static void run_job(void *argument)
{
	struct cgroup_job *job = argument;

	job->started_ns = clock_boot_ns();
	for (size_t i = 0; i < job->lookups.count; i++)
		look_up(&job->lookups.items[i]);
	if (!job->wants_poll)
		return;

	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	throttling_poll_run(&job->poll, &job->throttling);
	job->poll_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	job->polled_ns = clock_boot_ns();
}

static void empty_job(struct cgroup_job *job)
{
	for (size_t i = 0; i < job->lookups.count; i++)
		builder_release(&job->lookups.items[i].member);
	job->lookups.count = 0;
	builder_release(&job->throttling);
}

static void free_job(void *argument)
{
	struct cgroup_job *job = argument;

	empty_job(job);
	free(job->lookups.items);
	throttling_poll_clear(&job->poll);
	free(job);
}

static void write_packet(struct cgroups_source *self, struct sequence *sequence, uint64_t time_ns,
			 const struct builder *fields)
{
	struct span bytes = builder_span(fields);
	uint8_t *out = bytes.size && !fields->is_broken
			       ? sequence_reserve(sequence, bytes.size + 2 * TIMESTAMP_ROOM)
			       : NULL;

	if (!out)
		return;
	out = timestamp_put(out, self->source.env->trace_config, time_ns);
	sequence_commit(sequence,
			wire_put_bytes(out, FIELD_TracePacket_cgroups, bytes.data, bytes.size), 0);
}

static bool is_same(const struct builder *a, const struct builder *b)
{
	return a->bytes.count == b->bytes.count &&
	       memcmp(a->bytes.items, b->bytes.items, a->bytes.count) == 0;
}

static void learn(struct cgroups_source *self, struct cgroup_lookup *lookup, uint64_t time_ns)
{
	struct cgroup_thread *thread = map_find(&self->threads, &lookup->tid, sizeof(lookup->tid));

	if (!thread || !lookup->member.bytes.count || is_same(&thread->member, &lookup->member))
		return;
	builder_release(&thread->member);
	thread->member = lookup->member;
	thread->read_ns = time_ns;
	lookup->member = (struct builder){ 0 };
	thread->described_in = (struct file_set){ 0 };
	write_packet(self, &self->names, time_ns, &thread->member);
}

static void submit(struct cgroups_source *self)
{
	struct cgroup_job *job = self->idle_job;

	if (!job || !self->worker ||
	    !(self->wanted.count || self->wants_poll || self->waiting_ticket))
		return;
	for (size_t i = 0; i < self->wanted.count; i++)
		if (!ARRAY_PUSH(&job->lookups, (struct cgroup_lookup){ self->wanted.items[i] }))
			break;
	job->wants_poll = self->wants_poll;
	job->ticket = self->waiting_ticket;
	self->wanted.count = self->waiting_ticket = 0;
	self->wants_poll = false;
	worker_submit(self->worker, TAKE(self->idle_job));
}

static void take_back(void *context, void *argument)
{
	struct cgroups_source *self = context;
	struct cgroup_job *job = self->idle_job = argument;

	for (size_t i = 0; i < job->lookups.count; i++)
		learn(self, &job->lookups.items[i], job->started_ns);
	if (job->wants_poll) {
		write_packet(self, &self->sequence, job->polled_ns, &job->throttling);
		/* One slow poll may be the machine's doing, and not the hierarchy's size. */
		self->next_poll_ns = job->polled_ns +
				     MIN(job->poll_cost_ns, self->last_cost_ns) * POLL_REST_RATIO;
		self->last_cost_ns = job->poll_cost_ns;
	}
	empty_job(job);
	if (job->ticket)
		source_finished(&self->source, job->ticket);
	submit(self);
}

static void release_thread(void *value)
{
	builder_release(&((struct cgroup_thread *)value)->member);
}

static void forget_threads(struct cgroups_source *self)
{
	uint64_t horizon = writer_horizon(self->source.env->writer);

	for (struct cgroup_thread *oldest;
	     (oldest = map_first(&self->threads)) &&
	     (oldest->seen_ns < horizon || map_count(&self->threads) > MOST_THREADS);) {
		release_thread(oldest);
		map_remove(&self->threads, oldest);
	}
}

static void see_thread(struct cgroups_source *self, int32_t tid, uint64_t now, bool is_new)
{
	struct cgroup_thread *thread = map_put(&self->threads, &tid, sizeof(tid), NULL);

	if (!thread)
		return;
	map_touch(&self->threads, thread);
	thread->seen_ns = now;
	if (is_new)
		builder_release(&thread->member);
	if ((is_new || !thread->asked_ns || now - thread->asked_ns > REREAD_NS) &&
	    self->wanted.count < MOST_THREADS && ARRAY_PUSH(&self->wanted, tid))
		thread->asked_ns = now;
}

/* A process that is gone before it is read has its parent's cgroup, which readers know. */
static void on_seen(struct source *source, const struct seen *seen)
{
	struct cgroups_source *self = self_of(source);
	uint64_t now = clock_boot_ns();

	if (!self->sees_threads)
		return;
	for (size_t i = 0; i < seen->change_count; i++)
		if (seen->changes[i].kind == TASK_NEW_PROCESS ||
		    seen->changes[i].kind == TASK_NEW_THREAD)
			see_thread(self, seen->changes[i].tid, now, true);
	for (size_t i = 0; i < seen->tid_count; i++)
		see_thread(self, seen->tids[i], now, false);
	forget_threads(self);
	submit(self);
}

static void poll_if_rested(void *context)
{
	struct cgroups_source *self = context;

	self->wants_poll |= clock_boot_ns() >= self->next_poll_ns;
	submit(self);
}

static enum source_progress catch_up(struct cgroups_source *self, struct source_step step)
{
	self->wants_poll |= self->has_poll;
	self->waiting_ticket = step.ticket;
	submit(self);
	return SOURCE_PENDING;
}

static int start(struct source *source, struct source_step step, struct error *err)
{
	static const struct worker_type type = { "tracetap-cgroup", run_job, take_back, free_job };
	struct cgroups_source *self = self_of(source);

	self->worker = worker_new(&type, source->env->loop, self, err);
	if (!self->worker)
		return -err->code;
	if (self->has_poll)
		timer_every(&self->timer, source->env->loop, POLL_PERIOD_MS);
	/* From this, readers know the CPU controller's hierarchy before any thread moves in it. */
	if (self->sees_threads)
		see_thread(self, getpid(), clock_boot_ns(), true);
	return catch_up(self, step);
}

static enum source_progress flush(struct source *source, struct flush_flags flags,
				  struct source_step step)
{
	struct cgroups_source *self = self_of(source);

	if (!self->worker || flags.reason == FLUSH_PERIODIC)
		return SOURCE_DONE;
	return catch_up(self, step);
}

static void describe(struct source *source, const struct extent *extent)
{
	struct cgroups_source *self = self_of(source);

	if (extent->has_names)
		return;
	MAP_FOR_EACH(struct cgroup_thread, thread, &self->threads) {
		if (thread->seen_ns < extent->from_ns ||
		    !extent_takes_name(extent, &thread->described_in))
			continue;
		write_packet(self, &self->names, thread->read_ns, &thread->member);
	}
}

static enum source_progress stop(struct source *source, struct source_step step)
{
	struct cgroups_source *self = self_of(source);

	(void)step;
	timer_cancel(&self->timer);
	worker_free(TAKE(self->worker));
	self->sees_threads = false;
	return SOURCE_DONE;
}

static void destroy(struct source *source)
{
	struct cgroups_source *self = self_of(source);

	stop(source, (struct source_step){ 0 });
	if (self->idle_job)
		free_job(self->idle_job);
	map_clear(&self->threads, release_thread);
	free(self->wanted.items);
	free(self);
}

static struct source *create(const struct source_env *env, struct error *err)
{
	struct cgroups_source *self = calloc(1, sizeof(*self));
	struct cgroup_job *job = calloc(1, sizeof(*job));

	if (!self || !job) {
		free(self);
		free(job);
		error_no_memory(err);
		return NULL;
	}
	*self = (struct cgroups_source){
		.source = { env },
		.idle_job = job,
		.timer = { poll_if_rested, self },
		.threads = MAP_OF(struct cgroup_thread),
		.sees_threads = pid_namespace_is_initial(),
		.has_poll = throttling_poll_init(&job->poll, "/proc/self/mounts"),
	};
	sequence_init_names(&self->names, env->writer);
	sequence_init(&self->sequence, env->writer, env->entries[0].buffer);
	if (!self->sees_threads)
		notes_add(env->notes, NOTE_REMARK,
			  "the cgroups of threads are not recorded: kernel events have the host's "
			  "pids, and this is a container's pid namespace");
	return &self->source;
}

static void explain(struct source *source, FILE *out)
{
	const struct cgroups_source *self = self_of(source);

	if (self->sees_threads)
		fputs("  the cgroup of each thread that kernel events mention\n", out);
	if (self->has_poll)
		fputs("  the time for which CPU quotas throttle each cgroup\n", out);
}

const struct source_type cgroups_source_type = {
	.name = "tracetap.cgroups",
	.create = create,
	.explain = explain,
	.start = start,
	.on_seen = on_seen,
	.flush = flush,
	.describe = describe,
	.stop = stop,
	.destroy = destroy,
};
