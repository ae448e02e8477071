#include "base/pattern.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define LONGEST_EXPRESSION 1024
/* About a millisecond. Names are short, so only an expression that backtracks wildly needs more. */
#define MOST_STEPS 100000
#define MOST_HEAP_KB 1024
/* The last two read \u0041 and $ as ECMAScript does. */
#define SYNTAX (PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY)

static int match(const pcre2_code *code, const char *text)
{
	pcre2_match_context *limits = pcre2_match_context_create(NULL);
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);
	int result = PCRE2_ERROR_NOMEMORY;

	if (limits && data) {
		pcre2_set_match_limit(limits, MOST_STEPS);
		pcre2_set_heap_limit(limits, MOST_HEAP_KB);
		result = pcre2_match(code, (PCRE2_SPTR)text, strlen(text), 0, 0, data, limits);
	}
	pcre2_match_data_free(data);
	pcre2_match_context_free(limits);
	return result;
}

int pattern_matches(const char *expression, const char *text, struct error *err)
{
	PCRE2_UCHAR cause[128];
	PCRE2_SIZE offset;
	int result;

	if (strlen(expression) > LONGEST_EXPRESSION)
		return error_say(err, EINVAL, "a regular expression is longer than %d bytes",
				 LONGEST_EXPRESSION);

	pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, strlen(expression), SYNTAX,
					 &result, &offset, NULL);
	if (code) {
		result = match(code, text);
		pcre2_code_free(code);
		if (result >= PCRE2_ERROR_NOMATCH)
			return result >= 0;
	}
	pcre2_get_error_message(result, cause, sizeof(cause));
	return error_say(err, EINVAL, "regular expression '%s': %s", expression, (char *)cause);
}
