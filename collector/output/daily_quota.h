/*
 * What all runs on this machine have used in the last 24 hours, by account. docs/unattended.md has
 * the file format. Every call takes a lock and may block.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define DAILY_QUOTA_BYTES "bytes"
#define DAILY_QUOTA_NO_LIMIT UINT64_MAX

struct daily_quota_balance {
	uint64_t used;		/* before the charge */
	unsigned damaged_lines; /* dropped; the rest of the file still counts */
};

/*
 * Adds `amount`, which may be 0, or negative to give back part of an earlier charge. -EDQUOT, and
 * no charge, if `limit` has already been reached. `balance` may be NULL.
 */
int daily_quota_charge(const char *account, int64_t amount, uint64_t limit,
		       struct daily_quota_balance *balance, struct error *err);
int daily_quota_reset(struct error *err);
