/*
 * --trigger-on EVENT:FILTER. The kernel applies the filter in a buffer that is not recorded, so
 * that it leaves the recording alone, and wakes us for a match.
 */
#pragma once

#include "ftrace/setup.h"

struct event_triggers;

/* Refuses a bad filter for markers with the kernel's explanation. */
struct event_triggers *event_triggers_new(struct setup *setup, struct error *err);

/* NULL is fine for the rest. Arming again makes good what another program has undone. */
void event_triggers_arm(struct event_triggers *triggers);
/* For each page of the buffer that has the triggers. */
void event_triggers_scan(struct event_triggers *triggers, uint8_t *page);
/* Fires those that matched, after some pages have been read. */
void event_triggers_fire(struct event_triggers *triggers, bool has_markers);
void event_triggers_disarm(struct event_triggers *triggers);
void event_triggers_free(struct event_triggers *triggers);
