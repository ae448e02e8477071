/*
 * tracetap, but its own allocations fail from number STARVE_FROM on, STARVE_COUNT times. The
 * Makefile has the linker send them here.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/commands/programs.h"

static atomic_ulong allocations;
static unsigned long first_failure, failure_count;

static bool must_fail(void)
{
	bool fails = ++allocations - first_failure < failure_count;

	if (fails)
		errno = ENOMEM;
	return fails;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */
#define STARVE(name, parameters, arguments)                          \
	void *__real_##name parameters;                              \
	void *__wrap_##name parameters;                              \
	void *__wrap_##name parameters                               \
	{                                                            \
		return must_fail() ? NULL : __real_##name arguments; \
	}

STARVE(malloc, (size_t size), (size))
STARVE(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
STARVE(calloc, (size_t count, size_t size), (count, size))
STARVE(realloc, (void *old, size_t size), (old, size))
STARVE(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
STARVE(strdup, (const char *text), (text))
STARVE(strndup, (const char *text, size_t size), (text, size))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */

int main(int argc, char **argv)
{
	first_failure = strtoul(getenv("STARVE_FROM") ?: "0", NULL, 10);
	failure_count = strtoul(getenv("STARVE_COUNT") ?: "0", NULL, 10);

	int status = program_dispatch(argc, argv);
	fprintf(stderr, "allocations: %lu\n", (unsigned long)allocations);
	return status;
}
