/* Weighing the folded stacks of a trace. */
#pragma once

#include <regex.h>
#include <stdlib.h>

#include "perf/unwind/rule.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define TRACE "trace.pftrace"

static inline void test_need_unwinder(void)
{
	test_need_kernel();
	if (!unwind_native)
		test_skip("this machine has only the kernel's frame-pointer walk");
}

static inline const char *folded(const char *path, const char *profile)
{
	return shell_ok("tracetap report --folded %s %s", profile, path);
}

/* The sum over the lines whose stacks match an extended regular expression. */
static inline long long weight_of(const char *lines, const char *pattern)
{
	char *rest = test_format("%s", lines);
	long long sum = 0;
	regex_t regex;

	ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
	for (char *line; (line = strtok_r(rest, "\n", &rest));) {
		char *weight = strrchr(line, ' ');

		ck_assert_ptr_nonnull(weight);
		*weight++ = '\0';
		sum += regexec(&regex, line, 0, NULL, 0) == 0 ? atoll(weight) : 0;
	}
	regfree(&regex);
	return sum;
}

/* Some stacks match `part`, and all of those match `whole`. */
static inline void assert_all_match(const char *lines, const char *part, const char *whole)
{
	long long count = weight_of(lines, part);

	ck_assert_msg(count > 0 && weight_of(lines, whole) == count,
		      "%s is not always %s in: %.3000s", part, whole, lines);
}
