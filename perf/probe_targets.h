/* Where the functions that --probe names are. */
#pragma once

#include "base/array.h"
#include "trace/source.h"

typedef ARRAY(struct function_probe) function_probe_list;

/*
 * `request` is FUNCTION, of the kernel, or PATH:FUNCTION. It adds a probe for each function of that
 * name, and must outlive the list.
 */
int probe_targets_add(function_probe_list *probes, const char *request, struct notes *notes,
		      struct error *err);
void probe_targets_release(function_probe_list *probes);
