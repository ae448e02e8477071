#include "procstats/settings.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/pid_namespace.h"

#define MIN_POLL_MS 100

static const ProcessStatsConfig *config_of(const struct source_entry *entry)
{
	static const ProcessStatsConfig empty = PROCESS_STATS_CONFIG__INIT;

	return entry->config->process_stats_config ?: &empty;
}

static bool has_quirk(const ProcessStatsConfig *config, ProcessStatsConfig__Quirks quirk)
{
	for (size_t i = 0; i < config->n_quirks; i++)
		if (config->quirks[i] == quirk)
			return true;
	return false;
}

static bool is_on_demand(const ProcessStatsConfig *config)
{
	return !has_quirk(config, PROCESS_STATS_CONFIG__QUIRKS__DISABLE_ON_DEMAND);
}

bool procstats_settings_on_demand(const struct source_entry *entries, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_on_demand(config_of(&entries[i])))
			return true;
	return false;
}

static void warn_if(bool is_set, struct notes *notes, const char *field, const char *reason)
{
	if (is_set)
		notes_add(notes, NOTE_WARNING, "process_stats_config: %s has no effect: %s", field,
			  reason);
}

static void warn_of_unused_fields(const ProcessStatsConfig *config, struct notes *notes)
{
	const char *needs_poll = "it needs proc_stats_poll_ms";

	warn_if(has_quirk(config, PROCESS_STATS_CONFIG__QUIRKS__DISABLE_INITIAL_DUMP), notes,
		"DISABLE_INITIAL_DUMP", "scan_all_processes_on_start alone decides on the scan");
	warn_if(config->resolve_process_fds, notes, "resolve_process_fds",
		"it is deprecated; linux.inode_file_map names files");
	if (config->proc_stats_poll_ms)
		return;
	warn_if(config->proc_stats_cache_ttl_ms, notes, "proc_stats_cache_ttl_ms", needs_poll);
	warn_if(config->scan_smaps_rollup, notes, "scan_smaps_rollup", needs_poll);
	warn_if(config->record_process_runtime, notes, "record_process_runtime", needs_poll);
	warn_if(config->record_process_dmabuf_rss, notes, "record_process_dmabuf_rss", needs_poll);
}

static bool has_file(int proc_root, const char *path, const char *field, struct notes *notes)
{
	if (faccessat(proc_root, path, F_OK, 0) == 0)
		return true;
	notes_add(notes, NOTE_SHORTFALL,
		  "process_stats_config: %s records nothing: this kernel has no /proc/%s", field,
		  path);
	return false;
}

static struct poller plan_poller(const struct source_entry *entry, int proc_root,
				 struct notes *notes)
{
	const ProcessStatsConfig *config = config_of(entry);
	struct poller poller = {
		.sequence.buffer = entry->buffer,
		.period_ms = MAX(config->proc_stats_poll_ms, MIN_POLL_MS),
		.groups = COUNTERS_MEMORY,
	};

	if (config->proc_stats_poll_ms < MIN_POLL_MS)
		notes_add(notes, NOTE_WARNING,
			  "process_stats_config: proc_stats_poll_ms is raised to its minimum, %d",
			  MIN_POLL_MS);
	poller.polls_per_cache = config->proc_stats_cache_ttl_ms / poller.period_ms;
	if (config->record_process_runtime)
		poller.groups |= COUNTERS_RUNTIME;
	if (config->scan_smaps_rollup &&
	    has_file(proc_root, "self/smaps_rollup", "scan_smaps_rollup", notes))
		poller.groups |= COUNTERS_SMAPS;
	if (config->record_process_dmabuf_rss &&
	    has_file(proc_root, "self/dmabuf_rss", "record_process_dmabuf_rss", notes))
		poller.groups |= COUNTERS_DMABUF;
	return poller;
}

/* Without kernel events, the trace holds no pids but those of this namespace. */
static bool can_trust_proc(const struct source_env *env, int proc_root)
{
	if (pid_namespace_is_initial_in(proc_root))
		return true;
	if (!config_has_ftrace(env->trace_config)) {
		notes_add(env->notes, NOTE_WARNING,
			  "tracetap runs in a pid namespace, so it sees only the processes in it, "
			  "under their pids there");
		return true;
	}
	notes_add(env->notes, NOTE_SHORTFALL,
		  "tracetap runs in a pid namespace, whose /proc does not match the pids in kernel "
		  "events, so there are no command lines or process counters; run it in the host's "
		  "(docker run --pid=host)");
	return false;
}

int procstats_settings_read(struct procstats_settings *settings, const struct source_env *env,
			    int proc_root, struct error *err)
{
	*settings = (struct procstats_settings){
		.on_demand = procstats_settings_on_demand(env->entries, env->entry_count),
		.reads_proc = can_trust_proc(env, proc_root),
	};
	settings->follows_kernel =
		settings->on_demand && config_has_task_changes(env->trace_config);
	/* By the time that its events are read, a process may be gone. */
	settings->scans_all = settings->follows_kernel && settings->reads_proc &&
			      config_is_lazy(env->trace_config);
	for (size_t i = 0; i < env->entry_count; i++) {
		const ProcessStatsConfig *config = config_of(&env->entries[i]);

		warn_of_unused_fields(config, env->notes);
		settings->scans_all |= config->scan_all_processes_on_start && settings->reads_proc;
		settings->names_threads |= config->record_thread_names;
		settings->records_age |= config->record_process_age;
		settings->skips_main_threads |= config->skip_main_thread_message;
		if (config->proc_stats_poll_ms && settings->reads_proc &&
		    !ARRAY_PUSH(&settings->pollers,
				plan_poller(&env->entries[i], proc_root, env->notes)))
			return error_no_memory(err);
	}
	return 0;
}

void procstats_settings_explain(const struct procstats_settings *settings, FILE *out)
{
	if (settings->scans_all)
		fputs("  every process and thread at the start\n", out);
	if (settings->follows_kernel)
		fputs("  every process and thread that kernel events mention\n", out);
	if (settings->names_threads)
		fputs("  thread names\n", out);
	for (size_t i = 0; i < settings->pollers.count; i++) {
		const struct poller *poller = &settings->pollers.items[i];

		fprintf(out, "  memory%s%s%s of each process every %u ms\n",
			poller->groups & COUNTERS_SMAPS ? ", smaps_rollup" : "",
			poller->groups & COUNTERS_DMABUF ? ", dmabuf memory" : "",
			poller->groups & COUNTERS_RUNTIME ? ", CPU time" : "", poller->period_ms);
	}
}
