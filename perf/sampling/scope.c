#include "perf/sampling/scope.h"

#include <fnmatch.h>

static bool lists_pid(const int32_t *pids, size_t count, int32_t pid)
{
	for (size_t i = 0; i < count; i++)
		if (pids[i] == pid)
			return true;
	return false;
}

/* A pattern with a leading slash is for the whole path, and any other for its last part. */
static bool lists_program(char *const *patterns, size_t count, const char *program)
{
	const char *slash = count ? strrchr(program, '/') : NULL;

	for (size_t i = 0; i < count; i++)
		if (strcmp(patterns[i], program) == 0 ||
		    fnmatch(patterns[i], patterns[i][0] == '/' || !slash ? program : slash + 1,
			    FNM_NOESCAPE) == 0)
			return true;
	return false;
}

bool process_scope_needs_program(const struct process_scope *scope)
{
	return scope->config->n_target_cmdline || scope->config->n_exclude_cmdline ||
	       scope->config->additional_cmdline_count;
}

bool process_scope_admits(struct process_scope *scope, int32_t pid, const char *program)
{
	const PerfEventConfig__Scope *config = scope->config;

	if (lists_pid(config->exclude_pid, config->n_exclude_pid, pid) ||
	    lists_program(config->exclude_cmdline, config->n_exclude_cmdline, program))
		return false;
	if (lists_pid(config->target_pid, config->n_target_pid, pid) ||
	    lists_program(config->target_cmdline, config->n_target_cmdline, program))
		return true;
	if (config->process_shard_count)
		return (uint32_t)pid % config->process_shard_count == scope->chosen_shard;
	if (!config->additional_cmdline_count)
		return !config->n_target_pid && !config->n_target_cmdline;
	if (map_count(&scope->additional) < config->additional_cmdline_count && *program)
		map_put(&scope->additional, program, strlen(program), NULL);
	return map_find(&scope->additional, program, strlen(program));
}
