/* The events that a config has the recording define: probes, and a throttled rss_stat. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/dynamic_events.h"
#include "kernel/tracefs/instance.h"

/* Defines the plan's kprobes and the uprobes of --probe, and adds them to its events. One that is
 * refused gets a note. */
int probes_define(struct dynamic_events *dynamic, struct ftrace_plan *plan,
		  const struct source_env *env, struct error *err);
/* Swaps the plan's kmem/rss_stat for an event per 512 KiB, if hist triggers can do that here. */
bool rss_throttle_define(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			 struct held_instance *instance);
/* Changes of size that went unreported because the kernel's table of processes was full. */
uint64_t rss_throttle_dropped(const struct held_instance *instance);
