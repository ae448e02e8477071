/* A damaged, huge or shrinking file costs its own names, and nothing else. */
#include <fcntl.h>
#include <sys/resource.h>

#include "base/file.h"
#include "perf/symbols/perf_map.h"
#include "tests/perf/exercise.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static struct span need_vdso(void)
{
	struct span vdso = own_vdso_bytes();

	if (!vdso.size)
		test_skip("there is no 64-bit vdso to damage");
	return vdso;
}

static long peak_kib(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

TEST(random_damage_is_survived)
{
	struct span vdso = need_vdso();
	uint64_t seed = 15;

	ck_assert_uint_gt(exercise_elf(vdso), 0);
	for (int round = 0; round < 150; round++) {
		uint64_t patches[12];

		for (size_t i = 0; i < ARRAY_SIZE(patches); i++)
			patches[i] = test_random(&seed);
		exercise_patched_vdso(span_of(patches, sizeof(patches)));
		exercise_elf(span_of(vdso.data, test_random(&seed) % vdso.size));
	}
}

/* A file with one function at 0x1000, whose FDE has these instructions. */
static struct unwind_rule rule_after(struct span instructions)
{
	static const uint8_t cie[] = { 20, 0,	 0,  0, 0,    0,    0, 0, 1,	'z', 'R', 0,
				       1,  0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1,   0,	  0 };
	size_t size = sizeof(cie) + 17 + instructions.size;
	uint8_t *bytes = test_keep(calloc(1, size));
	uint32_t fde[] = { 13 + instructions.size, sizeof(cie) + 4, 0x1000 - sizeof(cie) - 8,
			   0x100 };
	struct elf_file file = { -1,
				 bytes,
				 size,
				 .machine = EM_X86_64,
				 .is_64_bit = true,
				 .segments = { { 0, 0, size } },
				 .segment_count = 1,
				 .eh_frame = { 0, 0, size } };
	struct rule_finder *finder = rule_finder_new(&unwind_x86_64);
	uint64_t function = 0;

	memcpy(mempcpy(bytes, cie, sizeof(cie)), fde, sizeof(fde));
	memcpy(bytes + sizeof(cie) + 17, instructions.data, instructions.size);

	struct eh_frame_index index = eh_frame_index_read(&file);
	struct unwind_rule rule = rule_finder_find(finder, &file, &index, 0x1010, &function);
	ck_assert_uint_eq(function, rule.kind == RULE_UNKNOWN ? 0 : 0x1000);
	eh_frame_index_release(&index);
	rule_finder_free(finder);
	return rule;
}

TEST(unwind_rules_that_would_take_gigabytes_are_not_run)
{
	static uint8_t remembers[100000];
	long before = peak_kib();

	ck_assert_int_eq(rule_after(span_of("\x0e\x30", 2)).cfa_offset, 0x30);
	/* DW_CFA_undefined, of register 100,000,000 */
	ck_assert_int_eq(rule_after(span_of("\x07\x80\xc2\xd7\x2f", 5)).kind, RULE_UNKNOWN);
	memset(remembers, 0x0a, sizeof(remembers));
	ck_assert_int_eq(rule_after(span_of(remembers, sizeof(remembers))).kind, RULE_UNKNOWN);
	ck_assert_int_lt(peak_kib() - before, 32 * 1024);
}

static struct elf_file *open_path(const char *path)
{
	struct stat status;

	return elf_file_open(untrusted_file_open(AT_FDCWD, path, 0, &status));
}

static bool remember_first(void *context, const char *name, uint64_t address, bool is_indirect)
{
	(void)name;
	(void)is_indirect;
	*(uint64_t *)context = address;
	return false;
}

TEST(a_file_that_shrinks_or_is_rewritten_gives_no_names)
{
	struct span vdso = need_vdso();
	char name[SYMBOL_MOST_NAME];
	uint64_t address = 0;

	test_write_bytes("lib", vdso.data, vdso.size);

	struct elf_file *file = open_path("lib");
	struct symbol_table *symbols = symbol_table_read(file, (struct debug_search){ "lib", "" });
	symbol_table_visit(symbols, remember_first, &address);
	ck_assert(symbol_table_find(symbols, address, name));
	ck_assert_int_eq(truncate("lib", 100), 0);
	ck_assert(!symbol_table_find(symbols, address, name));
	shell_ok("yes | head -c %zu >lib; touch -d 2001-01-01 lib", vdso.size);
	ck_assert(!symbol_table_find(symbols, address, name));
	symbol_table_free(symbols);
	elf_file_free(file);
}

TEST(tables_that_claim_gigabytes_are_left_unread)
{
	struct span vdso = need_vdso();
	uint8_t *bytes = memcpy(test_keep(malloc(vdso.size)), vdso.data, vdso.size);
	Elf64_Ehdr *header = (void *)bytes;
	Elf64_Shdr *sections = (void *)(bytes + header->e_shoff);
	long before = peak_kib();

	for (int i = 0; i < header->e_shnum; i++)
		sections[i].sh_size = UINT64_C(3) << 30;
	for (int has_sections = 1; has_sections >= 0; has_sections--) {
		header->e_shnum *= has_sections; /* 0 says that the count is in the first section */
		test_write_bytes("huge", bytes, vdso.size);
		ck_assert_int_eq(truncate("huge", INT64_C(400) << 30), 0);

		struct elf_file *file = open_path("huge");
		ck_assert_ptr_nonnull(file);

		struct symbol_table *symbols =
			symbol_table_read(file, (struct debug_search){ "huge", "" });
		uint64_t address = 0;
		symbol_table_visit(symbols, remember_first, &address);
		ck_assert_uint_eq(address, 0);
		symbol_table_free(symbols);
		elf_file_free(file);
	}
	ck_assert_int_lt(peak_kib() - before, 32 * 1024);
}

TEST(only_regular_files_are_opened)
{
	shell_ok("mkfifo pipe; mkdir folder; : >empty");
	ck_assert_ptr_null(open_path("pipe"));
	ck_assert_ptr_null(open_path("folder"));
	ck_assert_ptr_null(open_path("empty"));
}

static const char *jit_name(const struct perf_map *map, uint64_t address)
{
	char name[SYMBOL_MOST_NAME];

	return perf_map_find(map, address, name) ? test_format("%s", name) : "none";
}

static struct perf_map *open_map(void)
{
	struct perf_map *map = perf_map_new(open(".", O_PATH), 7, geteuid());

	perf_map_update(map);
	return map;
}

TEST(a_perf_map_is_followed_as_it_grows_and_shrinks)
{
	struct perf_map *map = open_map();

	ck_assert_str_eq(jit_name(map, 0x100), "none");
	shell_ok("printf '100 20 first one\\r\\nnonsense\\n0x200 0x10 second\\n300 10 hal' "
		 ">perf-7.map");
	perf_map_update(map);
	ck_assert_str_eq(jit_name(map, 0x11f), "first one");
	ck_assert_str_eq(jit_name(map, 0x120), "none");
	ck_assert_str_eq(jit_name(map, 0x200), "second");
	ck_assert_str_eq(jit_name(map, 0x300), "none");
	shell_ok("{ echo f; echo f8 10 newer; head -c 200000 /dev/zero; echo; "
		 "seq 1000 9000 | sed 's/.*/&0 8 f&/'; } >>perf-7.map");
	perf_map_update(map);
	ck_assert_str_eq(jit_name(map, 0x300), "half");
	ck_assert_str_eq(jit_name(map, 0x104), "newer");
	ck_assert_str_eq(jit_name(map, 0x110), "first one");
	ck_assert_str_eq(jit_name(map, 0x47114), "f4711");
	shell_ok("echo 100 8 anew >perf-7.map");
	perf_map_update(map);
	ck_assert_str_eq(jit_name(map, 0x100), "anew");
	ck_assert_str_eq(jit_name(map, 0x200), "none");
	perf_map_free(map);
}

TEST(a_perf_map_that_is_a_link_or_a_strangers_is_ignored)
{
	shell_ok("echo 100 20 secret >other; ln -s other perf-7.map");

	struct perf_map *map = open_map();
	ck_assert_str_eq(jit_name(map, 0x100), "none");
	if (geteuid() == 0) {
		shell_ok("mv other perf-7.map; chown 4711 perf-7.map");
		perf_map_update(map);
		ck_assert_str_eq(jit_name(map, 0x100), "none");
	}
	perf_map_free(map);
}
