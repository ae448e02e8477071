#include "sysstats/sampler.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/worker.h"
#include "sysstats/keys.h"
#include "trace/timestamp.h"

#define MAX_COUNTERS_LISTED 8
#define FAMILY(name) #name, offsetof(SysStatsConfig, name##_period_ms)

enum {
	MEMINFO,
	VMSTAT
};

const struct counter_family families[FAMILY_COUNT] = {
	[MEMINFO] = { FAMILY(meminfo), ON_LOOP, read_meminfo, "/proc/meminfo" },
	[VMSTAT] = { FAMILY(vmstat), ON_LOOP, read_vmstat, "/proc/vmstat" },
	{ FAMILY(buddyinfo), ON_LOOP, read_buddyinfo, "/proc/buddyinfo" },
	{ FAMILY(psi), ON_LOOP, read_pressure, "/proc/pressure (CONFIG_PSI, and psi=1 at boot)" },
	{ FAMILY(stat), ON_KERNEL_WORKER, read_stat, "/proc/stat" },
	{ FAMILY(diskstat), ON_KERNEL_WORKER, read_diskstats, "/proc/diskstats" },
	{ FAMILY(slab), ON_KERNEL_WORKER, read_slabinfo, "/proc/slabinfo that tracetap may read" },
	{ FAMILY(cpuidle), ON_KERNEL_WORKER, read_cpuidle, "/sys/devices/system/cpu/cpu*/cpuidle" },
	{ FAMILY(cpufreq), ON_DEVICE_WORKER, read_cpufreq, "/sys/devices/system/cpu/cpu*/cpufreq" },
	{ FAMILY(devfreq), ON_DEVICE_WORKER, read_devfreq, "device in /sys/class/devfreq" },
	{ FAMILY(gpufreq), ON_DEVICE_WORKER, read_gpufreq,
	  "Adreno, Intel or AMD GPU in /sys/class" },
	{ FAMILY(thermal), ON_DEVICE_WORKER, read_thermal, "zone in /sys/class/thermal" },
};

struct sampler_job {
	unsigned family_bits;
	uint64_t time_ns;
	struct reading reading;
};

static void run_job(void *context)
{
	struct sampler_job *job = context;
	struct builder *stats = &job->reading.stats;

	stats->bytes.count = 0;
	stats->is_broken = false;
	job->time_ns = clock_boot_ns();
	if (!job->family_bits) {
		read_batteries(&job->reading);
		return;
	}

	size_t packet = builder_open(stats, FIELD_TracePacket_sys_stats);
	for (unsigned i = 0; i < FAMILY_COUNT; i++)
		if (job->family_bits >> i & 1)
			families[i].read(&job->reading);
	builder_add_number(stats, FIELD_SysStats_collection_end_timestamp, clock_boot_ns());
	builder_close(stats, packet);
}

static void free_job(void *context)
{
	struct sampler_job *job = context;

	if (!job)
		return;
	fd_cleanup(&job->reading.root);
	map_clear(&job->reading.meminfo_keys, NULL);
	map_clear(&job->reading.vmstat_keys, NULL);
	builder_release(&job->reading.stats);
	free(job);
}

/* Each field of a reading is the payload of one packet. */
static bool write_packets(struct sampler *sampler, const struct sampler_job *job)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, builder_span(&job->reading.stats)) {
		size_t size = TIMESTAMP_ROOM + WIRE_MAX_TAG + WIRE_MAX_VARINT + field.bytes.size;
		uint8_t *out = sequence_reserve(&sampler->sequence, size);

		if (!out)
			return false;
		out = timestamp_put(out, sampler->env->trace_config, job->time_ns);
		out = wire_put_bytes(out, field.number, field.bytes.data, field.bytes.size);
		sequence_commit(&sampler->sequence, out, 0);
	}
	return true;
}

static void write_job(void *context, void *job)
{
	struct sampler *sampler = context;

	sampler->job = job;
	sampler->is_awaited = false;
	if (sampler->job->reading.stats.is_broken || !write_packets(sampler, job))
		notes_add(sampler->env->notes, NOTE_SHORTFALL,
			  "some system counters were lost: out of memory");
	sampler->on_written(sampler->context);
}

