/* Whether a config asks for a category. `tag` is its ATRACE tag, or 0 if it is not one. */
#pragma once

#include <tracetap/atrace.h>

#include "base/span.h"

bool tracetap_selects_category(struct span track_event_config,
			       const struct tracetap_category *category, uint32_t tag);
/* Whether a TrackEventConfig has this very name in either of its lists. */
bool tracetap_names_category(struct span config, const char *name);
bool tracetap_selects_atrace(struct span ftrace_config, const char *name, uint32_t tag);

/* Takes the next of a category's tags, which commas or spaces separate. */
static inline bool take_tag(struct span *tags, struct span *tag)
{
	size_t start = 0;

	while (start < tags->size && strchr(", ", tags->data[start]))
		start++;

	size_t end = start;
	while (end < tags->size && !strchr(", ", tags->data[end]))
		end++;
	*tag = span_of(tags->data + start, end - start);
	*tags = span_of(tags->data + end, tags->size - end);
	return tag->size > 0;
}
