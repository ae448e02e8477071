#include "ftrace/source.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "ftrace/android.h"
#include "ftrace/cgroup_filter.h"
#include "ftrace/config.h"
#include "ftrace/crash/persistent.h"
#include "ftrace/drain.h"
#include "ftrace/duration_triggers.h"
#include "ftrace/event_trigger.h"
#include "ftrace/formats.h"
#include "ftrace/interference.h"
#include "ftrace/lazy.h"
#include "ftrace/live_sink.h"
#include "ftrace/pid_filter.h"
#include "ftrace/statistics.h"

#define ATRACE_TIMEOUT_MS 5000

struct ftrace {
	struct source source;
	struct tracefs_instance *top;
	char *atrace_program;
	struct ftrace_plan plan;
	struct setup setup;
	struct sequence events, reports;
	struct decoder *decoder;
	struct decoder_sink *sink; /* NULL until the start */
	struct drain *drain;	   /* NULL after the stop, too */
	struct live_sink live;
	struct duration_triggers *durations; /* NULL unless the plan has such triggers */
	struct lazy_rings *lazy;	     /* NULL unless the plan is lazy */
	struct cgroup_filter *cgroup;	     /* NULL without --cgroup */
	struct interference interference;
	uint64_t reported_boot_ns;
	struct persistent_buffer *persistent;
	struct marker_relay relay;
	uint64_t start_ticket;
	bool is_atrace_on;
	struct error atrace_error;
};

static struct ftrace *ftrace_of(struct source *source)
{
	return CONTAINER_OF(source, struct ftrace, source);
}

static void start_atrace(struct ftrace *ftrace)
{
	const struct ftrace_plan *plan = &ftrace->plan;

	if (!plan->atrace_program ||
	    (!name_set_count(&plan->atrace_categories) && !name_set_count(&plan->atrace_apps)))
		return;
	/* Even a start that fails may have switched some categories on. */
	ftrace->is_atrace_on = true;
	if (android_start_atrace(plan, ATRACE_TIMEOUT_MS, &ftrace->atrace_error) < 0)
		notes_add(ftrace->source.env->notes, NOTE_SHORTFALL, "%s",
			  ftrace->atrace_error.text);
}

static void stop_atrace(struct ftrace *ftrace)
{
	struct error err;

	if (ftrace->is_atrace_on && android_stop_atrace(&ftrace->plan, ATRACE_TIMEOUT_MS, &err) < 0)
		notes_add(ftrace->source.env->notes, NOTE_WARNING, "%s", err.text);
	ftrace->is_atrace_on = false;
}

static void ftrace_destroy(struct source *source)
{
	struct ftrace *ftrace = ftrace_of(source);

	stop_atrace(ftrace);
	drain_free(ftrace->drain);
	cgroup_filter_free(ftrace->cgroup);
	interference_release(&ftrace->interference);
	lazy_rings_free(ftrace->lazy);
	duration_triggers_free(ftrace->durations);
	event_triggers_free(ftrace->live.triggers);
	decoder_free(ftrace->live.observer);
	decoder_sink_free(ftrace->sink);
	decoder_free(ftrace->decoder);
	persistent_free(ftrace->persistent);
	setup_release(&ftrace->setup);
	ftrace_plan_release(&ftrace->plan);
	free(ftrace->atrace_program);
	free(ftrace);
}

static bool wants_atrace(const struct source_env *env)
{
	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		if (config->n_atrace_categories || config->n_atrace_apps)
			return true;
	}
	return false;
}

static struct source *ftrace_create(const struct source_env *env, struct error *err)
{
	struct ftrace *ftrace = calloc(1, sizeof(*ftrace));

