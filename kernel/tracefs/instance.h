/*
 * A tracefs buffer with its control files: a private instance, or a borrowed one whose settings
 * are put back. An flock on its directory marks it as in use. The kernel drops that when we die,
 * and shows it to recordings in every namespace.
 */
#pragma once

#include <limits.h>

#include "base/name_list.h"
#include "kernel/tracefs/tracefs.h"

/* The only hist trigger that a recording sets. */
#define RSS_TRIGGER "events/kmem/rss_stat/trigger"

struct instance {
	bool needs_release;
	int top; /* borrowed */
	int dir;
	char name[NAME_MAX]; /* empty for the top level */
	bool is_borrowed;
	int free_buffer;
	struct names undo; /* "FILE\tOLD VALUE", oldest first */
	int undo_file;	   /* the same, for the next run if this one is killed */
};

/* After either, whatever the result, instance_release must follow. */
int instance_create(struct instance *instance, int top, const char *purpose, struct error *err);
/* "" is the top level. EBUSY: another recording has it. */
int instance_borrow(struct instance *instance, int top, const char *name, struct error *err);
/* Every file of the instance must be closed first. All zero is fine. */
void instance_release(struct instance *instance);

/* tracefs_set and tracefs_add, with a note of the old value if the instance is borrowed. */
int instance_set(struct instance *instance, const char *path, const char *value);
int instance_add(struct instance *instance, const char *path, const char *value);
/* For a file that takes commands, with the one that takes this back. */
int instance_give_command(struct instance *instance, const char *path, const char *command,
			  const char *opposite);
/* The same as instance_set, for a setting that the recording cannot do without. */
int instance_require(struct instance *instance, const char *path, const char *value,
		     struct error *err);

/* Has the kernel stop this buffer and free its memory if we die. Marker writes to it then fail. */
int instance_stop_at_death(struct instance *instance, struct error *err);

/* Whether someone is tracing with this directory's buffer, or has left a trace in it. */
bool instance_is_in_use(int dir);

/* Removes the instances of killed recordings, and puts back what they had borrowed. */
void instance_clear_leftovers(int top);
