/* The program's categories and the ATRACE tags, and which recordings want each. */
#pragma once

#include <tracetap/atrace.h>

#include "base/span.h"

#define ATRACE_TAG_COUNT 28
#define MAX_CATEGORY_NAME 128

/* A category's state_ is the mask of the slots that record it. */
extern struct tracetap_category tracetap_atrace_categories[ATRACE_TAG_COUNT];

/* These need the library's lock. */
void tracetap_categories_refresh(void);
/* Writes the fields of a TrackEventDescriptor, as many as fit before `limit`. */
uint8_t *tracetap_categories_put(uint8_t *out, const uint8_t *limit);
