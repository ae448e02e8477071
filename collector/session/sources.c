#include "collector/session/sources.h"

#include <inttypes.h>

#include "base/cleanup.h"

#define START_TIMEOUT_MS 20000

#define FOR_EACH_SOURCE(slot, sources)                                \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */              \
	for (struct source_slot *slot = (sources)->slots;             \
	     (slot) < (sources)->slots + source_table_size; (slot)++) \
		if ((slot)->source)

static const char *name_of(const struct source_slot *slot)
{
	return slot->row->type->name ?: "producers";
}

static void begin_queued_flush(void *context);
static void flush_deferred(void *context);

static void count_flush(struct sources *sources, bool has_timed_out)
{
	struct flush_stats *stats = &sources->flush_stats;

	stats->last_failed =
		has_timed_out ||
		writer_producer_stats(sources->env->writer)->flushes_missed != stats->missed_before;
	++*(stats->last_failed ? &stats->failed : &stats->succeeded);
}

static void end_step(void *context)
{
	struct sources *sources = context;
	struct error timeout = { 0 };

	FOR_EACH_SOURCE(slot, sources) {
		if (slot->is_pending && !slot->is_deferred) {
			error_say(&timeout, ETIMEDOUT, "%s did not %s within %" PRIu64 " ms",
				  name_of(slot), sources->step_name, sources->step.timeout_ms);
			notes_add(sources->env->notes, NOTE_SHORTFALL, "%s", timeout.text);
		}
		slot->is_pending = slot->is_deferred = false;
	}
	timer_cancel(&sources->deferred_timer);
	if (sources->is_flushing)
		count_flush(sources, timeout.code);
	timer_cancel(&sources->step_timer);
	sources->step_name = NULL;
	sources->is_flushing = false;
	completion_finish(&sources->step_waiters, timeout.code ? &timeout : NULL, NULL);
	if (sources->flush_count)
		timer_after(&sources->flush_timer, sources->env->loop, 0);
	sources->listener.step_ended(sources->listener.context);
}

static void begin_step(struct sources *sources, const char *name, uint64_t timeout_ms)
{
	sources->step_name = name;
	sources->step = (struct source_step){ sources->step.ticket + 1, timeout_ms };
	FOR_EACH_SOURCE(slot, sources)
		slot->is_pending = slot->is_deferred = false;
	timer_cancel(&sources->deferred_timer);
}

static bool any_is_pending(struct sources *sources)
{
	FOR_EACH_SOURCE(slot, sources)
		if (slot->is_pending)
			return true;
	return false;
}

static void await_step(struct sources *sources)
{
	if (any_is_pending(sources))
		timer_after(&sources->step_timer, sources->env->loop, sources->step.timeout_ms);
	else
		end_step(sources);
}

static void on_finished(struct source_host *host, struct source *source, uint64_t ticket)
{
	struct sources *sources = CONTAINER_OF(host, struct sources, host);

	if (ticket != sources->step.ticket || !sources->step_name)
		return;
	FOR_EACH_SOURCE(slot, sources)
		slot->is_pending &= slot->source != source;
	/* By way of the loop, so that the waiters do not call back into the source. */
	timer_after(&sources->deferred_timer, sources->env->loop, 0);
}

static void on_seen(struct source_host *host, const struct seen *seen)
{
	struct sources *sources = CONTAINER_OF(host, struct sources, host);

	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->on_seen)
			slot->row->type->on_seen(slot->source, seen);
}

static void on_trigger(struct source_host *host, const struct trigger_request *request)
{
	struct source_listener *listener = &CONTAINER_OF(host, struct sources, host)->listener;

	listener->trigger(listener->context, request);
}

static void on_failed(struct source_host *host, const struct error *err)
{
	struct source_listener *listener = &CONTAINER_OF(host, struct sources, host)->listener;

	listener->failed(listener->context, err);
}

static bool on_describe_now(struct source_host *host, slice_list *slices)
{
	struct source_listener *listener = &CONTAINER_OF(host, struct sources, host)->listener;

	return listener->describe_now(listener->context, slices);
}

