#include "perf/source.h"

#include "base/cleanup.h"
#include "base/pid_namespace.h"
#include "perf/elf/libraries.h"
#include "perf/naming.h"
#include "perf/packets.h"
#include "perf/sampling/thread.h"

#define TIDS_AT_ONCE 64

struct perf_source {
	struct source source;
	struct perf_settings *settings;
	struct sample_writer writers[MOST_SAMPLERS];
	struct waker has_batches;
	struct sampling_thread *sampling;
	struct frame_naming *naming;
	bool is_sampling, has_host_pids;
};

static struct perf_source *self_of(struct source *source)
{
	return CONTAINER_OF(source, struct perf_source, source);
}

static void count_losses(struct writer *writer, const struct sampling_losses *losses)
{
	static const char full_ring[] = "linux.perf's rings filled up; sample less, narrow it with "
					"--pid, or raise ring_buffer_pages";
	const struct {
		uint64_t amount;
		enum count_kind kind;
		const char *cause;
	} kinds[] = {
		{ losses->in_kernel, COUNT_EXACT, full_ring },
		{ losses->untold, COUNT_AT_LEAST, full_ring },
		{ losses->in_queue, COUNT_EXACT,
		  "stack samples came faster than they could be named and written" },
		{ losses->blocks, COUNT_EXACT,
		  "linux.perf missed wakings, so the lengths of some blocks are unknown" },
		{ losses->throttles, COUNT_AT_LEAST,
		  "the kernel throttled sampling; sample less, or raise the sysctl "
		  "kernel.perf_event_max_sample_rate" },
		{ losses->cpu_changes, COUNT_AT_LEAST,
		  "a CPU that came online was not sampled for up to two seconds" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].amount)
			writer_count_lost(writer,
					  kinds[i].kind == COUNT_EXACT ? kinds[i].amount : 0,
					  kinds[i].kind, kinds[i].cause);
}

/* So that linux.process_stats names them, with or without ftrace. */
static void report_threads(struct perf_source *self, const struct sample_batch *batch)
{
	struct source_host *host = self->source.env->host;
	int32_t tids[TIDS_AT_ONCE];
	struct seen seen = { .tids = tids };

	if (batch->sleepers.count || batch->complete_until_ns)
		host->seen(host, &(struct seen){ .changes = batch->changes.items,
						 .change_count = batch->changes.count,
						 .tids = batch->sleepers.items,
						 .tid_count = batch->sleepers.count,
						 .complete_until_ns = batch->complete_until_ns });
	for (size_t i = 0; i < batch->samples.count; i++) {
		int32_t tid = batch->samples.items[i].tid;
		uint64_t time_ns = batch->samples.items[i].time_ns;
		size_t at = 0;

		/* ftrace may have told of the thread's end meanwhile. */
		seen.unread_from_ns = MIN(seen.unread_from_ns ?: time_ns, time_ns);
		while (at < seen.tid_count && tids[at] != tid)
			at++;
		if (tid && at == seen.tid_count)
			tids[seen.tid_count++] = tid;
		if (seen.tid_count == TIDS_AT_ONCE ||
		    (seen.tid_count && i + 1 == batch->samples.count)) {
			host->seen(host, &seen);
			seen.tid_count = 0;
		}
	}
}

