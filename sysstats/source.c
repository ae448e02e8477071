#include "sysstats/source.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "sysstats/sampler.h"

#define MIN_PERIOD_MS 10
#define BATTERY_PERIOD_MS 1000
/* A sensor that hangs must not make a flush fail. */
#define FLUSH_WAIT_MS 1000

struct sysstats {
	struct source source;
	ARRAY(struct sampler *) samplers;
	uint64_t flush_ticket;
	struct timer flush_timer;
};

static struct sysstats *self_of(struct source *source)
{
	return CONTAINER_OF(source, struct sysstats, source);
}

static void finish_flush(void *context)
{
	struct sysstats *self = context;

	timer_cancel(&self->flush_timer);
	source_finished(&self->source, self->flush_ticket);
}

static bool is_any_awaited(const struct sysstats *self)
{
	for (size_t i = 0; i < self->samplers.count; i++)
		if (self->samplers.items[i]->is_awaited)
			return true;
	return false;
}

static void on_written(void *context)
{
	struct sysstats *self = context;

	if (timer_is_pending(&self->flush_timer) && !is_any_awaited(self))
		finish_flush(self);
}

static enum source_progress flush(struct source *source, struct flush_flags flags,
				  struct source_step step)
{
	struct sysstats *self = self_of(source);

	(void)flags;
	for (size_t i = 0; i < self->samplers.count; i++)
		self->samplers.items[i]->is_awaited = sampler_is_reading(self->samplers.items[i]);
	if (!is_any_awaited(self))
		return SOURCE_DONE;
	self->flush_ticket = step.ticket;
	timer_after(&self->flush_timer, source->env->loop, MIN(FLUSH_WAIT_MS, step.timeout_ms / 2));
	return SOURCE_PENDING;
}

static uint32_t period_of(const SysStatsConfig *config, const struct counter_family *family,
			  struct notes *notes)
{
	uint32_t period_ms;

	memcpy(&period_ms, (const char *)config + family->period_offset, sizeof(period_ms));
	if (!period_ms || period_ms >= MIN_PERIOD_MS)
		return period_ms;
	notes_add(notes, NOTE_WARNING,
		  "sys_stats_config: %s_period_ms is raised to its minimum, %d", family->name,
		  MIN_PERIOD_MS);
	return MIN_PERIOD_MS;
}

static void warn_if_unused(struct notes *notes, size_t count, uint32_t period_ms, const char *name)
{
	if (count && !period_ms)
		notes_add(notes, NOTE_WARNING,
			  "sys_stats_config: %s_counters has no effect: it needs %s_period_ms",
			  name, name);
}

static struct sampler *find_sampler(struct sysstats *self, size_t first, uint32_t period_ms,
				    enum read_thread thread)
{
	for (size_t i = first; i < self->samplers.count; i++) {
		struct sampler *sampler = self->samplers.items[i];

		if (sampler->period_ms == period_ms && sampler->thread == thread)
			return sampler;
	}
	return NULL;
}

static struct sampler *add_sampler(struct sysstats *self, const struct source_entry *entry,
				   int root, struct error *err)
{
	if (!ARRAY_RESERVE(&self->samplers, 1)) {
		error_no_memory(err);
		return NULL;
	}
	struct sampler *sampler = sampler_new(self->source.env, entry, root, err);
	if (sampler) {
		sampler->on_written = on_written;
		sampler->context = self;
		self->samplers.items[self->samplers.count++] = sampler;
	}
	return sampler;
}

static int plan_block(struct sysstats *self, const struct source_entry *entry, int root,
		      struct error *err)
{
	const SysStatsConfig *config = entry->config->sys_stats_config;
	struct notes *notes = self->source.env->notes;
	size_t first = self->samplers.count;

	if (!config)
		return 0;
	warn_if_unused(notes, config->n_meminfo_counters, config->meminfo_period_ms, "meminfo");
	warn_if_unused(notes, config->n_vmstat_counters, config->vmstat_period_ms, "vmstat");
	warn_if_unused(notes, config->n_stat_counters, config->stat_period_ms, "stat");
	for (unsigned i = 0; i < FAMILY_COUNT; i++) {
		uint32_t period_ms = period_of(config, &families[i], notes);

		if (!period_ms)
			continue;
		struct sampler *sampler = find_sampler(self, first, period_ms, families[i].thread)
						  ?: add_sampler(self, entry, root, err);
		if (!sampler || sampler_add_family(sampler, config, i, err) < 0)
			return -err->code;
		sampler->period_ms = period_ms;
		sampler->thread = families[i].thread;
		if (!sampler->family_bits)
			sampler_free(self->samplers.items[--self->samplers.count]);
	}
	return 0;
}

