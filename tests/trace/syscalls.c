#include "trace/syscalls.h"

#include "tests/support/test.h"

TEST(each_machine_has_its_own_numbers)
{
	ck_assert_int_eq(syscall_number(syscall_abi_of("x86_64"), "sys_openat"), 257);
	ck_assert_int_eq(syscall_number(syscall_abi_of("i686"), "openat"), 295);
	ck_assert_int_eq(syscall_number(syscall_abi_of("aarch64"), "openat"), 56);
	ck_assert_int_eq(syscall_number(syscall_abi_of("armv7l"), "openat"), 322);
	ck_assert_int_eq(syscall_number(syscall_abi_of("riscv64"), "openat"), -1);
	ck_assert_int_eq(syscall_number(SYSCALL_ABI_ARM64, "open"), -1);
	ck_assert_int_eq(syscall_number(SYSCALL_ABI_X86_64, "opena"), -1);
}

TEST(numbers_lead_back_to_names)
{
	ck_assert(span_is(syscall_name(SYSCALL_ABI_X86_64, 0), "read"));
	ck_assert(span_is(syscall_name(SYSCALL_ABI_ARM64, 63), "read"));
	ck_assert_uint_eq(syscall_name(SYSCALL_ABI_ARM64, -1).size, 0);
	ck_assert_uint_eq(syscall_name(SYSCALL_ABI_ARM, 9999).size, 0);
}
