#include "collector/config/source_table.h"

extern const struct source_type ftrace_source_type __attribute__((weak)),
	procstats_source_type __attribute__((weak)), inode_source_type __attribute__((weak)),
	sysstats_source_type __attribute__((weak)), sysinfo_source_type __attribute__((weak)),
	test_source_type __attribute__((weak)), producers_source_type __attribute__((weak));

static bool never(const DataSourceConfig *config)
{
	(void)config;
	return false;
}

static bool when_scanning_or_polling(const DataSourceConfig *config)
{
	const ProcessStatsConfig *stats = config->process_stats_config;

	return stats && (stats->scan_all_processes_on_start || stats->proc_stats_poll_ms);
}

const struct source_row source_table[] = {
	{ &ftrace_source_type, NULL },	  { &procstats_source_type, when_scanning_or_polling },
	{ &inode_source_type, never },	  { &sysstats_source_type, NULL },
	{ &sysinfo_source_type, never },  { &test_source_type, NULL },
	{ &producers_source_type, NULL },
};
