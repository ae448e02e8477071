#include "ftrace/event_name.h"

#include <ctype.h>

#include "base/text.h"
#include "trace/atrace.h"
#include "trace/event_table.h"

#define PATTERN_CHARACTERS EVENT_NAME_CHARACTERS "*?[]"
/* Among thousands of events, a looser match is most often another event altogether. */
#define MOST_TYPOS 2

struct tracefs_path event_name_tidy(struct span text)
{
	static const char *const starts[] = { "/sys/kernel/tracing/", "/sys/kernel/debug/tracing/",
					      "events/" };
	static const char enable[] = "/enable";

	while (text.size && isspace(text.data[text.size - 1]))
		text.size--;
	while (text.size && isspace(text.data[0]))
		text = span_of(text.data + 1, text.size - 1);
	bool is_path = false;
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (!span_starts_with(text, starts[i]))
			continue;
		text = span_of(text.data + strlen(starts[i]), text.size - strlen(starts[i]));
		is_path = true;
	}
	if (text.size > strlen(enable) &&
	    span_is(span_of(text.data + text.size - strlen(enable), strlen(enable)), enable))
		text.size -= strlen(enable) - 1;
	if (text.size && text.data[text.size - 1] == '/') {
		text.size--;
		is_path = true;
	}
	/* A directory right under events/ is a group. */
	bool is_group = is_path && text.size && !memchr(text.data, '/', text.size);
	return tracefs_path("%.*s%s", (int)text.size, (const char *)text.data,
			    is_group ? "/*" : "");
}

bool event_name_parse(const char *text, struct event_name *parsed)
{
	const char *separator = strpbrk(text, "/:");

	parsed->is_bare = !separator;
	snprintf(parsed->group, sizeof(parsed->group), "%.*s",
		 separator ? (int)(separator - text) : 1, separator ? text : "*");
	snprintf(parsed->name, sizeof(parsed->name), "%s", separator ? separator + 1 : text);
	return tracefs_is_name(parsed->group, PATTERN_CHARACTERS) &&
	       tracefs_is_name(parsed->name, PATTERN_CHARACTERS);
}

bool event_name_is_markers(const struct event_name *event)
{
	if (event->is_bare)
		return strcmp(event->name, "print") == 0;
	return strcmp(event->group, "ftrace") == 0 &&
	       (strcmp(event->name, "print") == 0 || strcmp(event->name, "*") == 0);
}

struct guess {
	struct suggestion suggestion;
	bool may_be_event, may_be_group;
	const char *event_title;
	struct tracefs_path best;
};

static bool offer(struct guess *guess, const char *name)
{
	const struct suggestion *suggestion = &guess->suggestion;

	return suggestion_offer(&guess->suggestion, name) && suggestion->distance <= MOST_TYPOS &&
	       2 * suggestion->distance < strlen(suggestion->typed);
}

/* Names are compared alone: with a long group in common, any two would seem close. */
static int offer_event(void *context, const char *group, const char *name)
{
	struct guess *guess = context;

	if (guess->may_be_group && offer(guess, group))
		guess->best = tracefs_path("%s%s/*", guess->event_title, group);
	if (guess->may_be_event && offer(guess, name))
		guess->best = tracefs_path("%s%s/%s", guess->event_title, group, name);
	return 0;
}

/* A word on the command line that is no category arrives as an event. */
static void offer_categories(struct guess *guess, const char *title)
{
	for (struct atrace_category known = { 0 }; atrace_next_category(&known);)
		if (strcmp(known.name, guess->suggestion.typed) != 0 && offer(guess, known.name))
			guess->best = tracefs_path("%s%s", title, known.name);
}

struct tracefs_path spelling_guess(struct tracefs_instance *top, const struct event_name *typed,
				   enum spelling_place place)
{
	bool is_group = strcmp(typed->name, "*") == 0;
	struct guess guess = {
		.suggestion.typed = is_group ? typed->group : typed->name,
		.may_be_event = !is_group,
		.may_be_group = (is_group || typed->is_bare) && place != SPELT_AS_TRIGGER,
		.event_title = place == SPELT_AS_CATEGORY ? "the event " : "",
	};
	struct typed_event known;

	/* An event that other kernels have is no misspelling. */
	if (place != SPELT_AS_CATEGORY && event_table_find(typed->group, typed->name, &known))
		return guess.best;
	if (place != SPELT_AS_CATEGORY && typed->is_bare &&
	    event_table_find_name(typed->name, &known))
		return guess.best;
	if (typed->is_bare && place != SPELT_AS_TRIGGER)
		offer_categories(&guess, place == SPELT_AS_CATEGORY ? "" : "the category ");
	offer_event(&guess, "ftrace", "print");
	tracefs_each_event(top, "*", "*", offer_event, &guess);
	return guess.best;
}
