/* A time namespace shifts this process's clocks, and not the times in the kernel's events. */
#pragma once

#include <stdint.h>
#include <time.h>

/* What to add to the kernel's reading of `clock` to get ours. 0 outside a namespace. */
int64_t time_namespace_offset_ns(clockid_t clock);
