#include "collector/config/source_table.h"

#include "ftrace/source.h"
#include "inode/source.h"
#include "procstats/source.h"
#include "producers/source.h"
#include "sysstats/source.h"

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
