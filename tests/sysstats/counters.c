#include <sys/stat.h>
#include <unistd.h>

#include "sysstats/source.h"
#include "tests/support/rig.h"
#include "tests/support/test.h"

#define CPUS "sys/devices/system/cpu/"

static struct rig rig;
static SysStatsConfig config = SYS_STATS_CONFIG__INIT;

static void put(const char *path, const char *text)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		mkdir(test_format("%.*s", (int)(slash - path), path), 0700);
	test_write_file(path, text);
}

static struct source *create_stats(const struct source_env *env, struct error *err)
{
	return sysstats_create_at(env, ".", err);
}

static struct source *create_info(const struct source_env *env, struct error *err)
{
	return sysinfo_create_at(env, ".", err);
}

static struct source *create_power(const struct source_env *env, struct error *err)
{
	return power_create_at(env, ".", err);
}

static int start(const struct source_type *real)
{
	static SystemInfoConfig info = SYSTEM_INFO_CONFIG__INIT;
	static DataSourceConfig source = DATA_SOURCE_CONFIG__INIT;
	static struct source_type type;

	type = *real;
	type.create = real == &sysstats_source_type ? create_stats
		      : real == &power_source_type  ? create_power
						    : create_info;
	info.irq_names = true;
	source.sys_stats_config = &config;
	source.system_info_config = &info;
	rig_init(&rig, &type, &source, MIB);
	return rig_start(&rig);
}

static const SysStats *first_sample(void)
{
	assert_ok(start(&sysstats_source_type), rig.err);
	test_wait_until((rig_flush(&rig, FLUSH_EXPLICIT), rig_trace(&rig, NULL)->packets.count));

	const SysStats *stats = rig_trace(&rig, NULL)->packets.items[0]->sys_stats;
	ck_assert_ptr_nonnull(stats);
	return stats;
}

static size_t count_meminfo_samples(void)
{
	struct trace_file *trace = rig_trace(&rig, NULL);
	size_t count = 0;

	TRACE_FOR_EACH(packet, trace)
		count += packet->sys_stats->n_meminfo > 0;
	return count;
}

TEST(meminfo_and_vmstat_lines_find_their_keys)
{
	put("proc/meminfo", "MemTotal:  8000 kB\nActive(anon):   12 kB\nSUnreclaim:  34 kB\n"
			    "Committed_AS: 9876543210 kB\nNovelty: 5 kB\n");
	put("proc/vmstat", "nr_swapcached 1\nnr_swapcache 2\nnovelty 3\n");
	config.meminfo_period_ms = config.vmstat_period_ms = 1000;

	const SysStats *stats = first_sample();
	ck_assert_uint_eq(stats->n_meminfo, 4);
	ck_assert_int_eq(stats->meminfo[1]->key, MEMINFO_COUNTERS__MEMINFO_ACTIVE_ANON);
	ck_assert_int_eq(stats->meminfo[2]->key, MEMINFO_COUNTERS__MEMINFO_SLAB_UNRECLAIMABLE);
	ck_assert_int_eq(stats->meminfo[3]->key, MEMINFO_COUNTERS__MEMINFO_COMMITED_AS);
	ck_assert_uint_eq(stats->meminfo[3]->value, 9876543210);
	ck_assert_uint_eq(stats->n_vmstat, 2);
	ck_assert_int_eq(stats->vmstat[0]->key, VMSTAT_COUNTERS__VMSTAT_NR_SWAPCACHED);
	ck_assert_str_eq(rig_notes(&rig), "");
	rig_finish(&rig);
}

TEST(chosen_counters_are_the_only_ones_and_absent_ones_are_named)
{
	MeminfoCounters chosen[] = { MEMINFO_COUNTERS__MEMINFO_MEM_FREE,
				     MEMINFO_COUNTERS__MEMINFO_ION_HEAP };

	put("proc/meminfo", "MemTotal: 8 kB\nMemFree: 3 kB\n");
	config.meminfo_period_ms = 1000;
	config.meminfo_counters = chosen;
	config.n_meminfo_counters = 2;

	const SysStats *stats = first_sample();
	ck_assert_uint_eq(stats->n_meminfo, 1);
	ck_assert_uint_eq(stats->meminfo[0]->value, 3);
	ck_assert_str_eq(rig_notes(&rig),
			 "sys_stats_config: this kernel's /proc/meminfo has no MEMINFO_ION_HEAP\n");
	rig_finish(&rig);
}

