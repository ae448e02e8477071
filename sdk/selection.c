#include "sdk/selection.h"

#include <errno.h> /* program_invocation_name */
#include <fnmatch.h>
#include <limits.h>

#include "protos/wire.h"

/* Perfetto tries the more exact patterns first, whichever list they are in. */
enum sdk_round {
	ROUND_EXACT,
	ROUND_PREFIX,
	ROUND_STAR,
};

static bool matches(struct span pattern, struct span name, enum sdk_round round)
{
	size_t size = pattern.size;

	if (size == 0 || pattern.data[size - 1] != '*')
		return size == name.size && memcmp(pattern.data, name.data, size) == 0;
	return round >= (size == 1 ? ROUND_STAR : ROUND_PREFIX) && name.size >= size - 1 &&
	       memcmp(pattern.data, name.data, size - 1) == 0;
}

static bool lists(struct span config, uint32_t list, struct span name, enum sdk_round round)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, config)
		if (field.number == list && field.type == WIRE_BYTES &&
		    matches(field.bytes, name, round))
			return true;
	return false;
}

static bool lists_a_tag(struct span config, uint32_t list, struct span tags, enum sdk_round round)
{
	struct span tag;

	while (take_tag(&tags, &tag))
		if (lists(config, list, tag, round))
			return true;
	return false;
}

static bool is_off_by_default(struct span config, struct span tags)
{
	struct span tag;

	if (wire_find(config, FIELD_TrackEventConfig_disabled_tags).number ||
	    wire_find(config, FIELD_TrackEventConfig_enabled_tags).number)
		return false;
	while (take_tag(&tags, &tag))
		if (span_is(tag, "slow") || span_is(tag, "debug"))
			return true;
	return false;
}

bool tracetap_names_category(struct span config, const char *name)
{
	return lists(config, FIELD_TrackEventConfig_enabled_categories, span_of_text(name),
		     ROUND_EXACT) ||
	       lists(config, FIELD_TrackEventConfig_disabled_categories, span_of_text(name),
		     ROUND_EXACT);
}

bool tracetap_selects_category(struct span track_event_config,
			       const struct tracetap_category *category, uint32_t tag)
{
	struct span config = track_event_config;
	struct span name = span_of_text(category->name);
	struct span tags = span_of_text(category->tags ?: "");
	enum sdk_round last = tag == ATRACE_TAG_ALWAYS ? ROUND_EXACT : ROUND_STAR;

	for (enum sdk_round round = ROUND_EXACT; round <= last; round++) {
		if (lists(config, FIELD_TrackEventConfig_enabled_categories, name, round))
			return true;
		if (lists(config, FIELD_TrackEventConfig_disabled_categories, name, round) ||
		    lists_a_tag(config, FIELD_TrackEventConfig_disabled_tags, tags, round) ||
		    is_off_by_default(config, tags))
			return false;
		if (lists_a_tag(config, FIELD_TrackEventConfig_enabled_tags, tags, round))
			return true;
	}
	return true;
}

static bool names_this_program(struct span app)
{
	char pattern[PATH_MAX];

	if (app.size == 0 || app.size >= sizeof(pattern))
		return false;
	memcpy(pattern, app.data, app.size);
	pattern[app.size] = '\0';
	return fnmatch(pattern, program_invocation_name, 0) == 0 ||
	       fnmatch(pattern, program_invocation_short_name, 0) == 0;
}

bool tracetap_selects_atrace(struct span ftrace_config, const char *name, uint32_t tag)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, ftrace_config) {
		switch (field.number) {
		case FIELD_FtraceConfig_atrace_categories:
		case FIELD_FtraceConfig_atrace_categories_prefer_sdk:
			/* Later versions of Android gave the last bit to "thermal". */
			if (span_is(field.bytes, name) ||
			    (tag == ATRACE_TAG_SYSPROP && span_is(field.bytes, "thermal")))
				return true;
			break;
		case FIELD_FtraceConfig_atrace_apps:
			if (tag == ATRACE_TAG_APP && names_this_program(field.bytes))
				return true;
			break;
		default:
			break;
		}
	}
	return tag == ATRACE_TAG_ALWAYS;
}
