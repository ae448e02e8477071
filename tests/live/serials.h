/*
 * Numbered kernel events, to show that none is missing or repeated: the test renames itself to
 * each number in turn, on one CPU. Every kernel has the event, and other programs cannot add any.
 */
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define SERIALS_SMALL_RING "buffers { size_kb: 64 } "
#define SERIALS_STREAM "write_into_file: true file_write_period_ms: 100 "

/* Writes config.pbtxt: these TraceConfig fields, the source, and a buffer if they name none. */
void serials_configure(const char *fields);
/* The same, and starts recording it with these arguments. */
struct job serials_record(const char *arguments, const char *fields);

/* Goes on from the last number, and returns the new last one. The first is 1. */
unsigned serials_emit(unsigned count);

struct serial_range {
	unsigned first, last; /* 0 if there are none */
};

/* Fails the test unless the file's numbers follow each other with no gap. */
struct serial_range serials_in(const char *path);
void serials_assert_range(const char *path, unsigned first, unsigned last);
/* Gaps are allowed. */
unsigned serials_count(const char *path);

/* The value of a numeric trace attribute, which must be there. */
int64_t serials_attribute(const char *path, const char *key);
uint64_t serials_file_size(const char *path);
