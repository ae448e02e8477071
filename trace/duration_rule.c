#include "trace/duration_rule.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/units.h"

static const char *const words[] = {
	[DURATION_SLICE] = "slice",
	[DURATION_SYSCALL] = "syscall",
	[DURATION_WAIT] = "wait",
};

enum duration_kind duration_rule_kind(const char *text)
{
	text += strspn(text, " ");

	struct span word = span_of(text, strcspn(text, ":<>= "));
	for (enum duration_kind kind = DURATION_SLICE; kind <= DURATION_WAIT; kind++)
		if (span_is(word, words[kind]))
			return kind;
	return 0;
}

static struct span trimmed(const char *start, const char *end)
{
	while (start < end && *start == ' ')
		start++;
	while (start < end && end[-1] == ' ')
		end--;
	return span_of(start, (size_t)(end - start));
}

static int parse(const char *text, struct duration_rule *rule, struct error *err)
{
	static const char *const examples[] = {
		[DURATION_SLICE] = "slice:request>20ms",
		[DURATION_SYSCALL] = "syscall:fsync>20ms",
		[DURATION_WAIT] = "wait>20ms' or 'wait:nginx>20ms",
	};
	const char *rest = text + strspn(text, " ") + strlen(words[rule->kind]);
	const char *limit = strrchr(rest, '>');
	char time[64];

	rest += strspn(rest, " ");
	struct span pattern = limit && *rest == ':' ? trimmed(rest + 1, limit) : span_of_text("*");
	if (!limit || !pattern.size ||
	    (*rest != ':' && (rest != limit || rule->kind != DURATION_WAIT)))
		return error_say(err, EINVAL,
				 "write it as '%s', with the quotes, since a shell takes > for a "
				 "redirection",
				 examples[rule->kind]);
	if (pattern.size >= sizeof(rule->pattern))
		return error_say(err, EINVAL, "a name has at most %zu bytes",
				 sizeof(rule->pattern) - 1);
	memcpy(rule->pattern, pattern.data, pattern.size);
	rule->plain_size = strcspn(rule->pattern, "*?[\\");

	struct span amount = trimmed(limit + 1 + (limit[1] == '='), limit + strlen(limit));
	snprintf(time, sizeof(time), "%.*s", (int)amount.size, amount.data);
	return units_parse_time(time, &rule->limit_ns, err);
}

int duration_rule_parse(const char *text, struct duration_rule *rule, struct error *err)
{
	*rule = (struct duration_rule){ text, duration_rule_kind(text) };
	return parse(text, rule, err) < 0 ? error_wrap(err, "--trigger-on '%.200s'", text) : 0;
}

bool duration_rule_matches(const struct duration_rule *rule, struct span name)
{
	char text[4 * DURATION_NAME_SIZE];

	if (name.size < rule->plain_size ||
	    (name.size && memcmp(name.data, rule->pattern, rule->plain_size) != 0))
		return false;
	/* A name such as "operator[]" is also taken as it stands. */
	if (span_is(name, rule->pattern) || strcmp(rule->pattern + rule->plain_size, "*") == 0)
		return true;
	snprintf(text, sizeof(text), "%.*s", (int)name.size,
		 name.size ? (const char *)name.data : "");
	return fnmatch(rule->pattern, text, 0) == 0;
}
