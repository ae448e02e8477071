/* Asking the kernel for one name gives what its whole list does. */
#include "perf/symbols/kernel_names.h"

#include <stdlib.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"

TEST(a_kernel_address_has_its_functions_name_and_others_have_none)
{
	test_need_kernel();

	uint64_t address =
		strtoull(shell_ok("grep ' hrtimer_nanosleep$' /proc/kallsyms"), NULL, 16);
	char name[SYMBOL_MOST_NAME];

	if (!address)
		test_skip("/proc/kallsyms hides its addresses");

	struct kernel_names *names = kernel_names_new();
	ck_assert(kernel_names_find(names, address + 9, name));
	ck_assert_str_eq(name, "hrtimer_nanosleep");
	ck_assert(!kernel_names_find(names, 0x1000, name));
	ck_assert(!kernel_names_are_hidden(names));
	kernel_names_free(names);
}
