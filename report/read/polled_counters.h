/* Turns what the recorder polled into counters, named after the fields that hold them. */
#pragma once

#include "report/read/batches.h"

void polled_read_system(struct batches *batches, struct span sys_stats, struct clock_time time);
void polled_read_battery(struct batches *batches, struct span battery, struct clock_time time);
void polled_read_processes(struct batches *batches, struct span process_stats,
			   struct clock_time time);
/* Empty for the many whose names end in their unit. */
const char *polled_unit_of(const struct name *name);
