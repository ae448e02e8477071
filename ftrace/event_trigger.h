/*
 * --trigger-on: the kernel applies the filter, and wakes us for a match. Events are watched in a
 * small instance of their own, so that the filter leaves the recording alone.
 */
#pragma once

#include "ftrace/setup.h"

struct event_triggers;

/* Sets the filters, and refuses a bad one with the kernel's explanation. */
struct event_triggers *event_triggers_new(struct setup *setup, struct error *err);
/* After the recording's own events are enabled, so that the trace gets each event first. */
int event_triggers_arm(struct event_triggers *triggers, struct error *err);
/* To be called when markers have been read. NULL is fine for the last three. */
void event_triggers_check_markers(struct event_triggers *triggers);
void event_triggers_disarm(struct event_triggers *triggers);
void event_triggers_free(struct event_triggers *triggers);