static int gather_entries(struct sources *sources, struct source_slot *slot, struct error *err)
{
	const struct source_type *type = slot->row->type;

	for (size_t i = 0; i < sources->env->plan->entries.count; i++) {
		struct source_entry entry = sources->env->plan->entries.items[i];

		if (type->name &&
		    !(entry.is_built_in && strcmp(entry.config->name, type->name) == 0))
			continue;
		if (!ARRAY_PUSH(&slot->entries, entry))
			return error_no_memory(err);
	}
	slot->env = (struct source_env){
		.host = &sources->host,
		.loop = sources->env->loop,
		.writer = sources->env->writer,
		.notes = sources->env->notes,
		.trace_config = sources->env->plan->config,
		.options = &sources->options,
		.entries = slot->entries.items,
		.entry_count = slot->entries.count,
	};
	if (slot->entries.count) {
		sources->options.report_inodes |= type->wants_inodes;
		sources->options.report_task_changes |=
			type->wants_task_changes &&
			type->wants_task_changes(slot->entries.items, slot->entries.count);
	}
	return 0;
}

/* Lets the recording go on without a source that has nothing to record here. */
static int excuse(struct sources *sources, struct source_slot *slot, struct error *err)
{
	if (err->code != ENODEV)
		return error_wrap(err, "%s", name_of(slot));
	if (*err->text) {
		notes_add(sources->env->notes, NOTE_SHORTFALL, "%s: %s", name_of(slot), err->text);
		sources->has_lost_a_source = true;
	}
	if (slot->source)
		slot->row->type->destroy(TAKE(slot->source));
	return 0;
}

static int check_something_is_left(struct sources *sources, struct error *err)
{
	bool is_as_asked = !sources->has_lost_a_source && !sources->env->plan->has_dropped_entries;

	FOR_EACH_SOURCE(slot, sources)
		for (size_t i = 0; i < slot->entries.count; i++)
			if (is_as_asked || !slot->row->stands_alone ||
			    slot->row->stands_alone(slot->entries.items[i].config))
				return 0;
	return error_say(err, ENODEV,
			 "nothing is left to record on this machine; 'tracetap events' lists what "
			 "it has");
}

int sources_create(struct sources *sources, const struct session_env *env,
		   const struct source_options *options, struct source_listener listener,
		   struct error *err)
{
	sources->env = env;
	sources->options = *options;
	sources->listener = listener;
	sources->host.finished = on_finished;
	sources->host.seen = on_seen;
	sources->host.trigger = on_trigger;
	sources->host.describe_now = on_describe_now;
	sources->host.failed = on_failed;
	sources->step_timer = (struct timer){ .fire = end_step, .context = sources };
	sources->deferred_timer = (struct timer){ .fire = flush_deferred, .context = sources };
	sources->flush_timer = (struct timer){ .fire = begin_queued_flush, .context = sources };
	for (size_t i = 0; i < source_table_size; i++) {
		sources->slots[i].row = &source_table[i];
		if (gather_entries(sources, &sources->slots[i], err) < 0)
			return -err->code;
	}
	for (size_t i = 0; i < source_table_size; i++) {
		struct source_slot *slot = &sources->slots[i];

		if (!slot->entries.count)
			continue;
		slot->source = slot->row->type->create(&slot->env, err);
		if (!slot->source && excuse(sources, slot, err) < 0)
			return -err->code;
	}
	return check_something_is_left(sources, err);
}

void sources_explain(struct sources *sources, FILE *out)
{
	FOR_EACH_SOURCE(slot, sources) {
		fprintf(out, "%s\n", name_of(slot));
		if (slot->row->type->explain)
			slot->row->type->explain(slot->source, out);
	}
}

static void take_queued_waiters(struct sources *sources)
{
	for (size_t i = 0; i < sources->flush_count; i++)
		completion_add(&sources->step_waiters, sources->flushes[i].waiters);
	sources->flush_count = 0;
	timer_cancel(&sources->flush_timer);
}

void sources_destroy(struct sources *sources)
{
	FOR_EACH_SOURCE(slot, sources)
		slot->row->type->destroy(TAKE(slot->source));
	for (size_t i = 0; i < source_table_size; i++)
		free(TAKE(sources->slots[i].entries.items));
	take_queued_waiters(sources);
	sources->is_flushing = false;
	sources->is_stopping = true;
	end_step(sources);
}

static int bring_up(struct sources *sources, bool is_start, uint64_t timeout_ms, struct error *err)
{
	begin_step(sources, "start", timeout_ms);
	FOR_EACH_SOURCE(slot, sources) {
		__auto_type hook = is_start ? slot->row->type->start : slot->row->type->prepare;
		int progress = hook ? hook(slot->source, sources->step, err) : SOURCE_DONE;

		slot->is_pending = progress == SOURCE_PENDING;
		if (progress < 0 && excuse(sources, slot, err) < 0)
			return -err->code;
	}
	await_step(sources);
	return check_something_is_left(sources, err);
}

