/* Puts damaged files through all that reads them. The fuzzer and the property test share this. */
#pragma once

#include <elf.h>
#include <sys/auxv.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "perf/symbols/demangle.h"
#include "perf/unwind/cursor.h"
#include "perf/unwind/rule_finder.h"

/* A small real library, which every 64-bit process has. Empty elsewhere. */
static inline struct span own_vdso_bytes(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!header || !unwind_native)
		return span_of(NULL, 0);
	return span_of(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
}

/* The file's bytes stand in for a stack. */
static inline void exercise_rule(const struct unwind_rule *rule, struct span stack)
{
	struct stack_window window = { 0x1000, stack };
	struct unwind_cursor cursor = { unwind_native };

	for (unsigned i = 0; i < unwind_native->register_count; i++)
		unwind_cursor_set(&cursor, i, window.address + 8 * i);
	for (int i = 0; i < 4 && unwind_cursor_step(&cursor, rule, &window) == UNWIND_STEPPED; i++)
		continue;
}

/* Returns how many rules and names it found. */
static inline size_t exercise_elf(struct span bytes)
{
	struct elf_file *file = elf_file_of_bytes(bytes.data, bytes.size);

	if (!file)
		return 0;

	struct rule_finder *finder = rule_finder_new(unwind_native);
	struct eh_frame_index index = eh_frame_index_read(file);
	struct symbol_table *symbols =
		symbol_table_read(file, (struct debug_search){ "/absent/file", "/absent" });
	char name[SYMBOL_MOST_NAME];
	size_t found = 0;

	for (uint64_t address = 0; address < MIN(bytes.size, 16 * KIB); address += 61) {
		uint64_t function;
		struct unwind_rule rule =
			rule_finder_find(finder, file, &index, address, &function);

		exercise_rule(&rule, bytes);
		found += rule.kind != RULE_UNKNOWN;
		if (symbol_table_find(symbols, address, name)) {
			demangle(name);
			found++;
		}
	}
	symbol_table_free(symbols);
	eh_frame_index_release(&index);
	rule_finder_free(finder);
	elf_file_free(file);
	return found;
}

/* `patches` are triples: an offset of two bytes, and what to put there. */
static inline size_t exercise_patched_vdso(struct span patches)
{
	struct span vdso = own_vdso_bytes();
	AUTO_FREE uint8_t *copy = vdso.size ? malloc(vdso.size) : NULL;

	if (!copy)
		return 0;
	memcpy(copy, vdso.data, vdso.size);
	for (size_t i = 0; i + 3 <= patches.size; i += 3)
		copy[(patches.data[i] | patches.data[i + 1] << 8) % vdso.size] =
			patches.data[i + 2];
	return exercise_elf(span_of(copy, vdso.size));
}