	if (!ftrace)
		return error_no_memory(err), NULL;
	ftrace->source.env = env;
	ftrace->top = tracefs_open_top(err);
	ftrace->atrace_program = wants_atrace(env) ? android_find_atrace() : NULL;
	ftrace->setup = (struct setup){ .top = ftrace->top, .plan = &ftrace->plan, .env = env };
	ftrace->relay.fd = -1;
	ftrace->live.setup = &ftrace->setup;
	if (!ftrace->top ||
	    ftrace_plan_build(&ftrace->plan, ftrace->top, ftrace->atrace_program, env, err) < 0 ||
	    pid_filter_check(env->options, err) < 0) {
		ftrace_destroy(&ftrace->source);
		return NULL;
	}
	return &ftrace->source;
}

static void ftrace_explain(struct source *source, FILE *out)
{
	struct ftrace *ftrace = ftrace_of(source);
	const struct ftrace_plan *plan = &ftrace->plan;
	bool needs_top = plan->function_graph ||
			 (plan->markers && !tracefs_has(ftrace->top, "options/copy_trace_marker"));

	ftrace_plan_print(plan, out);
	if (needs_top && !plan->home && instance_is_in_use(ftrace->top))
		notes_add(source->env->notes, NOTE_SHORTFALL,
			  "%s the top-level ftrace buffer here, and another tracer is using it",
			  plan->function_graph ? "the function graph needs" : "markers need");
}

static int ftrace_prepare(struct source *source, struct source_step step, struct error *err)
{
	struct ftrace *ftrace = ftrace_of(source);
	const struct source_env *env = source->env;

	(void)step;
	sequence_init(&ftrace->events, env->writer, env->entries[0].buffer);
	sequence_init(&ftrace->reports, env->writer, env->entries[0].buffer);
	if (setup_prepare(&ftrace->setup, err) < 0)
		return -err->code;
	if (map_count(&ftrace->plan.triggers) &&
	    !(ftrace->live.triggers = event_triggers_new(&ftrace->setup, err)))
		return -err->code;
	if (!ftrace->setup.buffer_count)
		return error_say(err, ENODEV, "nothing that it names can be recorded here");
	/* Not on a thread beside the reset: what a thread frees adds grace periods to the wait. */
	ftrace->decoder = formats_make_decoder(&ftrace->setup, &ftrace->events, err);
	if (!ftrace->decoder ||
	    (ftrace->plan.names_from_live_events &&
	     !(ftrace->live.observer =
		       formats_make_observer(&ftrace->setup, &ftrace->events, err))) ||
	    setup_reset_buffers(&ftrace->setup, err) < 0)
		return -err->code;
	/* Waits for the thread that loads them, whose work would otherwise be in the trace. */
	if (ftrace->setup.symbols)
		kallsyms_count(ftrace->setup.symbols);
	return SOURCE_DONE;
}

static void check_buffer(void *context, struct ftrace_buffer *buffer, bool is_busy)
{
	struct ftrace *ftrace = context;

	if (interference_check(&ftrace->interference, buffer, is_busy)) {
		if (ftrace_buffer_is_recorded(buffer))
			decoder_sink_mark_gap(ftrace->sink);
		event_triggers_arm(ftrace->live.triggers);
		duration_triggers_forget(ftrace->durations);
	}
	if (ftrace_buffer_is_lazy(buffer))
		lazy_rings_survey_next(ftrace->lazy, buffer);
}

/* As complete_until_ns in struct seen. */
static uint64_t newly_complete_ns(struct ftrace *ftrace)
{
	uint64_t complete_ns = UINT64_MAX;

	for (size_t i = 0; i < ftrace->setup.buffer_count; i++)
		complete_ns = MIN(complete_ns,
				  drain_complete_ns(ftrace->drain, &ftrace->setup.buffers[i]));
	if (complete_ns == UINT64_MAX)
		return clock_boot_ns();
	return complete_ns > ftrace->reported_boot_ns ? ftrace->reported_boot_ns = complete_ns : 0;
}