static void take_sample(void *context)
{
	struct sampler *sampler = context;

	if (!sampler->job) {
		sampler->skipped++;
	} else if (sampler->worker) {
		worker_submit(sampler->worker, TAKE(sampler->job));
	} else {
		run_job(sampler->job);
		write_job(sampler, sampler->job);
	}
}

static unsigned stat_counter_bits(const SysStatsConfig *config)
{
	unsigned bits = 0;

	if (!config)
		return 0;
	for (size_t i = 0; i < config->n_stat_counters; i++)
		if ((unsigned)config->stat_counters[i] < 32)
			bits |= 1U << config->stat_counters[i];
	return config->n_stat_counters ? bits : ~0U;
}

struct sampler *sampler_new(const struct source_env *env, const struct source_entry *entry,
			    int root, struct error *err)
{
	AUTO_FREE struct sampler *sampler = calloc(1, sizeof(*sampler));
	AUTO_FREE struct sampler_job *job = calloc(1, sizeof(*job));

	if (!sampler || !job) {
		error_no_memory(err);
		return NULL;
	}
	job->reading = (struct reading){
		.root = fcntl(root, F_DUPFD_CLOEXEC, 0),
		.stat_counters = stat_counter_bits(entry->config->sys_stats_config),
		.meminfo_keys = MAP_OF(struct counter_key),
		.vmstat_keys = MAP_OF(struct counter_key),
	};
	if (job->reading.root < 0) {
		error_set(err, errno, "prepare to read system counters");
		return NULL;
	}
	sampler->env = env;
	sampler->job = TAKE(job);
	sampler->timer = (struct timer){ .fire = take_sample, .context = sampler };
	sequence_init(&sampler->sequence, env->writer, entry->buffer);
	return TAKE(sampler);
}

void sampler_stop(struct sampler *sampler)
{
	timer_cancel(&sampler->timer);
	worker_free(TAKE(sampler->worker));
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampler_stop(sampler);
	free_job(sampler->job);
	free(sampler);
}

static void note_absent_keys(struct notes *notes, const struct map *keys, const char *path)
{
	char names[MAX_COUNTERS_LISTED * 64] = "";
	size_t count = 0;

	MAP_FOR_EACH(struct counter_key, key, keys) {
		size_t used = strlen(names);

		if (!key->is_present && count++ < MAX_COUNTERS_LISTED)
			snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
				 key->value->name);
	}
	if (count)
		notes_add(notes, NOTE_SHORTFALL, "sys_stats_config: this kernel's %s has no %s%s",
			  path, names, count > MAX_COUNTERS_LISTED ? " and others" : "");
}

int sampler_add_family(struct sampler *sampler, const SysStatsConfig *config, unsigned family,
		       struct error *err)
{
	struct reading *reading = &sampler->job->reading;
	struct notes *notes = sampler->env->notes;

	if ((family == MEMINFO &&
	     !keys_choose(&reading->meminfo_keys, &meminfo_counters__descriptor,
			  (const int *)config->meminfo_counters, config->n_meminfo_counters)) ||
	    (family == VMSTAT &&
	     !keys_choose(&reading->vmstat_keys, &vmstat_counters__descriptor,
			  (const int *)config->vmstat_counters, config->n_vmstat_counters)))
		return error_no_memory(err);
	reading->is_probe = true;
	reading->has_found = false;
	families[family].read(reading);
	reading->is_probe = false;
	if (!reading->has_found) {
		notes_add(notes, NOTE_SHORTFALL,
			  "sys_stats_config: %s_period_ms records nothing: this machine has no %s",
			  families[family].name, families[family].needs);
		return false;
	}
	if (family == MEMINFO && config->n_meminfo_counters)
		note_absent_keys(notes, &reading->meminfo_keys, families[family].needs);
	if (family == VMSTAT && config->n_vmstat_counters)
		note_absent_keys(notes, &reading->vmstat_keys, families[family].needs);
	sampler->family_bits |= 1U << family;
	return true;
}

int sampler_start(struct sampler *sampler, struct error *err)
{
	static const struct worker_type reader = { "tracetap-sys", run_job, write_job, free_job };

	if (sampler->thread != ON_LOOP) {
		sampler->worker = worker_new(&reader, sampler->env->loop, sampler, err);
		if (!sampler->worker)
			return -err->code;
	}
	sampler->job->family_bits = sampler->family_bits;
	take_sample(sampler);
	timer_every(&sampler->timer, sampler->env->loop, sampler->period_ms);
	return 0;
}
