/* The pairs of kernel events that Perfetto makes slices of, under the names that it gives them. */
#pragma once

#include "report/replay/nesting.h"

enum softirq {
	SOFTIRQ_TIMER = 1,
	SOFTIRQ_NET_RX = 3,
	SOFTIRQ_BLOCK = 4,
	SOFTIRQ_HRTIMER = 8,
	SOFTIRQ_KINDS = 10
};

const char *softirq_name(uint64_t vector);

struct kernel_slices {
	const struct replay *replay;
	struct nesting nesting;
	struct map rules; /* by type of event */
	bool wants_threads_only;
};

struct kernel_slice {
	struct slice slice;
	bool is_of_thread; /* the step's; else it is of a CPU or a device */
	bool is_probe;	   /* the user chose the function */
};

void kernel_slices_init(struct kernel_slices *slices, const struct replay *replay);
void kernel_slices_clear(struct kernel_slices *slices);
/* For a kernel event that has no role. True if it finishes a slice. */
bool kernel_slices_take(struct kernel_slices *slices, const struct step *step,
			struct kernel_slice *finished);
