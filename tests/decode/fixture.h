/* A decoder, generated pages for it, and what it wrote read back as lines of text. */
#pragma once

#include "tests/decode/pages.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define KERNEL_64 ((struct kernel){ 8, 4096 })
#define KERNEL_32 ((struct kernel){ 4, 4096 })
#define FIXTURE_TRACE "trace.pftrace"

struct fixture {
	struct decoder_options options; /* to adjust before the first event is added */
	struct format_text header;
	struct writer *writer;
	struct sequence sequence;
	struct decoder *decoder;
	bool is_ready;
	struct decoder_cpu cpu;
	struct pages pages;
	struct error err;
};

/* Compact and dense, into a large ring. Symbols and strings come from files in the directory. */
void fixture_init(struct fixture *fixture, struct kernel kernel);
void fixture_finish(struct fixture *fixture);
struct decoder *fixture_decoder(struct fixture *fixture);
/* `event` is "group/name". */
void fixture_add(struct fixture *fixture, const char *event, unsigned id, const char *fields,
		 const char *print);
void fixture_add_busy_events(struct fixture *fixture);

/* Decodes the pages made since the last call. */
void fixture_decode(struct fixture *fixture);
/* The buffer's contents, which are also saved as FIXTURE_TRACE. */
struct span fixture_bytes(struct fixture *fixture);
/*
 * Decodes, and gives "TIME PID NAME FIELD=VALUE...\n" for each event and "lost\n" for each marked
 * bundle. Compact events come last in their bundle, and have - for a pid. A bundle that relies on
 * another fails the test.
 */
const char *fixture_events(struct fixture *fixture);

/* Checks FIXTURE_TRACE with an independent decoder; skips the test if that is absent. */
void fixture_assert_decodes_strictly(void);
