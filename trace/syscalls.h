/* The names and numbers of system calls, as raw_syscalls events carry them. */
#pragma once

#include <stdint.h>

#include "base/span.h"

/* In the order of the table's columns. */
enum syscall_abi {
	SYSCALL_ABI_UNKNOWN, /* has no calls */
	SYSCALL_ABI_X86_64,
	SYSCALL_ABI_I386,
	SYSCALL_ABI_ARM64,
	SYSCALL_ABI_ARM,
};

/* `machine` is that of a utsname. */
enum syscall_abi syscall_abi_of(const char *machine);

/* Takes "read" and "sys_read" alike. -1: there is no such call. */
int syscall_number(enum syscall_abi abi, const char *name);
/* Without "sys_", and empty if there is no such call. Each of these searches the whole table. */
struct span syscall_name(enum syscall_abi abi, int64_t number);
