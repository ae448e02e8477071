/* Regular expressions from configs. */
#pragma once

#include "base/error.h"

/* 1 if the ECMAScript expression matches all of `text`, 0 if not. -EINVAL if it is no expression,
 * or takes too long. */
int pattern_matches(const char *expression, const char *text, struct error *err);