static void judge_durations(struct ftrace *ftrace)
{
	uint64_t complete_ns = clock_boot_ns();

	for (size_t i = 0; i < ftrace->setup.buffer_count; i++) {
		const struct ftrace_buffer *buffer = &ftrace->setup.buffers[i];

		if (duration_triggers_read(ftrace->durations, buffer))
			complete_ns = MIN(complete_ns, drain_complete_ns(ftrace->drain, buffer));
	}
	duration_triggers_judge(ftrace->durations, complete_ns);
}

static void after_turn(void *context, bool has_markers)
{
	struct ftrace *ftrace = context;
	uint64_t unread_from_ns = lazy_rings_unread_from_ns(ftrace->lazy);

	live_sink_report_seen(&ftrace->live, unread_from_ns);
	decoder_sink_report_seen(ftrace->sink, newly_complete_ns(ftrace), unread_from_ns);
	event_triggers_fire(ftrace->live.triggers, has_markers);
	if (ftrace->durations)
		judge_durations(ftrace);
}

/* Where the buffer's pages go as they come. NULL: they stay in the kernel. */
static struct page_sink *sink_of(struct ftrace *ftrace, const struct ftrace_buffer *buffer)
{
	if (!ftrace_buffer_is_recorded(buffer))
		return live_sink_for(&ftrace->live, buffer);
	if (!ftrace_buffer_is_lazy(buffer))
		return decoder_sink_for(ftrace->sink, buffer);
	return ftrace_buffer_wakes_at_once(buffer) ? lazy_rings_sink_for(ftrace->lazy, buffer)
						   : NULL;
}

/* That, after those who look into the pages on their way. */
static struct page_sink *first_sink_of(struct ftrace *ftrace, struct ftrace_buffer *buffer)
{
	struct page_sink *sink =
		duration_triggers_sink(ftrace->durations, buffer, sink_of(ftrace, buffer));

	return buffer->has_markers && ftrace->plan.relays_markers
		       ? marker_relay_before(&ftrace->relay, sink)
		       : sink;
}

static int start_reading(struct ftrace *ftrace, struct error *err)
{
	struct setup *setup = &ftrace->setup;
	struct drain_hooks hooks = { check_buffer, after_turn, ftrace };

	if (setup_open_pipes(setup, err) < 0 ||
	    !(ftrace->sink = decoder_sink_new(setup, ftrace->decoder, &ftrace->events, err)) ||
	    (ftrace->plan.lazy && !(ftrace->lazy = lazy_rings_new(setup, ftrace->sink, err))) ||
	    (ftrace->plan.watches_durations &&
	     !(ftrace->durations = duration_triggers_new(setup, err))) ||
	    !(ftrace->drain = drain_new(setup, &hooks, err)))
		return -err->code;
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (drain_add(ftrace->drain, &setup->buffers[i],
			      first_sink_of(ftrace, &setup->buffers[i]), err) < 0)
			return -err->code;
	return 0;
}

static void finish_start(struct source *source)
{
	source_finished(source, ftrace_of(source)->start_ticket);
}

static int ftrace_start(struct source *source, struct source_step step, struct error *err)
{
	struct ftrace *ftrace = ftrace_of(source);

	if (setup_enable(&ftrace->setup, err) < 0 || start_reading(ftrace, err) < 0)
		return -err->code;
	ftrace->start_ticket = step.ticket;
	if (ftrace->plan.persistent_instance)
		ftrace->persistent =
			persistent_arm(&ftrace->setup, &ftrace->relay, source, finish_start);
	/* Waiting for the program delays no drain while the buffers are still off. */
	start_atrace(ftrace);
	if (setup_turn_on(&ftrace->setup, err) < 0)
		return -err->code;
	if (ftrace->live.observer)
		decoder_set_time_offset(ftrace->live.observer,
					(int64_t)ftrace->setup.walker.time_offset_ns);
	if (source->env->options->cgroup &&
	    !(ftrace->cgroup = cgroup_filter_new(&ftrace->setup, err)))
		return -err->code;
	interference_init(&ftrace->interference, &ftrace->setup);
	event_triggers_arm(ftrace->live.triggers);
	return ftrace->persistent ? SOURCE_PENDING : SOURCE_DONE;
}

