/* The command that shows a part of a trace in Perfetto's UI. */
#pragma once

#include <stdint.h>

/* A new string, quoted for a shell. Times count from the trace's start. NULL: it was stdin. */
char *open_command_text(const char *path, int64_t from_ns, int64_t to_ns);
