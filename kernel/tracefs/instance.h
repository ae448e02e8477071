/*
 * A tracefs buffer with its control files: a private instance, or a borrowed one whose settings
 * are put back. An flock on its directory marks it as in use. The kernel drops that when we die,
 * and shows it to recordings in every namespace. tracefs_open_top comes before all of this.
 */
#pragma once

#include <limits.h>

#include "base/array.h"
#include "kernel/tracefs/tracefs.h"

/* The only hist trigger that a recording sets. */
#define RSS_TRIGGER "events/kmem/rss_stat/trigger"

struct held_instance {

	struct tracefs_instance *dir; /* NULL unless it is held */
	int lock;
	char name[NAME_MAX]; /* empty for the top level */
	bool is_borrowed;
	bool is_yielded; /* borrowed, but neither locked nor changed for now */
	int free_buffer;
	ARRAY(char *) undo; /* "FILE\tOLD VALUE", oldest first */
	int undo_file;	    /* the same, for the next run if this one is killed */
};

/* After either succeeds, instance_release must follow. */
int instance_create(struct held_instance *instance, const char *purpose, struct error *err);
/* "" is the top level. EBUSY: another recording has it. */
int instance_borrow(struct held_instance *instance, const char *name, struct error *err);
/* That refuses one that holds a previous boot's records. This is for saving them. */
int instance_borrow_to_read(struct held_instance *instance, const char *name, struct error *err);
/* instance_borrow in two steps. The first leaves it yielded. */
int instance_await(struct held_instance *instance, const char *name, struct error *err);
int instance_take(struct held_instance *instance, struct error *err);
/* Leaves it to a tracer that has begun to use it. What would harm its trace is not put back. */
void instance_yield(struct held_instance *instance);
/* Every file of the instance must be closed first. All zero is fine. */
void instance_release(struct held_instance *instance);

/* tracefs_set and tracefs_add, with a note of the old value if the instance is borrowed. */
int instance_set(struct held_instance *instance, const char *path, const char *value);
int instance_add(struct held_instance *instance, const char *path, const char *value);
/* For a file that takes commands, with the one that takes this back. */
int instance_give_command(struct held_instance *instance, const char *path, const char *command,
			  const char *opposite);
/* The same as instance_set, for a setting that the recording cannot do without. */
int instance_require(struct held_instance *instance, const char *path, const char *value,
		     struct error *err);

void instance_empty_at_release(struct held_instance *instance);
/* Has the kernel stop this buffer and free its memory if we die. Marker writes to it then fail. */
int instance_stop_at_death(struct held_instance *instance, struct error *err);

/* Enabling any event in such an instance erases them. */
bool instance_holds_previous_boot(const char *name);
bool instance_is_tracing(struct tracefs_instance *dir);
bool instance_holds_events(struct tracefs_instance *dir);
/* Whether someone is tracing with this directory's buffer, or has left a trace in it. */
bool instance_is_in_use(struct tracefs_instance *dir);

/* Removes the instances of killed recordings, and puts back what they had borrowed. */
void instance_clear_leftovers(void);
