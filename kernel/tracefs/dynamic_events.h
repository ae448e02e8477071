/*
 * Events that a recording defines itself: kprobes, uprobes and synthetic events. The kernel keeps
 * them for the whole machine, so their names are unique and those who have any share an flock.
 */
#pragma once

#include "kernel/tracefs/tracefs.h"

/* All zero but for `top` at first. */
struct dynamic_events {
	struct tracefs_instance *top;
	int lock;	 /* valid once there is a prefix */
	char prefix[32]; /* of our events' names; empty while there are none */
	unsigned count;
};

struct probe_point {
	const char *function; /* of the kernel. NULL: a uprobe at `offset` in `file`. */
	const char *file;
	uint64_t offset;
	bool on_return;
	const char *arguments; /* what to fetch, in the kernel's syntax; may be NULL */
};

/* These set `event` to the new event's "GROUP/NAME". The error is just the cause. */
int dynamic_events_add_probe(struct dynamic_events *events, const struct probe_point *point,
			     struct tracefs_path *event, struct error *err);
int dynamic_events_add_synthetic(struct dynamic_events *events, const char *fields,
				 struct tracefs_path *event, struct error *err);

struct kprobe_counts {
	uint64_t hits, misses;
};

/* False if there are no kprobes. */
bool dynamic_events_count_kprobes(const struct dynamic_events *events,
				  struct kprobe_counts *counts);
/* Removes them all, after the instances that enabled them are gone. */
void dynamic_events_release(struct dynamic_events *events);

/* Removes those of killed recordings, unless a live one has any. */
void dynamic_events_clear_leftovers(struct tracefs_instance *top);
