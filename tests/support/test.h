/*
 * Check tests that register themselves. Each runs in its own process, in an empty directory that
 * is removed afterwards, with the built tracetap and tests/programs/ first on PATH, and with
 * sockets and state directories of its own. Run them from the top of the checkout.
 */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

#define TEST(name) TEST_LOOP(name, 1)

/* Runs `count` times, with `_i` counting from 0. */
#define TEST_LOOP(name, count)                                                 \
	static void name(int _i);                                              \
	__attribute__((constructor)) static void name##_register(void)         \
	{                                                                      \
		static const TTest test = { #name, name, __FILE__, __LINE__ }; \
		test_register(&test, count);                                   \
	}                                                                      \
	static void name(int _i __attribute__((unused)))

#define assert_contains(text, part)                                                         \
	do {                                                                                \
		const char *text_ = (text);                                                 \
		const char *part_ = (part);                                                 \
		ck_assert_msg(strstr(text_, part_), "no \"%s\" in: %.1500s", part_, text_); \
	} while (0)

#define assert_lacks(text, part)                                                          \
	do {                                                                              \
		const char *text_ = (text);                                               \
		const char *part_ = (part);                                               \
		ck_assert_msg(!strstr(text_, part_), "\"%s\" in: %.1500s", part_, text_); \
	} while (0)

/* For calls that return a negative number and fill in the struct error `err`. */
#define assert_ok(call, err)                                              \
	do {                                                              \
		long result_ = (call);                                    \
		ck_assert_msg(result_ >= 0, "%s: %s", #call, (err).text); \
	} while (0)

void test_register(const TTest *test, int count);

/* Ends the test and reports it as skipped. */
_Noreturn void test_skip(const char *format, ...) PRINTF_LIKE(1, 2);
/* What follows has a result of its own: the trace processor's view of what the test asserted. */
void test_begin_import(void);
/* Waits for the other tests to end, and keeps more from starting. For those that load the machine.
 */
void test_run_alone(void);
void test_need_program(const char *name);
/* Skips unless root; else enters a private mount namespace with tracefs at TEST_TRACEFS. */
void test_need_kernel(void);
/* The same, but only in a throwaway guest, where a test may change the whole machine. */
void test_need_guest(void);

#define TEST_TRACEFS "/sys/kernel/tracing"

/* Memory from these lasts until the test ends. */
void *test_keep(void *memory);
char *test_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *test_read_file(const char *path, size_t *size); /* NUL-terminated; size may be NULL */
const char *test_getenv(const char *name);	      /* which must be set */
const char *test_source_path(const char *relative);   /* in the checkout */
const char *test_shared_path(const char *relative);   /* in ../shared; skips if that is absent */

void test_write_file(const char *path, const char *text);
void test_write_bytes(const char *path, const void *data, size_t size);

/* Seeded randomness for property tests; any seed will do as the first state. */
uint64_t test_random(uint64_t *state);

/* Waits for a condition to come true, for a generous time. */
#define test_wait_until(condition)                               \
	for (int waited_ms_ = 0; !(condition); waited_ms_ += 10) \
	test_pause(waited_ms_, #condition, __FILE__, __LINE__)

void test_pause(int waited_ms, const char *condition, const char *file, int line);
