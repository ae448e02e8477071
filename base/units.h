/* Sizes, times and counts as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "500ms", "10s", "1.5m", "2h", "7d" or "0". */
int units_parse_time(const char *text, uint64_t *ns, struct error *err);
/* "512kb", "32m", "1GiB" or "0", in powers of 1024. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);

/* Returned by value, so that units_size(n).text can stand in a printf. */
struct units_text {
	char text[32];
};

struct units_text units_size(uint64_t bytes);  /* "12.3 MiB" */
struct units_text units_time(uint64_t ns);     /* "1.25 ms" */
struct units_text units_count(uint64_t count); /* "1,234,567" */
