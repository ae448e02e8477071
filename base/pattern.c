#include "base/pattern.h"

#include <regex.h>
#include <string.h>

/* regcomp recurses on nesting, and its time grows faster than the expression. */
#define LONGEST_EXPRESSION 1024

int pattern_matches(const char *expression, const char *text, struct error *err)
{
	regex_t compiled;
	regmatch_t match;

	if (strlen(expression) > LONGEST_EXPRESSION)
		return error_say(err, EINVAL, "a regular expression is longer than %d bytes",
				 LONGEST_EXPRESSION);

	int code = regcomp(&compiled, expression, REG_EXTENDED);
	if (code) {
		char cause[128];

		regerror(code, &compiled, cause, sizeof(cause));
		return error_say(err, EINVAL, "regular expression '%s': %s", expression, cause);
	}
	/* POSIX finds the leftmost, longest match, so a whole one is never missed. */
	int matches = regexec(&compiled, text, 1, &match, 0) == 0 && match.rm_so == 0 &&
		      text[match.rm_eo] == '\0';
	regfree(&compiled);
	return matches;
}
