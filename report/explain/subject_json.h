/* The explanation of one subject, as the JSON that docs/explain.md describes. */
#pragma once

#include "report/explain/subjects.h"
#include "report/json_values.h"

/* NULL: out of memory. */
json_t *subject_json(struct subjects *subjects, const struct subject *subject);
/* An object with the nanoseconds of each kind that has any. */
json_t *kinds_json(const int64_t by_kind[CAUSE_KINDS]);
