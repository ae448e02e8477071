/* Turns the pages of a CrashFile into packets. */
#pragma once

#include "protos/crash.pb-c.h"
#include "trace/writer.h"

/* Whatever cannot be decoded goes to the writer's account of losses. */
int crash_decode(const CrashFile *file, struct sequence *sequence, struct error *err);
/* Has the importer keep events from before the trace's start. */
void crash_write_stats(struct sequence *sequence);
