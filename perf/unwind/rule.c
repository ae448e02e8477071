#include "perf/unwind/rule.h"

#include <elf.h>
#include <stddef.h>

#define X0_TO_PC                                                                                  \
	{                                                                                         \
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, \
			23, 24, 25, 26, 27, 28, 29, 30, 31, 32                                    \
	}

const struct unwind_machine unwind_x86_64 = {
	.elf_machine = EM_X86_64,
	.pc = 16,
	.sp = 7,
	.fp = 6,
	.link = 16,
	.spare = 3, /* rbx, in the dynamic linker's resolver */
	.address_mask = UINT64_MAX,
	.sigreturn = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f }, /* mov $15, %rax; syscall */
	.signal_context = 40,
	.signal_order = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 },
	.perf_order = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15 },
	.register_count = 17,
	.perf_mask = 0xff01ff, /* all but the flags and the segments */
};

const struct unwind_machine unwind_arm64 = {
	.elf_machine = EM_AARCH64,
	.pc = 32,
	.sp = 31,
	.fp = 29,
	.link = 30,
	.spare = 29,
	.address_mask = (UINT64_C(1) << 48) - 1,
	.sigreturn = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 }, /* mov x8, #139; svc #0 */
	.signal_context = 128 + 176 + 8, /* siginfo, the start of ucontext, the fault's address */
	.signal_order = X0_TO_PC,
	.perf_order = X0_TO_PC,
	.register_count = 33,
	.perf_mask = (UINT64_C(1) << 33) - 1,
};

#if defined(__x86_64__)
const struct unwind_machine *const unwind_native = &unwind_x86_64;
#elif defined(__aarch64__)
const struct unwind_machine *const unwind_native = &unwind_arm64;
#else
const struct unwind_machine *const unwind_native = NULL;
#endif
