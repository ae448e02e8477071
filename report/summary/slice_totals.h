/* The durations of slices and of system calls, by name. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"
#include "report/replay/kernel_slices.h"
#include "report/replay/syscall_names.h"
#include "report/summary/durations.h"

struct slice_totals {
	const struct focus *focus;
	struct diagnostics *diagnostics;
	struct nesting nesting;
	struct kernel_slices kernel_slices;
	struct syscall_names syscall_names;
	struct map slices, syscalls;
};

void slice_totals_init(struct slice_totals *totals, const struct focus *focus);
void slice_totals_clear(struct slice_totals *totals);
void slice_totals_take_mark(struct slice_totals *totals, const struct step *step);
void slice_totals_take_kernel(struct slice_totals *totals, const struct step *step);
void slice_totals_take_syscall(struct slice_totals *totals, const struct step *step);
json_t *slice_list_json(struct slice_totals *totals);
json_t *syscall_list_json(struct slice_totals *totals);
/* NULL if there are none of that name. */
struct durations *slice_totals_durations(const struct slice_totals *totals, bool of_syscalls,
					 const struct name *name);