TEST_LOOP(stat_gives_times_interrupts_and_forks, 2)
{
	SysStatsConfig__StatCounters only = SYS_STATS_CONFIG__STAT_COUNTERS__STAT_FORK_COUNT;
	uint64_t tick_ns = 1000000000 / sysconf(_SC_CLK_TCK);

	put("proc/stat", "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 1 2 3 4 5 6 7 8 0 0\ncpu2 1 1 1 1\n"
			 "intr 30 0 10 0 20\nctxt 5\nprocesses 77\nsoftirq 3 0 3\n");
	config.stat_period_ms = 1000;
	config.stat_counters = &only;
	config.n_stat_counters = _i;

	const SysStats *stats = first_sample();
	rig_finish(&rig);
	ck_assert_uint_eq(stats->num_forks, 77);
	ck_assert_uint_eq(stats->n_cpu_stat + stats->n_num_irq + stats->n_num_softirq, _i ? 0 : 6);
	if (_i)
		return;
	ck_assert(stats->cpu_stat[0]->has_cpu_id && stats->cpu_stat[1]->cpu_id == 2);
	ck_assert_uint_eq(stats->cpu_stat[0]->idle_ns, 4 * tick_ns);
	ck_assert_uint_eq(stats->cpu_stat[0]->steal_ns, 8 * tick_ns);
	ck_assert(stats->num_irq_total == 30 && stats->num_softirq_total == 3);
	ck_assert(stats->num_irq[1]->irq == 3 && stats->num_irq[1]->count == 20);
}

TEST(pressure_and_free_pages)
{
	put("proc/buddyinfo", "Node 0, zone    DMA32      7      0      5 \n");
	put("proc/pressure/io", "some avg10=0.00 avg60=0.00 avg300=0.00 total=11\n"
				"full avg10=0.00 avg60=0.00 avg300=0.00 total=7\n");
	config.buddyinfo_period_ms = config.psi_period_ms = 1000;

	const SysStats *stats = first_sample();
	ck_assert_str_eq(stats->buddy_info[0]->node, "0");
	ck_assert_str_eq(stats->buddy_info[0]->zone, "DMA32");
	ck_assert_uint_eq(stats->buddy_info[0]->n_order_pages, 3);
	ck_assert_uint_eq(stats->buddy_info[0]->order_pages[2], 5);
	ck_assert_int_eq(stats->psi[1]->resource,
			 SYS_STATS__PSI_SAMPLE__PSI_RESOURCE__PSI_RESOURCE_IO_FULL);
	ck_assert_uint_eq(stats->psi[1]->total_ns, 7000);
	rig_finish(&rig);
}

TEST(disks_slabs_and_idle_states)
{
	put("proc/diskstats", " 8 0 sda 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19\n"
			      " 8 1 old 3 4 5 6 7 8 9 10 11 12 13\n");
	put("proc/slabinfo", "slabinfo - version: 2.1\n# name <active_objs>\n"
			     "dentry 1 2 192 21 4 : tunables 0 0 0 : slabdata 60 61 0\n");
	put(CPUS "cpu1/cpuidle/state0/name", "POLL\n");
	put(CPUS "cpu1/cpuidle/state0/time", "123\n");
	config.diskstat_period_ms = config.slab_period_ms = config.cpuidle_period_ms = 1000;

	const SysStats *stats = first_sample();
	const SysStats__DiskStat *disk = stats->disk_stat[0];
	ck_assert_str_eq(disk->device_name, "sda");
	ck_assert(disk->read_sectors == 5 && disk->write_time_ms == 10 && disk->flush_count == 18);
	ck_assert(!stats->disk_stat[1]->has_discard_sectors);
	ck_assert_uint_eq(stats->n_slab_info, 1);
	ck_assert(stats->slab_info[0]->pages_per_slab == 4 && stats->slab_info[0]->num_slabs == 61);
	ck_assert_uint_eq(stats->cpuidle_state[0]->cpu_id, 1);
	ck_assert_str_eq(stats->cpuidle_state[0]->cpuidle_state_entry[0]->state, "POLL");
	ck_assert_uint_eq(stats->cpuidle_state[0]->cpuidle_state_entry[0]->duration_us, 123);
	rig_finish(&rig);
}

