/* What a client may ask for. Root may ask for anything, and so may the service's own user. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "protos/config.pb-c.h"

bool permissions_are_full(uid_t uid);
/* Refuses what would name a path, or take more memory than a client may have. */
int permissions_check_config(uid_t uid, const TraceConfig *config, struct error *err);
/* Refuses a descriptor to which a write by root means more than storing the bytes. */
int permissions_check_output(uid_t uid, int fd, struct error *err);
