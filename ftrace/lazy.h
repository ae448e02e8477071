/*
 * --lazy: events stay in the kernel's rings until a file needs them, and are then decoded into the
 * recording's own ring, where the next file finds them too. The two act as one ring, which begins
 * where every CPU's events are whole. All before that counts as overwritten.
 */
#pragma once

#include "ftrace/decoder_sink.h"

struct lazy_rings;

struct lazy_rings *lazy_rings_new(struct setup *setup, struct decoder_sink *sink,
				  struct error *err);
void lazy_rings_free(struct lazy_rings *rings); /* NULL is fine */

/* For a buffer that a trigger needs read as events come. Its pages then wait in our memory. */
struct page_sink *lazy_rings_sink_for(struct lazy_rings *rings, const struct ftrace_buffer *buffer);
/* Decodes all that was written before this call. */
void lazy_rings_read(struct lazy_rings *rings);

/*
 * These find out how far the kernel has overwritten, so that older names can be forgotten. The
 * first asks one CPU at each call, and so costs the same on any machine.
 */
void lazy_rings_survey_next(struct lazy_rings *rings, const struct ftrace_buffer *buffer);
void lazy_rings_survey_all(struct lazy_rings *rings);

/* As in struct seen. NULL gives 0. */
uint64_t lazy_rings_unread_from_ns(const struct lazy_rings *rings);