static void write_batch(void *context, struct sample_batch *batch)
{
	struct perf_source *self = context;
	const struct source_env *env = self->source.env;

	for (size_t i = 0; i < batch->samples.count; i++) {
		const struct profile_sample *sample = &batch->samples.items[i];
		const uint64_t *counts =
			batch->counts.count ? batch->counts.items + sample->first_count : NULL;

		if (!sample_writer_write(&self->writers[sample->sampler], sample, counts))
			writer_count_lost(
				env->writer, 1, COUNT_EXACT,
				"there was no room for more distinct call stacks; raise the "
				"buffer's size_kb, or stream with write_into_file");
	}
	if (self->has_host_pids)
		report_threads(self, batch);
	count_losses(env->writer, &batch->losses);
	if (batch->losses.mapping_records)
		notes_add(
			env->notes, NOTE_SHORTFALL,
			"linux.perf missed the start of some programs, whose stacks may be absent "
			"or cut short");
	if (frame_naming_lacks_kernel_symbols(self->naming))
		notes_add(env->notes, NOTE_SHORTFALL,
			  "kernel frames have no names: /proc/kallsyms is absent or hides its "
			  "addresses; set the sysctl kernel.kptr_restrict to 1");
	sampling_thread_acknowledge(self->sampling, batch->samples.count);
	if (batch->flush_ticket)
		source_finished(&self->source, batch->flush_ticket);
	sample_batches_free(batch);
}

static void take_batches(void *context)
{
	struct perf_source *self = context;

	frame_naming_add(self->naming, sampling_thread_take(self->sampling));
}

static void destroy(struct source *source)
{
	struct perf_source *self = self_of(source);

	if (sampling_thread_free(self->sampling))
		perf_settings_free(self->settings);
	waker_cancel(&self->has_batches);
	frame_naming_free(self->naming);
	free(self);
}

static struct source *create(const struct source_env *env, struct error *err)
{
	AUTO_FREE struct perf_source *self = calloc(1, sizeof(*self));

	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	self->source.env = env;
	self->has_batches = (struct waker){ .woken = take_batches, .context = self };
	self->has_host_pids = pid_namespace_is_initial();
	self->settings = perf_settings_new(env, err);
	return self->settings ? &TAKE(self)->source : NULL;
}

static void explain(struct source *source, FILE *out)
{
	perf_settings_explain(self_of(source)->settings, out);
}

static int prepare(struct source *source, struct source_step step, struct error *err)
{
	struct perf_source *self = self_of(source);
	const struct perf_settings *settings = self->settings;
	bool is_optional = true;

	(void)step;
	for (size_t i = 0; i < settings->samplers.count; i++) {
		is_optional &= settings->samplers.items[i].config->ignore_open_failure;
		if (sample_writer_init(&self->writers[i], &settings->samplers.items[i], source->env,
				       err) < 0)
			return -err->code;
	}
	if (waker_start(&self->has_batches, source->env->loop, err) < 0)
		return -err->code;
	if (elf_libraries_load(err) == 0)
		self->naming = frame_naming_new(source->env->loop, write_batch, self, err);
	self->sampling =
		self->naming ? sampling_thread_new(settings, &self->has_batches, err) : NULL;
	if (!self->sampling && is_optional) {
		notes_add(source->env->notes, NOTE_WARNING, "linux.perf: %s", err->text);
		return error_say(err, ENODEV, "%s", "");
	}
	return self->sampling ? SOURCE_DONE : -err->code;
}

static int start(struct source *source, struct source_step step, struct error *err)
{
	struct perf_source *self = self_of(source);

	(void)step;
	self->is_sampling = sampling_thread_start(self->sampling, err) == 0;
	return self->is_sampling ? SOURCE_DONE : -err->code;
}

static enum source_progress flush(struct source *source, struct flush_flags flags,
				  struct source_step step)
{
	struct perf_source *self = self_of(source);
	enum sampling_flush kind = flags.reason == FLUSH_TRACE_STOP ? SAMPLING_FLUSH_LAST
				   : flags.reason == FLUSH_PERIODIC ? SAMPLING_FLUSH_ROUTINE
								    : SAMPLING_FLUSH_ALL;

	if (!self->is_sampling)
		return SOURCE_DONE;
	self->is_sampling = kind != SAMPLING_FLUSH_LAST;
	sampling_thread_flush(self->sampling, kind, step.ticket);
	return SOURCE_PENDING;
}

const struct source_type perf_source_type = {
	.name = "linux.perf",
	.create = create,
	.explain = explain,
	.prepare = prepare,
	.start = start,
	.flush = flush,
	.destroy = destroy,
};