int sources_prepare(struct sources *sources, struct error *err)
{
	return bring_up(sources, false, START_TIMEOUT_MS + sources->options.wait_for_producers_ms,
			err);
}

int sources_start(struct sources *sources, struct error *err)
{
	return bring_up(sources, true, START_TIMEOUT_MS, err);
}

static void flush_source(struct sources *sources, struct source_slot *slot)
{
	slot->is_deferred = false;
	for (const struct source_slot *earlier = sources->slots; earlier < slot; earlier++)
		slot->is_deferred |= slot->row->type->on_seen && earlier->is_pending &&
				     earlier->row->mentions_while_flushing;
	slot->is_pending =
		slot->is_deferred || slot->row->type->flush(slot->source, sources->flush_flags,
							    sources->step) == SOURCE_PENDING;
}

static void flush_deferred(void *context)
{
	struct sources *sources = context;

	FOR_EACH_SOURCE(slot, sources)
		if (slot->is_deferred)
			flush_source(sources, slot);
	if (!any_is_pending(sources))
		end_step(sources);
}

static void begin_flush(struct sources *sources, struct flush_flags flags)
{
	static const char *const reasons[] = { "unknown", "periodic", "stop", "clone", "explicit" };
	static const char *const initiators[] = { "unknown", "service", "command line", "SDK" };

	if (sources->env->log)
		sources->env->log(
			"flush 0x%" PRIx64 ": reason %s, initiator %s%s", flush_flags_encode(flags),
			reasons[flags.reason], initiators[flags.initiator],
			flags.clone_target == FLUSH_FOR_BUGREPORT ? ", target bugreport" : "");
	begin_step(sources, "flush", sources->env->plan->flush_timeout_ms);
	sources->is_flushing = true;
	sources->flush_stats.missed_before =
		writer_producer_stats(sources->env->writer)->flushes_missed;
	sources->flush_flags = flags;
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->flush)
			flush_source(sources, slot);
	await_step(sources);
}

static void begin_queued_flush(void *context)
{
	struct sources *sources = context;
	struct queued_flush flush = sources->flushes[0];

	if (sources->step_name)
		return;
	memmove(sources->flushes, sources->flushes + 1, --sources->flush_count * sizeof(flush));
	sources->step_waiters = flush.waiters;
	begin_flush(sources, flush.flags);
}

void sources_flush(struct sources *sources, struct flush_flags flags, struct completion *waiter)
{
	size_t at = 0;

	if (sources->is_stopping) {
		completion_add(&sources->step_waiters, waiter);
		if (!sources->step_name)
			timer_after(&sources->step_timer, sources->env->loop, 0);
		return;
	}
	while (at < sources->flush_count && at + 1 < ARRAY_SIZE(sources->flushes) &&
	       flush_flags_encode(sources->flushes[at].flags) != flush_flags_encode(flags))
		at++;
	if (at == sources->flush_count)
		sources->flushes[sources->flush_count++] = (struct queued_flush){ .flags = flags };
	completion_add(&sources->flushes[at].waiters, waiter);
	timer_after(&sources->flush_timer, sources->env->loop, 0);
}

void sources_flush_for_stop(struct sources *sources, enum flush_initiator initiator)
{
	sources->is_stopping = true;
	take_queued_waiters(sources);
	begin_flush(sources,
		    (struct flush_flags){ .initiator = initiator, .reason = FLUSH_TRACE_STOP });
}

void sources_stop(struct sources *sources)
{
	begin_step(sources, "stop", sources->env->plan->stop_timeout_ms);
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->stop)
			slot->is_pending = slot->row->type->stop(slot->source, sources->step) ==
					   SOURCE_PENDING;
	await_step(sources);
}

bool sources_are_busy(const struct sources *sources)
{
	return sources->step_name || sources->step_waiters;
}

void sources_clear_state(struct sources *sources)
{
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->clear_state && !sources->is_stopping)
			slot->row->type->clear_state(slot->source);
}

void sources_update_horizon(struct sources *sources)
{
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->update_horizon)
			slot->row->type->update_horizon(slot->source);
}

void sources_introduce(struct sources *sources)
{
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->introduce)
			slot->row->type->introduce(slot->source);
}

void sources_describe(struct sources *sources, const struct extent *extent)
{
	FOR_EACH_SOURCE(slot, sources)
		if (slot->row->type->describe)
			slot->row->type->describe(slot->source, extent);
}
