#include "trace/syscalls.h"

#include <fnmatch.h>
#include <stdlib.h>

static const char table[] =
#include "protos/syscalls.inc"
	;

enum syscall_abi syscall_abi_of(const char *machine)
{
	if (strcmp(machine, "x86_64") == 0)
		return SYSCALL_ABI_X86_64;
	if (fnmatch("i[3-6]86", machine, 0) == 0)
		return SYSCALL_ABI_I386;
	if (strcmp(machine, "aarch64") == 0 || strcmp(machine, "arm64") == 0)
		return SYSCALL_ABI_ARM64;
	/* armv8l is what a 32-bit personality on a 64-bit kernel is told. */
	return span_starts_with(span_of_text(machine), "arm") ? SYSCALL_ABI_ARM
							      : SYSCALL_ABI_UNKNOWN;
}

static const char *row_after(const char *row)
{
	return strchrnul(row, '\n') + 1;
}

static struct span name_in(const char *row)
{
	return span_of(row, (size_t)(strchrnul(row, '\t') - row));
}

static int number_in(const char *row, enum syscall_abi abi)
{
	for (unsigned column = 0; column < abi; column++)
		row = strchrnul(row, '\t') + 1;
	return abi == SYSCALL_ABI_UNKNOWN || *row == '-' ? -1 : (int)strtol(row, NULL, 10);
}

int syscall_number(enum syscall_abi abi, const char *name)
{
	if (span_starts_with(span_of_text(name), "sys_"))
		name += strlen("sys_");
	for (const char *row = table; *row; row = row_after(row))
		if (span_is(name_in(row), name))
			return number_in(row, abi);
	return -1;
}

struct span syscall_name(enum syscall_abi abi, int64_t number)
{
	for (const char *row = table; *row && number >= 0; row = row_after(row))
		if (number_in(row, abi) == number)
			return name_in(row);
	return span_of_text("");
}
