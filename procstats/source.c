#include "procstats/source.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/pid_namespace.h"
#include "base/units.h"
#include "base/worker.h"
#include "procstats/exec_listener.h"
#include "procstats/namer.h"
#include "procstats/proc.h"

/* How long facts wait for ftrace to catch up before they are learnt anyway. */
#define MAX_HOLD_MS 3000
#define STUCK_MS 1000
#define MAX_STUCK_PROCESSES 16
/* Each round of lookups may turn up one more generation of ancestors. */
#define MAX_FLUSH_ROUNDS 32
/* A kernel thread's pid may go to a process between two polls. */
#define POLLS_PER_FULL_POLL 16

struct procstats {
	struct source source;
	int proc_root;
	struct procstats_settings settings;
	struct namer namer;
	struct exec_listener *exec_listener;
	struct timer hold_timer, poll_timer, stuck_timer;
	bool is_running;

	struct worker *worker;
	struct survey *survey; /* the worker's */
	uint64_t survey_began_ns;
	unsigned survey_steps;
	bool needs_scan;
	pid_list stuck, memoryless;
	unsigned poll_count;

	uint64_t ticket; /* of the start or flush that waits for the worker, or 0 */
	unsigned rounds_left;
};

static const struct worker_type surveyor;

static struct procstats *self_of(struct source *source)
{
	return CONTAINER_OF(source, struct procstats, source);
}

static bool submit(struct procstats *self, const struct survey_request *request)
{
	const struct source_env *env = self->source.env;
	struct error err;

	if (!self->worker)
		self->worker = worker_new(&surveyor, env->loop, self, &err);
	self->survey = self->worker ? survey_new(self->proc_root, request) : NULL;
	if (!self->survey) {
		notes_add(env->notes, NOTE_SHORTFALL,
			  "some processes were not read: out of memory, threads or descriptors");
		namer_stop_waiting(&self->namer);
		return false;
	}
	self->survey_began_ns = clock_boot_ns();
	self->survey_steps = 0;
	timer_after(&self->stuck_timer, env->loop, STUCK_MS);
	worker_submit(self->worker, self->survey);
	return true;
}

/* Pollers that are due together share one reading. */
static unsigned take_due_pollers(struct procstats *self)
{
	unsigned groups = 0;

	for (size_t i = 0; i < self->settings.pollers.count; i++) {
		struct poller *poller = &self->settings.pollers.items[i];

		poller->is_reading = poller->is_due;
		poller->is_due = false;
		groups |= poller->is_reading ? poller->groups : 0;
	}
	return groups;
}

/* Gives the worker what there is to do. Returns whether it is busy. */
static bool dispatch(struct procstats *self)
{
	if (self->survey || !self->is_running)
		return self->survey;
	struct survey_request request = {
		.lookups = self->namer.lookups,
		.scans = self->needs_scan,
		.names_threads = self->settings.names_threads,
		.counter_groups = take_due_pollers(self),
		.is_limited = self->source.env->options->pid_count > 0,
		.stuck = self->stuck,
	};
	if (!request.lookups.count && !request.scans && !request.counter_groups)
		return false;
	if (request.counter_groups && ++self->poll_count % POLLS_PER_FULL_POLL)
		request.memoryless = self->memoryless;
	if (request.is_limited && (request.scans || request.counter_groups))
		namer_list_followed(&self->namer, &request.chosen);
	self->namer.lookups = (pid_list){ 0 };
	self->needs_scan = false;

	bool is_busy = submit(self, &request);
	free(request.lookups.items);
	free(request.chosen.items);
	return is_busy;
}

static void collect(struct procstats *self)
{
	if (self->exec_listener)
		exec_listener_collect(self->exec_listener, &self->namer.queue);
}

static void settle(struct procstats *self)
{
	timer_cancel(&self->hold_timer);
	collect(self);
	namer_settle(&self->namer);
}

static void hold(struct procstats *self)
{
	if (self->namer.queue.count && !timer_is_pending(&self->hold_timer))
		timer_after(&self->hold_timer, self->source.env->loop, MAX_HOLD_MS);
}

static void on_held_long(void *context)
{
	settle(context);
	dispatch(context);
}

static void on_piled_up(void *context)
{
	collect(context);
	hold(context);
}

static void finish_step(struct procstats *self)
{
	uint64_t ticket = self->ticket;

	self->ticket = 0;
	if (ticket)
		source_finished(&self->source, ticket);
}

static void take_samples(struct procstats *self, struct survey *survey)
{
	pid_list old = self->memoryless;

	for (size_t i = 0; i < self->settings.pollers.count; i++)
		if (self->settings.pollers.items[i].is_reading)
			poller_write(&self->settings.pollers.items[i], &survey->samples);
	namer_see_samples(&self->namer, &survey->samples, self->survey_began_ns);
	self->memoryless = survey->memoryless;
	survey->memoryless = old;
}

