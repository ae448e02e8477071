/* Whether a process's stacks are wanted, by the rules of PerfEventConfig.Scope. */
#pragma once

#include "base/map.h"
#include "protos/perf.pb-c.h"

struct process_scope {
	const PerfEventConfig__Scope *config;
	uint32_t chosen_shard;
	struct map additional; /* the programs that additional_cmdline_count has let in */
};

bool process_scope_needs_program(const struct process_scope *scope);
/* `program` is the process's first argument. */
bool process_scope_admits(struct process_scope *scope, int32_t pid, const char *program);
