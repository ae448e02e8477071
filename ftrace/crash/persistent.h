/*
 * persistent_instance: the recording's events also go to a buffer that survives a reset. Nothing
 * reads it, since that would leave little for the crash.
 */
#pragma once

#include "ftrace/crash/marker_relay.h"
#include "ftrace/setup.h"

struct persistent_buffer;

/*
 * After setup_enable. `saved` is called on the loop once the next boot could read the buffer. NULL,
 * after a note, if it cannot be armed.
 */
struct persistent_buffer *persistent_arm(struct setup *setup, struct marker_relay *relay,
					 struct source *source,
					 void (*saved)(struct source *source));
/* Empties it: a recording that ends in order leaves no crash. Before setup_release; NULL is fine.
 */
void persistent_free(struct persistent_buffer *buffer);