static void on_surveyed(void *context, void *job)
{
	struct procstats *self = context;
	struct survey *survey = job;

	timer_cancel(&self->stuck_timer);
	self->survey = NULL;
	fact_list_take(&self->namer.queue, &survey->facts);
	if (survey->request.counter_groups)
		take_samples(self, survey);
	survey_free(survey);

	if (self->ticket || !self->namer.complete_ns)
		settle(self);
	else
		hold(self);
	bool needs_round = self->ticket && self->namer.lookups.count && self->rounds_left-- > 0;
	if (!dispatch(self) || !needs_round)
		finish_step(self);
}

/* Leaves a worker that hangs on one process behind, and repeats its survey around that one. */
static void on_maybe_stuck(void *context)
{
	struct procstats *self = context;
	unsigned steps = atomic_load_explicit(&self->survey->steps, memory_order_relaxed);
	int32_t pid = atomic_load_explicit(&self->survey->current_pid, memory_order_relaxed);

	if (!steps || steps != self->survey_steps || pid_list_has(&self->stuck, pid) ||
	    self->stuck.count == MAX_STUCK_PROCESSES || !ARRAY_PUSH(&self->stuck, pid)) {
		self->survey_steps = steps;
		timer_after(&self->stuck_timer, self->source.env->loop, STUCK_MS);
		return;
	}
	notes_add(self->source.env->notes, NOTE_WARNING,
		  "reading /proc/%d hangs, so that process may lack its command line and some "
		  "counters",
		  pid);
	struct worker *hanging = TAKE(self->worker);
	struct survey_request request = self->survey->request;
	request.stuck = self->stuck;
	bool is_busy = submit(self, &request);
	worker_free(hanging);
	if (!is_busy)
		finish_step(self);
}

static const struct worker_type surveyor = {
	.name = "tracetap-proc",
	.run = survey_run,
	.done = on_surveyed,
	.discard = survey_free,
};

static void on_polls_due(void *context)
{
	dispatch(context);
}

static void on_poll_period(void *context)
{
	struct poller *poller = context;

	poller->is_due = true;
	timer_after(poller->gathering_timer, poller->timer.loop, 0);
}

static void on_seen(struct source *source, const struct seen *seen)
{
	struct procstats *self = self_of(source);

	if (!self->settings.on_demand)
		return;
	if (seen->complete_until_ns) {
		timer_cancel(&self->hold_timer);
		collect(self);
	}
	namer_see(&self->namer, seen);
	hold(self);
	if (self->namer.lookups.count)
		dispatch(self);
}

static bool is_real_proc(int proc_root)
{
	struct statfs about;

	return fstatfs(proc_root, &about) == 0 && about.f_type == PROC_SUPER_MAGIC;
}

static void start_exec_listener(struct procstats *self)
{
	const struct source_env *env = self->source.env;
	unsigned parts = PROC_COMMAND | (self->settings.records_age ? PROC_START_TIME : 0);
	struct error err;

	self->exec_listener =
		exec_listener_new(self->proc_root, parts, env->loop, on_piled_up, self, &err);
	if (!self->exec_listener)
		notes_add(env->notes, NOTE_WARNING,
			  "short processes get a name but no arguments: %s; that needs %s",
			  err.text,
			  pid_namespace_is_initial()
				  ? "CONFIG_PROC_EVENTS and the host's network namespace"
				  : "the host's pid namespace");
}

static enum source_progress await_worker(struct procstats *self, struct source_step step,
					 unsigned rounds)
{
	self->ticket = dispatch(self) ? step.ticket : 0;
	self->rounds_left = rounds;
	return self->ticket ? SOURCE_PENDING : SOURCE_DONE;
}

static int start(struct source *source, struct source_step step, struct error *err)
{
	struct procstats *self = self_of(source);
	const struct procstats_settings *settings = &self->settings;

	(void)err;
	if (settings->follows_kernel && settings->reads_proc && is_real_proc(self->proc_root))
		start_exec_listener(self);
	self->is_running = true;
	self->needs_scan = settings->scans_all;
	/* The scan must have what exists now, so it holds up the start. Polls do not. */
	enum source_progress progress = await_worker(self, step, 0);
	for (size_t i = 0; i < settings->pollers.count; i++) {
		struct poller *poller = &settings->pollers.items[i];

		poller->is_due = true;
		timer_every(&poller->timer, source->env->loop, poller->period_ms);
	}
	dispatch(self);
	return progress;
}

static enum source_progress flush(struct source *source, struct flush_flags flags,
				  struct source_step step)
{
	struct procstats *self = self_of(source);

	/* The scan is about to be repeated in a file, and nothing has kept it up to date. */
	if (self->settings.scans_all && !self->settings.follows_kernel &&
	    flags.reason != FLUSH_PERIODIC && writer_horizon(source->env->writer))
		namer_recheck(&self->namer);
	settle(self);
	return await_worker(self, step, MAX_FLUSH_ROUNDS);
}

