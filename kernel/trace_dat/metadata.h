/* The packets of a converted trace.dat that hold no events. */
#pragma once

#include "kernel/trace_dat/convert.h"
#include "kernel/trace_dat/file.h"
#include "trace/writer.h"

/* Also notes what is amiss with the file's clocks. */
void dat_write_head(const struct dat_file *file, struct notes *notes, struct sequence *sequence);
/* Names the threads whose int32_t ids are keys of `tids`. */
void dat_write_names_and_date(const struct dat_file *file, const struct map *tids,
			      uint64_t first_ns, struct sequence *sequence);
/* `lost` has a count for each CPU. */
void dat_write_tail(const struct dat_conversion *conversion, const uint64_t lost[DAT_MOST_CPUS],
		    struct sequence *sequence);
