/* A tar archive of several machines' traces, as Perfetto merges them. It may be packed as a whole.
 */
#pragma once

#include "report/diagnostics.h"

/*
 * Copies the traces of one machine to an unlinked file, and returns that. The machine is the one
 * called `*machine`, which then becomes NULL, or else the first. -1: `fd` is no regular file with
 * an archive in it and is as it was, or see the diagnostics.
 */
int archive_extract_machine(int fd, const char **machine, struct diagnostics *diagnostics);
