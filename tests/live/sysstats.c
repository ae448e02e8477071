#include <stdlib.h>
#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define TRACE "trace.pftrace"

TEST(every_family_is_recorded_or_reported)
{
	const char *total = strstr(test_read_file("/proc/meminfo", NULL), "MemTotal:");
	struct job recording = recording_start_config(
		"data_sources { config { name: 'linux.sys_stats' sys_stats_config {"
		" meminfo_period_ms: 100 vmstat_period_ms: 250 stat_period_ms: 100"
		" devfreq_period_ms: 500 cpufreq_period_ms: 500 buddyinfo_period_ms: 500"
		" diskstat_period_ms: 500 psi_period_ms: 500 thermal_period_ms: 500"
		" cpuidle_period_ms: 500 gpufreq_period_ms: 500 slab_period_ms: 500 } } }"
		"data_sources { config { name: 'linux.system_info'"
		" system_info_config { irq_names: true } } }");
	const char *messages = recording_stop(&recording);

	if (access("/sys/class/thermal/thermal_zone0", F_OK) != 0)
		assert_contains(messages, "thermal_period_ms records nothing");
	ck_assert_int_eq(
		atoll(trace_report(TRACE,
				   ".counters[] | select(.name == \"meminfo.mem_total\").max")),
		atoll(total + strlen("MemTotal:")));
	assert_contains(trace_report(TRACE, "[.counters[].name]"), "pgfault");
	ck_assert_str_eq(
		trace_query(TRACE,
			    "select cast(max(iif(name = 'MemTotal', value, 0)) / 1024 as int), "
			    "count(distinct iif(name in ('pgfault', 'num_forks', "
			    "'cpu.times.idle_ns'), name, null)), "
			    "max(name glob 'mem.buddyinfo*'), "
			    "(select count(processor) > 0 from cpu) "
			    "from counter join counter_track t on track_id = t.id"),
		test_format("%lld,3,1,1\n", strtoll(total + strlen("MemTotal:"), NULL, 10)));
	trace_assert_imports_cleanly(TRACE);
}