static int plan_counters(struct sysstats *self, int root, struct error *err)
{
	const struct source_env *env = self->source.env;

	for (size_t i = 0; i < env->entry_count; i++)
		if (plan_block(self, &env->entries[i], root, err) < 0)
			return -err->code;
	if (!self->samplers.count)
		return error_say(err, ENODEV,
				 "no counters to read; set a period that this machine supports in "
				 "sys_stats_config, such as meminfo_period_ms");
	return 0;
}

static int plan_batteries(struct sysstats *self, int root, struct error *err)
{
	if (!has_batteries(root))
		return error_say(err, ENODEV, "/sys/class/power_supply lists no battery");

	struct sampler *sampler = add_sampler(self, self->source.env->entries, root, err);
	if (!sampler)
		return -err->code;
	sampler->period_ms = BATTERY_PERIOD_MS;
	sampler->thread = ON_DEVICE_WORKER;
	return 0;
}

static void destroy(struct source *source)
{
	struct sysstats *self = self_of(source);

	timer_cancel(&self->flush_timer);
	for (size_t i = 0; i < self->samplers.count; i++)
		sampler_free(self->samplers.items[i]);
	free(self->samplers.items);
	free(self);
}

static struct source *
create_planned(const struct source_env *env, const char *root_path,
	       int (*plan)(struct sysstats *self, int root, struct error *err), struct error *err)
{
	AUTO_FD int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0) {
		error_set(err, errno, "open %s", root_path);
		return NULL;
	}

	struct sysstats *self = calloc(1, sizeof(*self));
	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	self->source.env = env;
	self->flush_timer = (struct timer){ .fire = finish_flush, .context = self };
	if (plan(self, root, err) < 0) {
		destroy(&self->source);
		return NULL;
	}
	return &self->source;
}

struct source *sysstats_create_at(const struct source_env *env, const char *root, struct error *err)
{
	return create_planned(env, root, plan_counters, err);
}

struct source *power_create_at(const struct source_env *env, const char *root, struct error *err)
{
	return create_planned(env, root, plan_batteries, err);
}

static struct source *create_power(const struct source_env *env, struct error *err)
{
	return power_create_at(env, "/", err);
}

static struct source *create(const struct source_env *env, struct error *err)
{
	return sysstats_create_at(env, "/", err);
}

struct family_names {
	char text[FAMILY_COUNT * 12];
};

static struct family_names names_of(const struct sampler *sampler)
{
	struct family_names names = { "" };
	size_t used = 0;

	for (unsigned i = 0; i < FAMILY_COUNT; i++)
		if (sampler->family_bits >> i & 1)
			used += snprintf(names.text + used, sizeof(names.text) - used, "%s%s",
					 used ? ", " : "", families[i].name);
	return used ? names : (struct family_names){ "batteries" };
}

static void explain(struct source *source, FILE *out)
{
	struct sysstats *self = self_of(source);

	for (size_t i = 0; i < self->samplers.count; i++)
		fprintf(out, "  %s every %u ms\n", names_of(self->samplers.items[i]).text,
			self->samplers.items[i]->period_ms);
}

static int start(struct source *source, struct source_step step, struct error *err)
{
	struct sysstats *self = self_of(source);

	(void)step;
	for (size_t i = 0; i < self->samplers.count; i++)
		if (sampler_start(self->samplers.items[i], err) < 0)
			return -err->code;
	return SOURCE_DONE;
}

static enum source_progress stop(struct source *source, struct source_step step)
{
	struct sysstats *self = self_of(source);

	(void)step;
	timer_cancel(&self->flush_timer);
	for (size_t i = 0; i < self->samplers.count; i++) {
		struct sampler *sampler = self->samplers.items[i];

		sampler_stop(sampler);
		if (sampler->skipped)
			notes_add(source->env->notes, NOTE_WARNING,
				  "reading %s took longer than the period of %u ms, which cost %s "
				  "sample%s; lengthen the period",
				  names_of(sampler).text, sampler->period_ms,
				  units_count(sampler->skipped).text,
				  sampler->skipped == 1 ? "" : "s");
	}
	return SOURCE_DONE;
}

const struct source_type sysstats_source_type = {
	.name = "linux.sys_stats",
	.create = create,
	.explain = explain,
	.start = start,
	.flush = flush,
	.stop = stop,
	.destroy = destroy,
};

const struct source_type power_source_type = {
	.name = "linux.sysfs_power",
	.create = create_power,
	.explain = explain,
	.start = start,
	.flush = flush,
	.stop = stop,
	.destroy = destroy,
};
