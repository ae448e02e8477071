/* Regular expressions from configs. */
#pragma once

#include "base/error.h"

/* 1 if the POSIX extended expression matches all of `text`, 0 if not, -EINVAL if it is none. */
int pattern_matches(const char *expression, const char *text, struct error *err);
