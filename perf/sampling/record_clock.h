/* The clock of the kernel's records: CLOCK_MONOTONIC, as it reads outside any time namespace. */
#pragma once

#include <stdint.h>

uint64_t record_clock_ns(void);
