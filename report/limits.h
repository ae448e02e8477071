/* Every bound on what a trace can make the reader do. docs/report.md states them. */
#pragma once

#include "base/macros.h"

/* Past these, the trace is refused. */
#define LIMIT_PACKET_BYTES (64 * MIB) /* once inflated; a longer plain one counts as damage */
#define LIMIT_INFLATION_RATIO 250     /* of the whole trace, once past the allowance */
#define LIMIT_INFLATION_ALLOWANCE (256 * MIB)
#define LIMIT_BUNDLE_EVENTS 2000000
#define LIMIT_BATCHES 16000000
#define LIMIT_OVERLAP_BYTES (1024 * MIB) /* of batches that cover the same moment */
#define LIMIT_THREADS 4000000

/* Past these, the rest is left out with a warning. */
#define LIMIT_CPUS 4096
#define LIMIT_NAME_BYTES (128 * MIB)
#define LIMIT_CLOCKS 64
#define LIMIT_CLOCK_READINGS 8000000
#define LIMIT_SEQUENCES 250000
#define LIMIT_INTERNED 1000000
#define LIMIT_TRACKS 1000000
#define LIMIT_EVENT_TYPES 20000
#define LIMIT_INTERRUPT_EVENTS 256
#define LIMIT_FILES 1000000
#define LIMIT_FILE_USERS 2000000
#define LIMIT_GROUPS 100000 /* slice names, counters, system calls */
#define LIMIT_OPEN_SLICES 1000000
#define LIMIT_SLICE_DEPTH 512
#define LIMIT_FUNCTIONS 2000000
#define LIMIT_STACK_DEPTH 1024
#define LIMIT_STACK_FRAMES 64000000 /* in all distinct stacks */
#define LIMIT_STACK_PARTS 8000000
#define LIMIT_TIMEBASES 64
#define LIMIT_TRIGGERS 1000
#define LIMIT_KINDS_OF_WAIT 4000000 /* that differ in waker, function or file */

/* Past these, a text or a list is cut short. */
#define LIMIT_NAME_LENGTH (4 * KIB)
#define LIMIT_FIELDS 128
#define LIMIT_SYMBOLS 65535
#define LIMIT_KEPT_TURNS 2000000 /* on all CPUs, to tell who held them during a wait */
#define LIMIT_WORST 1000	 /* wake-ups, and steps of a command */

/* Times and durations are below this, so that no sum or difference of two overflows. */
#define LIMIT_TIME (INT64_C(1) << 62)
