/* How to get from one address in a function to its caller. Registers have DWARF's numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UNWIND_REGISTERS 33

/* What the unwinder knows of an instruction set. */
struct unwind_machine {
	uint16_t elf_machine;
	uint8_t pc, sp, fp;
	uint8_t link;  /* where a call leaves the return address; `pc` if that is the stack */
	uint8_t spare; /* another register that callees preserve and frames are based on, or `fp` */
	uint64_t address_mask;	 /* strips pointer authentication */
	uint8_t sigreturn[8];	 /* the start of the code that signal handlers return to */
	uint16_t signal_context; /* where the saved registers are, from that code's sp */
	uint8_t signal_order[UNWIND_REGISTERS];
	uint8_t perf_order[UNWIND_REGISTERS]; /* of the registers in a sample */
	uint8_t register_count;
	uint64_t perf_mask;
};

extern const struct unwind_machine unwind_x86_64, unwind_arm64;
/* NULL where only the kernel can walk a stack. */
extern const struct unwind_machine *const unwind_native;

enum saved_place {
	SAVED_UNCHANGED,
	SAVED_NEAR_CFA,	     /* in memory, at the CFA plus `offset` */
	SAVED_NEAR_REGISTER, /* in memory, at `base` plus `offset` */
	SAVED_IN_REGISTER,
};

struct saved_register {
	uint8_t place, base;
	int32_t offset;
};

enum unwind_rule_kind {
	RULE_UNKNOWN,
	RULE_STEP,
	RULE_OUTERMOST,
	RULE_SIGNAL,
};

/* The CFA is the caller's stack pointer: base + offset, or what is stored there plus `addend`. */
struct unwind_rule {
	uint8_t kind;
	uint8_t cfa_base;
	bool cfa_is_stored;
	uint8_t cfa_addend;
	int32_t cfa_offset;
	struct saved_register return_address, fp, spare;
};
