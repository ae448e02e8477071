/* Where names come from. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/symbols/demangle.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static const char *demangled(const char *symbol)
{
	char name[SYMBOL_MOST_NAME];

	snprintf(name, sizeof(name), "%s", symbol);
	demangle(name);
	return test_format("%s", name);
}

TEST(cpp_and_rust_names_are_demangled)
{
	ck_assert_str_eq(demangled("_ZN5cache6lookupERKNSt7__cxx1112basic_stringIcEE"),
			 "cache::lookup");
	ck_assert_str_eq(demangled("_ZNSt6vectorIiSaIiEE9push_backERKi"),
			 "std::vector<int, std::allocator<int> >::push_back");
	ck_assert_str_eq(demangled("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
	ck_assert_str_eq(demangled("_RNvNtCs1234_7mycrate3foo3bar"), "mycrate::foo::bar");
	ck_assert_str_eq(demangled("_Zebra"), "_Zebra");
	ck_assert_str_eq(demangled("main"), "main");
}

/* Each argument is a pair of the one before, so the text doubles 34 times. */
TEST(a_name_that_stands_for_gigabytes_is_cut)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	const char *arguments = "1AIiiE";

	for (int i = 1; i < 35; i++)
		arguments = test_format("%sS0_IS%c_S%c_E", arguments, digits[i], digits[i]);
	ck_assert_uint_eq(strlen(demangled(test_format("_Z1fI%sEvv", arguments))),
			  SYMBOL_MOST_NAME - 1);

	const char *with_pack = test_format("_Z1fI%sDpSZ_Evv", arguments);
	ck_assert_str_eq(demangled(with_pack), with_pack);
}

static void build_library(const char *flags)
{
	test_need_program("cc");
	test_need_program("objcopy");
	test_write_file("lib.c", "int exported(int x) { return x + 1; }\n"
				 "static int hidden(int x) { return x * 3; }\n"
				 "int __exported_alias(int) __attribute__((alias(\"exported\")));\n"
				 "void *keep = hidden;\n");
	shell_ok("cc -shared -fPIC %s -o full lib.c && objcopy --only-keep-debug full lib.debug &&"
		 "objcopy --strip-all full lib.so",
		 flags);
}

static const char *name_at(const char *function)
{
	uint64_t address = strtoull(shell_ok("nm full | grep ' %s$'", function), NULL, 16);
	struct elf_file *file = elf_file_open(open("lib.so", O_RDONLY));
	const char *root = test_keep(realpath(".", NULL));
	struct symbol_table *table =
		symbol_table_read(file, (struct debug_search){ "/lib.so", root });
	char name[SYMBOL_MOST_NAME];
	bool is_found = symbol_table_find(table, address + 2, name);

	symbol_table_free(table);
	elf_file_free(file);
	return is_found ? test_format("%s", name) : "none";
}

TEST(a_stripped_function_never_gets_its_neighbours_name)
{
	build_library("");
	ck_assert_str_eq(name_at("exported"), "exported");
	ck_assert_str_eq(name_at("hidden"), "none");
	shell_ok("cp full lib.so");
	ck_assert_str_eq(name_at("hidden"), "hidden");
}

TEST(a_debug_file_is_found_by_build_id_if_it_matches)
{
	build_library("-Wl,--build-id=0xabcdef0123456789");
	shell_ok("mkdir -p usr/lib/debug/.build-id/ab && cp lib.debug "
		 "usr/lib/debug/.build-id/ab/cdef0123456789.debug");
	ck_assert_str_eq(name_at("hidden"), "hidden");
	shell_ok("cc -shared -fPIC -Wl,--build-id=0x0101 -o "
		 "usr/lib/debug/.build-id/ab/cdef0123456789.debug lib.c");
	ck_assert_str_eq(name_at("hidden"), "none");
}

TEST(a_debug_file_is_found_by_its_link_if_its_checksum_matches)
{
	build_library("-Wl,--build-id=none");
	shell_ok("objcopy --add-gnu-debuglink=lib.debug lib.so");
	ck_assert_str_eq(name_at("hidden"), "hidden");
	shell_ok("mkdir .debug && mv lib.debug .debug");
	ck_assert_str_eq(name_at("hidden"), "hidden");
	shell_ok("echo >>.debug/lib.debug");
	ck_assert_str_eq(name_at("hidden"), "none");
}

TEST(mini_debug_info_adds_to_the_dynamic_symbols)
{
	test_need_program("xz");
	build_library("");
	shell_ok("objcopy -S --keep-symbol=hidden lib.debug mini && xz mini && cp lib.so plain &&"
		 "objcopy --add-section .gnu_debugdata=mini.xz lib.so");
	ck_assert_str_eq(name_at("hidden"), "hidden");
	ck_assert_str_eq(name_at("exported"), "exported");
	shell_ok("head -c 40M /dev/zero | xz -0 >bomb && objcopy --add-section .gnu_debugdata=bomb "
		 "plain lib.so");
	ck_assert_str_eq(name_at("hidden"), "none");
	ck_assert_str_eq(name_at("exported"), "exported");
}
