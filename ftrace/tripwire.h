/*
 * --trigger-on: the kernel applies the filter, and wakes us for a match. Events are watched in a
 * small instance of their own, so that the filter leaves the recording alone.
 */
#pragma once

#include "ftrace/setup.h"

struct tripwires;

/* Sets the filters, and refuses a bad one with the kernel's explanation. */
struct tripwires *tripwires_new(struct setup *setup, struct error *err);
/* After the recording's own events are enabled, so that the trace gets each event first. */
int tripwires_arm(struct tripwires *tripwires, struct error *err);
/* To be called when markers have been read. NULL is fine for the last three. */
void tripwires_check_markers(struct tripwires *tripwires);
void tripwires_disarm(struct tripwires *tripwires);
void tripwires_free(struct tripwires *tripwires);
