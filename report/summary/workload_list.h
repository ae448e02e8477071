/* The processes of a finished replay, added up by systemd unit, container and pod. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

json_t *workload_list_json(const struct focus *focus);