static enum source_progress ftrace_flush(struct source *source, struct flush_flags flags,
					 struct source_step step)
{
	struct ftrace *ftrace = ftrace_of(source);
	bool is_last = flags.reason == FLUSH_TRACE_STOP;

	(void)step;
	if (!ftrace->drain)
		return SOURCE_DONE;
	/* No file ends after a periodic flush, and pages tell of a loss by themselves. */
	bool ends_file = flags.reason != FLUSH_PERIODIC;
	for (size_t i = 0; i < ftrace->setup.buffer_count; i++) {
		struct ftrace_buffer *buffer = &ftrace->setup.buffers[i];

		if (!buffer->instance.is_yielded && (ends_file || ftrace_buffer_is_shared(buffer)))
			check_buffer(ftrace, buffer, false);
	}
	if (is_last) {
		event_triggers_disarm(ftrace->live.triggers);
		cgroup_filter_stop(ftrace->cgroup);
		setup_turn_off(&ftrace->setup);
	}
	drain_flush(ftrace->drain);
	if (ftrace->lazy && ends_file) {
		lazy_rings_read(ftrace->lazy);
		/* For the processes that were born meanwhile, and that those pages may mention. */
		drain_flush(ftrace->drain);
	}
	if (ends_file)
		decoder_sink_read_stats(ftrace->sink, is_last);
	if (is_last)
		drain_free(TAKE(ftrace->drain));
	return SOURCE_DONE;
}

static void ftrace_update_horizon(struct source *source)
{
	struct ftrace *ftrace = ftrace_of(source);

	if (ftrace->lazy && ftrace->drain)
		lazy_rings_survey_all(ftrace->lazy);
}

static struct statistics statistics_of(const struct ftrace *ftrace)
{
	return (struct statistics){
		.setup = &ftrace->setup,
		.sink = ftrace->sink,
		.decoder = ftrace->decoder,
		.atrace_error = ftrace->atrace_error.code ? ftrace->atrace_error.text : NULL,
	};
}

static void ftrace_introduce(struct source *source)
{
	struct ftrace *ftrace = ftrace_of(source);

	if (ftrace->sink && source->env->options->rotates)
		decoder_sink_write_empty_bundles(ftrace->sink, &ftrace->reports);
}

static void ftrace_describe(struct source *source, const struct extent *extent)
{
	struct ftrace *ftrace = ftrace_of(source);
	struct statistics statistics = statistics_of(ftrace);

	if (!ftrace->sink || extent->is_unfinished)
		return;
	cgroup_filter_describe(ftrace->cgroup, extent, &ftrace->reports);
	statistics_write(&statistics, FTRACE_STATS__PHASE__START_OF_TRACE, &ftrace->reports);
	statistics_write(&statistics, FTRACE_STATS__PHASE__END_OF_TRACE, &ftrace->reports);
}

static enum source_progress ftrace_stop(struct source *source, struct source_step step)
{
	struct ftrace *ftrace = ftrace_of(source);
	struct statistics statistics = statistics_of(ftrace);

	(void)step;
	stop_atrace(ftrace);
	drain_free(TAKE(ftrace->drain));
	if (ftrace->sink)
		statistics_note_losses(&statistics, source->env->notes);
	return SOURCE_DONE;
}

const struct source_type ftrace_source_type = {
	.name = "linux.ftrace",
	.create = ftrace_create,
	.explain = ftrace_explain,
	.prepare = ftrace_prepare,
	.start = ftrace_start,
	.flush = ftrace_flush,
	.update_horizon = ftrace_update_horizon,
	.introduce = ftrace_introduce,
	.describe = ftrace_describe,
	.stop = ftrace_stop,
	.destroy = ftrace_destroy,
};