static void clear_state(struct source *source)
{
	struct procstats *self = self_of(source);

	if (writer_keeps_names(source->env->writer))
		tasks_forget_written(&self->namer.tasks);
	for (size_t i = 0; i < self->settings.pollers.count; i++)
		poller_clear_cache(&self->settings.pollers.items[i]);
}

static void describe(struct source *source, const struct extent *extent)
{
	struct namer *namer = &self_of(source)->namer;
	uint64_t evicted_ns = namer->tasks.evicted_until_ns;

	if (extent->has_names)
		return;
	if (evicted_ns && evicted_ns >= extent->from_ns && !extent->is_unfinished)
		notes_add(source->env->notes, NOTE_SHORTFALL,
			  "the oldest processes may lack names: more came and went than fit in %s; "
			  "use a smaller buffer or shorter files",
			  units_size(namer->tasks.byte_limit).text);
	namer->tasks.polls_from_ns = namer_polls_horizon(namer);
	tree_describe(&namer->tree, &namer->tasks, extent);
}

static void halt(struct procstats *self)
{
	self->is_running = false;
	timer_cancel(&self->hold_timer);
	timer_cancel(&self->poll_timer);
	timer_cancel(&self->stuck_timer);
	for (size_t i = 0; i < self->settings.pollers.count; i++)
		timer_cancel(&self->settings.pollers.items[i].timer);
	exec_listener_free(TAKE(self->exec_listener));
	worker_free(TAKE(self->worker));
	self->survey = NULL;
}

static enum source_progress stop(struct source *source, struct source_step step)
{
	struct procstats *self = self_of(source);
	struct notes *notes = source->env->notes;

	(void)step;
	if (self->exec_listener && exec_listener_has_missed_execs(self->exec_listener))
		notes_add(notes, NOTE_WARNING,
			  "programs started faster than their command lines could be read, so some "
			  "have a name but no arguments%s",
			  exec_listener_is_real_time(self->exec_listener)
				  ? ""
				  : "; allow tracetap real-time priority (CAP_SYS_NICE, and no "
				    "lower --priority)");
	settle(self);
	halt(self);
	namer_stop_waiting(&self->namer);

	uint64_t named = self->namer.tree.processes_named;
	uint64_t unnamed = tasks_count_unnamed(&self->namer.tasks);
	notes_add(notes, NOTE_REMARK, "%s process%s named, %s pid%s unnamed",
		  units_count(named).text, named == 1 ? "" : "es", units_count(unnamed).text,
		  unnamed == 1 ? "" : "s");
	return SOURCE_DONE;
}

static void destroy(struct source *source)
{
	struct procstats *self = self_of(source);

	halt(self);
	namer_clear(&self->namer);
	for (size_t i = 0; i < self->settings.pollers.count; i++)
		free(self->settings.pollers.items[i].cache.items);
	free(self->settings.pollers.items);
	free(self->stuck.items);
	free(self->memoryless.items);
	fd_cleanup(&self->proc_root);
	free(self);
}

static int set_up(struct procstats *self, const char *proc_root, struct error *err)
{
	const struct source_env *env = self->source.env;

	self->proc_root = open(proc_root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (self->proc_root < 0 ||
	    faccessat(self->proc_root, "self", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return error_say(err, ENODEV, "cannot read %s: %s; mount procfs there", proc_root,
				 strerror(errno));
	if (procstats_settings_read(&self->settings, env, self->proc_root, err) < 0)
		return -err->code;
	namer_init(&self->namer, env, &self->settings);
	for (size_t i = 0; i < self->settings.pollers.count; i++) {
		struct poller *poller = &self->settings.pollers.items[i];

		sequence_init(&poller->sequence, env->writer, poller->sequence.buffer);
		poller->trace_config = env->trace_config;
		poller->timer = (struct timer){ .fire = on_poll_period, .context = poller };
		poller->gathering_timer = &self->poll_timer;
	}
	return 0;
}

struct source *procstats_create_at(const struct source_env *env, const char *proc_root,
				   struct error *err)
{
	struct procstats *self = malloc(sizeof(*self));

	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	*self = (struct procstats){
		.source.env = env,
		.hold_timer = { .fire = on_held_long, .context = self },
		.poll_timer = { .fire = on_polls_due, .context = self },
		.stuck_timer = { .fire = on_maybe_stuck, .context = self },
	};
	if (set_up(self, proc_root, err) < 0) {
		destroy(&self->source);
		return NULL;
	}
	return &self->source;
}

static struct source *create(const struct source_env *env, struct error *err)
{
	return procstats_create_at(env, "/proc", err);
}

static void explain(struct source *source, FILE *out)
{
	procstats_settings_explain(&self_of(source)->settings, out);
}

const struct source_type procstats_source_type = {
	.name = "linux.process_stats",
	.wants_task_changes = procstats_settings_on_demand,
	.create = create,
	.explain = explain,
	.start = start,
	.on_seen = on_seen,
	.flush = flush,
	.clear_state = clear_state,
	.describe = describe,
	.stop = stop,
	.destroy = destroy,
};
