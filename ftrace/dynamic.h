/*
 * Events that a recording defines itself: kprobes, and a throttled rss_stat. The kernel keeps them
 * for the whole machine, so their names are unique and those who have any share an flock.
 */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"

struct dynamic_events {
	int top;	 /* borrowed */
	int lock;	 /* valid once there is a prefix */
	char prefix[32]; /* of our events' names; empty while there are none */
	bool throttles_rss;
};

/* Defines the plan's kprobes and adds them to its events. One that is refused gets a note. */
int dynamic_define_kprobes(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			   struct notes *notes, struct error *err);
/* Swaps the plan's kmem/rss_stat for an event per 512 KiB, if hist triggers can do that here. */
bool dynamic_throttle_rss(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			  struct instance *instance);
/* Changes of size that went unreported because the kernel's table of processes was full. */
uint64_t dynamic_rss_dropped(const struct dynamic_events *dynamic, const struct instance *instance);
/* False if there are no kprobes. */
bool dynamic_kprobe_stats(const struct dynamic_events *dynamic, FtraceKprobeStats *stats);
/* After the instances that enabled them are gone. */
void dynamic_release(struct dynamic_events *dynamic);

/* Removes those of killed recordings, unless a live one has any. */
void dynamic_clear_leftovers(int top);
