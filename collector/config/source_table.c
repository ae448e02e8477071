#include "collector/config/source_table.h"

#include "cgroups/source.h"
#include "ftrace/source.h"
#include "inode/source.h"
#include "perf/source.h"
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
	{ .type = &ftrace_source_type, .settings = "ftrace_config" },
	{ .type = &perf_source_type,
	  .settings = "perf_event_config",
	  .mentions_while_flushing = true },
	{ .type = &frozen_ftrace_source_type, .settings = "frozen_ftrace_config" },
	{ .type = &procstats_source_type,
	  .settings = "process_stats_config",
	  .stands_alone = when_scanning_or_polling },
	{ .type = &inode_source_type, .settings = "inode_file_config", .stands_alone = never },
	{ .type = &cgroups_source_type, .stands_alone = never },
	{ .type = &sysstats_source_type, .settings = "sys_stats_config" },
	{ .type = &power_source_type },
	{ .type = &sysinfo_source_type, .stands_alone = never },
	{ .type = &test_source_type },
	{ .type = &producers_source_type, .settings = "track_event_config" },
};

const size_t source_table_size = ARRAY_SIZE(source_table);

_Static_assert(ARRAY_SIZE(source_table) <= SOURCE_TABLE_MOST_ROWS, "raise the limit");

bool source_row_is_configured(const struct source_row *row, const DataSourceConfig *config)
{
	const ProtobufCFieldDescriptor *field =
		row->settings ? protobuf_c_message_descriptor_get_field_by_name(
					config->base.descriptor, row->settings)
			      : NULL;

	return field && *(void *const *)((const char *)config + field->offset);
}
