/* What was kept and what was lost, for the user and for whoever reads the trace. */
#pragma once

#include "collector/session/sources.h"

/* Events that happened and are in no file, apart from those a ring overwrote. */
uint64_t loss_report_events_lost(const struct writer *writer);
/* Adds notes on buffers that refused or overwrote data. */
void loss_report_note_buffers(struct sources *sources);
/* Writes which processes the recording is about, as trace attributes. */
void loss_report_write_subjects(const struct source_options *options, struct sequence *service);
/* Writes TraceStats, and the notes and totals as trace attributes. */
void loss_report_write(struct sources *sources, struct sequence *service);
