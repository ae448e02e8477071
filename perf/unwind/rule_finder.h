/* Works out the rule for an address, which takes microseconds: callers keep the result. */
#pragma once

#include "perf/unwind/eh_frame.h"
#include "perf/unwind/rule.h"

struct rule_finder;

struct rule_finder *rule_finder_new(const struct unwind_machine *machine); /* NULL: no memory */
void rule_finder_free(struct rule_finder *finder);

/*
 * `address` is that of an instruction about to run, or a return address less one. *function becomes
 * the start of the function around it, if the file says.
 */
struct unwind_rule rule_finder_find(struct rule_finder *finder, const struct elf_file *file,
				    const struct eh_frame_index *index, uint64_t address,
				    uint64_t *function);
