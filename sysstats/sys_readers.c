/* Any of these files may ask a slow device or firmware for its value. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "protos/numbers.h"
#include "sysstats/files.h"
#include "sysstats/readers.h"

#define STATS(name) FIELD_SysStats_##name

/* False also while probing, when nothing is read. */
static bool should_read(struct reading *reading, int dir, const char *path)
{
	if (reading->is_probe && faccessat(dir, path, R_OK, AT_EACCESS) == 0)
		reading->has_found = true;
	return !reading->is_probe;
}

static bool read_value(struct reading *reading, int dir, const char *path, uint64_t *value)
{
	int64_t signed_value;

	if (!should_read(reading, dir, path) || !files_read_number(dir, path, &signed_value))
		return false;
	*value = (uint64_t)MAX(signed_value, 0); /* the fields cannot hold a frost */
	return true;
}

struct frequency_walk {
	struct reading *reading;
	unsigned long next_cpu;
};

/* The list is positional, so a CPU that is offline or absent gets a 0. */
static void visit_cpufreq(void *context, int dir, const char *name)
{
	struct frequency_walk *walk = context;
	unsigned long cpu = strtoul(name + strlen("cpu"), NULL, 10);
	uint64_t khz = 0;

	read_value(walk->reading, dir, "cpufreq/scaling_cur_freq", &khz);
	for (; walk->next_cpu <= cpu; walk->next_cpu++)
		builder_add_number(&walk->reading->stats, STATS(cpufreq_khz),
				   walk->next_cpu == cpu ? khz : 0);
}

void read_cpufreq(struct reading *reading)
{
	struct frequency_walk walk = { reading };

	files_for_each(reading->root, SYSFS_CPUS, "cpu[0-9]*", visit_cpufreq, &walk);
}

static void visit_idle_state(void *context, int dir, const char *name)
{
	struct reading *reading = context;
	struct builder *stats = &reading->stats;
	uint64_t time_us;
	char state[64];

	(void)name;
	if (!read_value(reading, dir, "time", &time_us) ||
	    !files_read_line(dir, "name", state, sizeof(state)))
		return;
	size_t entry = builder_open(stats, STATS(CpuIdleState_cpuidle_state_entry));
	builder_add_text(stats, STATS(CpuIdleStateEntry_state), state);
	builder_add_number(stats, STATS(CpuIdleStateEntry_duration_us), time_us);
	builder_close(stats, entry);
}

static void visit_cpuidle(void *context, int dir, const char *name)
{
	struct reading *reading = context;
	size_t cpu = builder_open(&reading->stats, STATS(cpuidle_state));

	builder_add_number(&reading->stats, STATS(CpuIdleState_cpu_id),
			   strtoul(name + strlen("cpu"), NULL, 10));
	files_for_each(dir, "cpuidle", "state[0-9]*", visit_idle_state, reading);
	builder_close(&reading->stats, cpu);
}

void read_cpuidle(struct reading *reading)
{
	files_for_each(reading->root, SYSFS_CPUS, "cpu[0-9]*", visit_cpuidle, reading);
}

static void visit_devfreq(void *context, int dir, const char *name)
{
	struct reading *reading = context;
	uint64_t hz;

	if (!read_value(reading, dir, "cur_freq", &hz))
		return;
	size_t device = builder_open(&reading->stats, STATS(devfreq));
	builder_add_text(&reading->stats, STATS(DevfreqValue_key), name);
	builder_add_number(&reading->stats, STATS(DevfreqValue_value), hz);
	builder_close(&reading->stats, device);
}

void read_devfreq(struct reading *reading)
{
	files_for_each(reading->root, "sys/class/devfreq", "*", visit_devfreq, reading);
}

static void visit_thermal_zone(void *context, int dir, const char *name)
{
	struct reading *reading = context;
	uint64_t millidegrees;
	char type[64];

	if (!read_value(reading, dir, "temp", &millidegrees))
		return;
	size_t zone = builder_open(&reading->stats, STATS(thermal_zone));
	builder_add_text(&reading->stats, STATS(ThermalZone_name), name);
	builder_add_number(&reading->stats, STATS(ThermalZone_temp), millidegrees / 1000);
	builder_add_text(&reading->stats, STATS(ThermalZone_type),
			 files_read_line(dir, "type", type, sizeof(type)) ? type : name);
	builder_close(&reading->stats, zone);
}

void read_thermal(struct reading *reading)
{
	files_for_each(reading->root, "sys/class/thermal", "thermal_zone*", visit_thermal_zone,
		       reading);
}

/* amdgpu lists its levels as "1: 700Mhz", and stars the current one. */
static bool read_starred_level(struct reading *reading, int dir, const char *path, uint64_t *mhz)
{
	AUTO_FREE char *text = should_read(reading, dir, path) ? files_read(dir, path) : NULL;

	for (char *line, *rest = text; (line = take_line(&rest));) {
		const char *colon = strchr(line, ':');

		if (colon && strchr(colon, '*')) {
			*mhz = strtoull(colon + 1, NULL, 10);
			return true;
		}
	}
	return false;
}

struct gpu_walk {
	struct reading *reading;
	bool has_value;
	uint64_t mhz;
};

static void visit_card(void *context, int dir, const char *name)
{
	struct gpu_walk *walk = context;

	(void)name;
	walk->has_value = walk->has_value ||
			  read_value(walk->reading, dir, "gt_act_freq_mhz", &walk->mhz) ||
			  read_starred_level(walk->reading, dir, "device/pp_dpm_sclk", &walk->mhz);
}

/* Readers show one GPU, so the first that tells its frequency is recorded. */
void read_gpufreq(struct reading *reading)
{
	struct gpu_walk walk = { reading };
	uint64_t hz;

	if (read_value(reading, reading->root, "sys/class/kgsl/kgsl-3d0/devfreq/cur_freq", &hz))
		walk = (struct gpu_walk){ reading, true, hz / 1000000 };
	else
		files_for_each(reading->root, "sys/class/drm", "card[0-9]", visit_card, &walk);
	if (walk.has_value)
		builder_add_number(&reading->stats, STATS(gpufreq_mhz), walk.mhz);
}
