/*
 * The files in the state directory that outlast a reset. Reading a buffer empties it, so its pages
 * go to a file there, with room set aside, before anything decodes them. All of this may block.
 */
#pragma once

#include <limits.h>

#include "kernel/tracefs/tracefs.h"
#include "protos/builder.h"
#include "protos/crash.pb-c.h"

enum crash_part {
	CRASH_CONTEXT, /* written once, when the buffer is armed */
	CRASH_NAMES,   /* replaced now and then */
};

/* Replaces that part for the instance, durably. */
int crash_store_save(const char *instance, enum crash_part part, struct span bytes,
		     struct error *err);
void crash_store_forget(const char *instance);

/*
 * Moves a previous boot's records to a new file, and returns 1. 0: the instance has none. On
 * failure, what has not been written is still in the buffer.
 */
int crash_store_rescue(const char *instance, struct error *err);

struct saved_crash {
	char name[NAME_MAX + 1]; /* of the newest file; empty if there is none */
	unsigned waiting_count;	 /* of those that no trace has been made of */
};

struct saved_crash crash_store_find(void);
/* Free the result with crash_file_free. */
CrashFile *crash_store_load(const char *name, struct error *err);
/* Its trace is on the disk. */
void crash_store_remove(const char *name);
/* Its trace is still to be written, so it stays until the next such file replaces it. */
void crash_store_set_aside(const char *name);

/* Empties a buffer that holds records of this boot, with no file in between. */
CrashFile *crash_file_of_this_boot(const char *instance, struct error *err);
void crash_file_free(CrashFile **file);
