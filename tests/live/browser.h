/* Debian's Chromium as a producer. */
#pragma once

#include "tests/support/shell.h"

/* Shows this HTML from a local file, with no network. */
struct job browser_start(const char *page);