TEST_LOOP(frequencies_and_temperatures, 3)
{
	static const char *const gpus[][2] = {
		{ "sys/class/kgsl/kgsl-3d0/devfreq/cur_freq", "700000000\n" },
		{ "sys/class/drm/card0/gt_act_freq_mhz", "700\n" },
		{ "sys/class/drm/card1/device/pp_dpm_sclk", "0: 200Mhz \n1: 700Mhz *\n" },
	};

	put(gpus[_i][0], gpus[_i][1]);
	put(CPUS "cpu2/cpufreq/scaling_cur_freq", "2000\n");
	put(CPUS "cpu10/cpufreq/scaling_cur_freq", "1000\n");
	put(CPUS "cpufreq/boost", "1\n");
	put("sys/class/devfreq/ddr/cur_freq", "400\n");
	put("sys/class/thermal/thermal_zone0/temp", "45678\n");
	put("sys/class/thermal/thermal_zone0/type", "soc\n");
	put("sys/class/thermal/thermal_zone1/temp", "-5000\n");
	put("sys/class/thermal/cooling_device0/type", "fan\n");
	config.cpufreq_period_ms = config.devfreq_period_ms = 1000;
	config.gpufreq_period_ms = config.thermal_period_ms = 1000;

	const SysStats *stats = first_sample();
	ck_assert_uint_eq(stats->n_cpufreq_khz, 11);
	ck_assert(!stats->cpufreq_khz[0] && stats->cpufreq_khz[2] == 2000);
	ck_assert_uint_eq(stats->cpufreq_khz[10], 1000);
	ck_assert_str_eq(stats->devfreq[0]->key, "ddr");
	ck_assert_uint_eq(stats->devfreq[0]->value, 400);
	ck_assert_uint_eq(stats->gpufreq_mhz[0], 700);
	ck_assert_uint_eq(stats->n_thermal_zone, 2);
	ck_assert_str_eq(stats->thermal_zone[0]->type, "soc");
	ck_assert(stats->thermal_zone[0]->temp == 45 && stats->thermal_zone[1]->temp == 0);
	rig_finish(&rig);
}

TEST(an_absent_file_gets_one_note)
{
	put("proc/meminfo", "MemTotal: 8 kB\n");
	config.meminfo_period_ms = config.psi_period_ms = 10;
	first_sample();
	test_wait_until((rig_run_for(&rig, 10), count_meminfo_samples() >= 3));
	ck_assert_uint_eq(map_count(&rig.notes.kept), 1);
	assert_contains(rig_notes(&rig), "psi_period_ms records nothing");
	rig_finish(&rig);
}

TEST(with_nothing_to_read_the_source_steps_aside)
{
	config.thermal_period_ms = 100;
	ck_assert_int_eq(start(&sysstats_source_type), -ENODEV);
	rig_finish(&rig);
}

TEST(a_hanging_sensor_holds_up_nothing_else)
{
	put("proc/meminfo", "MemTotal: 8 kB\n");
	put("sys/class/thermal/thermal_zone0/type", "soc\n");
	ck_assert(!mkfifo("sys/class/thermal/thermal_zone0/temp", 0600));
	config.meminfo_period_ms = 15;
	config.thermal_period_ms = 10;
	assert_ok(start(&sysstats_source_type), rig.err);
	test_wait_until((rig_run_for(&rig, 10), count_meminfo_samples() >= 4));
	rig_stop(&rig);
	assert_contains(rig_notes(&rig), "reading thermal took longer than the period of 10 ms");
	rig_finish(&rig);
}

