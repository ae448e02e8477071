/* Turns what the recorder polled into counters, named after the fields that hold them. */
#pragma once

#include "report/read/reader.h"

void polled_read_system(struct reader *reader, struct span sys_stats, struct clock_reading time);
void polled_read_processes(struct reader *reader, struct span process_stats,
			   struct clock_reading time);