TEST(cpus_and_interrupts_head_the_file)
{
	put("proc/cpuinfo", "processor\t: 0\nmodel name\t: Fast: 9000\n\n"
			    "processor\t: 2\nFeatures\t: fp mte3\nCPU implementer\t: 0x41\n"
			    "CPU architecture: 8\nCPU variant\t: 0x1\nCPU part\t: 0xd05\n"
			    "CPU revision\t: 2\n\n");
	put(CPUS "cpu2/cpu_capacity", "512\n");
	put(CPUS "cpu2/cpufreq/scaling_available_frequencies", "300 100 200 \n");
	put(CPUS "cpu2/cpufreq/scaling_boost_frequencies", "400 300 \n");
	put("proc/interrupts",
	    "           CPU0       CPU1\n"
	    "  0:         10          0   IO-APIC   2-edge      timer\n"
	    "  3:          0          0   IO-APIC   3-edge\n"
	    " 11:        123        456     GICv3  27 Level     arch timer, kvm\n"
	    " 12:          0          0     GICv3  28 Level   \n"
	    " 40:          1          2  PCI-MSIX-0000:00:01.0   1-edge      1-0050\n"
	    "NMI:          0          0   Non-maskable interrupts\n");
	assert_ok(start(&sysinfo_source_type), rig.err);

	struct trace_file *trace = rig_trace(&rig, NULL);
	const CpuInfo *info = trace->packets.items[0]->cpu_info;
	ck_assert_uint_eq(info->n_cpus, 3);
	ck_assert_str_eq(info->cpus[0]->processor, "Fast: 9000");
	ck_assert_str_eq(info->cpus[1]->processor, "unknown");
	ck_assert(info->cpus[2]->capacity == 512 && info->cpus[2]->features == 2);
	ck_assert_uint_eq(info->cpus[2]->arm_identifier->part, 0xd05);
	ck_assert_uint_eq(info->cpus[2]->n_frequencies, 4);
	ck_assert(info->cpus[2]->frequencies[0] == 100 && info->cpus[2]->frequencies[3] == 400);

	const InterruptInfo *interrupts = trace->packets.items[1]->interrupt_info;
	ck_assert_uint_eq(interrupts->n_irq_mapping, 3);
	ck_assert_str_eq(interrupts->irq_mapping[0]->name, "timer");
	ck_assert_str_eq(interrupts->irq_mapping[1]->name, "arch timer, kvm");
	ck_assert_uint_eq(interrupts->irq_mapping[2]->irq_id, 40);
	ck_assert_str_eq(interrupts->irq_mapping[2]->name, "1-0050");
	rig_finish(&rig);
}

static void put_supply(const char *name, const char *file, const char *value)
{
	put(test_format("sys/class/power_supply/%s/%s", name, file), test_format("%s\n", value));
}

TEST(a_machine_with_no_battery_says_so)
{
	put_supply("AC", "type", "Mains");
	put_supply("BAT1", "type", "Battery");
	put_supply("BAT1", "present", "0");
	ck_assert_int_eq(start(&power_source_type), -ENODEV);
	assert_contains(rig.err.text, "no battery");
	rig_finish(&rig);
}

TEST_LOOP(batteries_are_counters_with_names_if_there_are_several, 2)
{
	put_supply("AC", "type", "Mains");
	put_supply("BAT0", "type", "Battery");
	put_supply("BAT0", "capacity", "87");
	put_supply("BAT0", "current_now", "-1500000");
	put_supply("BAT0", "current_avg", "-900000");
	put_supply("BAT1", "type", "Battery");
	put_supply("BAT1", "present", _i ? "1" : "0");
	put_supply("BAT1", "voltage_now", "11400000");
	assert_ok(start(&power_source_type), rig.err);
	test_wait_until((rig_flush(&rig, FLUSH_EXPLICIT), rig_trace(&rig, "t")->packets.count));
	rig_finish(&rig);

	ck_assert_str_eq(
		trace_report("t", ".counters | map(\"\\(.name)=\\(.last)\") | sort | join(\" \")"),
		_i ? "battery.BAT0.capacity_percent=87 battery.BAT0.current_avg_ua=-900000 "
		     "battery.BAT0.current_ua=-1500000 battery.BAT1.voltage_uv=11400000"
		   : "battery.capacity_percent=87 battery.current_avg_ua=-900000 "
		     "battery.current_ua=-1500000");
	ck_assert_int_eq(
		trace_query_number(
			"t",
			test_format(
				"select cast(max(value) as int) from counter join counter_track t "
				"on t.id = track_id where name = 'batt.%scapacity_pct'",
				_i ? "BAT0." : "")),
		87);
}
