#include "perf/unwind/rule_finder.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "perf/elf/libraries.h"

#define ENTRY_CODE_SIZE 80
#define PLT_ENTRY_SIZE 16
#define BASE_NONE (-1)
#define BASE_CFA (-2)

#define SECTION_NAMES "\0.eh_frame"

/*
 * libdw would hold a program's whole .eh_frame in memory, and trust it. So it is given a small ELF
 * file with the one entry that is wanted, which has been checked.
 */
struct excerpt_image {
	Elf64_Ehdr header;
	Elf64_Shdr no_section, eh_frame, names;
	char name_text[16];
	uint8_t entries[2 * EH_FRAME_MOST_ENTRY];
};

struct rule_finder {
	const struct unwind_machine *machine;
	struct excerpt_image image;
};

/* base + offset, or what is stored there plus `addend`. Real expressions all reduce to this. */
struct linear_value {
	int base;
	uint64_t offset;
	bool is_stored;
	uint64_t addend;
};

struct rule_finder *rule_finder_new(const struct unwind_machine *machine)
{
	struct error told_at_start;
	struct rule_finder *finder =
		elf_libraries_load(&told_at_start) == 0 ? calloc(1, sizeof(*finder)) : NULL;

	if (!finder)
		return NULL;
	finder->machine = machine;
	finder->image.header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = machine->elf_machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct excerpt_image, no_section),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = 3,
		.e_shstrndx = 2,
	};
	finder->image.eh_frame = (Elf64_Shdr){
		.sh_name = 1,
		.sh_type = SHT_PROGBITS,
		.sh_offset = offsetof(struct excerpt_image, entries),
	};
	finder->image.names = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct excerpt_image, name_text),
		.sh_size = sizeof(SECTION_NAMES),
	};
	memcpy(finder->image.name_text, SECTION_NAMES, sizeof(SECTION_NAMES));
	return finder;
}

void rule_finder_free(struct rule_finder *finder)
{
	free(finder);
}

/* The program counter is known, which turns the PLT's expression into a constant. */
static bool read_operand(const struct unwind_machine *machine, const Dwarf_Op *op, uint64_t address,
			 struct linear_value *value)
{
	if (op->atom == DW_OP_call_frame_cfa)
		*value = (struct linear_value){ BASE_CFA };
	else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		*value = (struct linear_value){ BASE_NONE, op->atom - DW_OP_lit0 };
	else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		*value = (struct linear_value){ op->atom - DW_OP_breg0, op->number };
	else if (op->atom == DW_OP_bregx && op->number < UNWIND_REGISTERS)
		*value = (struct linear_value){ (int)op->number, op->number2 };
	else
		return false;
	if (value->base == machine->pc)
		*value = (struct linear_value){ BASE_NONE, address + value->offset };
	return true;
}

static bool combine(struct linear_value *left, uint8_t operation, uint64_t right)
{
	if (operation != DW_OP_plus && left->base != BASE_NONE)
		return false;
	if (operation == DW_OP_plus)
		*(left->is_stored ? &left->addend : &left->offset) += right;
	else if (operation == DW_OP_and)
		left->offset &= right;
	else if (operation == DW_OP_ge)
		left->offset = left->offset >= right;
	else if (operation == DW_OP_shl && right < 64)
		left->offset <<= right;
	else
		return false;
	return true;
}

static bool reduce(const struct unwind_machine *machine, const Dwarf_Op *ops, size_t count,
		   uint64_t address, struct linear_value *result)
{
	struct linear_value stack[4];
	size_t depth = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (depth < ARRAY_SIZE(stack) &&
		    read_operand(machine, op, address, &stack[depth])) {
			depth++;
			continue;
		}
		if (!depth)
			return false;

		struct linear_value *top = &stack[depth - 1];
		if (op->atom == DW_OP_deref && !top->is_stored && top->base >= 0)
			top->is_stored = true;
		else if (op->atom == DW_OP_plus_uconst)
			combine(top, DW_OP_plus, op->number);
		else if (depth > 1 && top->base == BASE_NONE &&
			 combine(top - 1, op->atom, top->offset))
			depth--;
		else
			return false;
	}
	if (depth)
		*result = stack[depth - 1];
	return depth && result->base != BASE_NONE &&
	       (int64_t)result->offset == (int32_t)result->offset;
}

enum register_reading {
	REGISTER_READ,
	REGISTER_UNDEFINED,
	REGISTER_NOT_UNDERSTOOD
};

static enum register_reading read_register(const struct unwind_machine *machine, Dwarf_Frame *frame,
					   int number, struct saved_register *saved)
{
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;
	struct linear_value value;

	if (elf_libraries.dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return REGISTER_NOT_UNDERSTOOD;
	if (!count)
		return ops ? REGISTER_UNDEFINED : REGISTER_READ;
	if (count == 1 && ops->atom == DW_OP_regx && ops->number < UNWIND_REGISTERS) {
		*saved = (struct saved_register){ SAVED_IN_REGISTER, ops->number };
		return REGISTER_READ;
	}
	if (!reduce(machine, ops, count, 0, &value) || value.is_stored)
		return REGISTER_NOT_UNDERSTOOD;
	*saved = (struct saved_register){ value.base == BASE_CFA ? SAVED_NEAR_CFA
								 : SAVED_NEAR_REGISTER,
					  MAX(value.base, 0), (int32_t)value.offset };
	return REGISTER_READ;
}

static struct unwind_rule rule_of(const struct unwind_machine *machine, Dwarf_Frame *frame,
				  uint64_t address)
{
	struct unwind_rule rule = { RULE_STEP };
	struct unwind_rule unknown = { RULE_UNKNOWN };
	bool is_signal;
	int column = elf_libraries.dwarf_frame_info(frame, NULL, NULL, &is_signal);
	Dwarf_Op *ops;
	size_t count;
	struct linear_value cfa;

	if (column < 0 || column >= UNWIND_REGISTERS || is_signal)
		return unknown;

	enum register_reading reading = read_register(machine, frame, column, &rule.return_address);
	if (reading == REGISTER_UNDEFINED)
		return (struct unwind_rule){ RULE_OUTERMOST };
	if (rule.return_address.place == SAVED_UNCHANGED)
		rule.return_address = (struct saved_register){ SAVED_IN_REGISTER, column };
	/* A preserved register that no instruction mentions can read as undefined. */
	if (reading != REGISTER_READ ||
	    read_register(machine, frame, machine->fp, &rule.fp) == REGISTER_NOT_UNDERSTOOD ||
	    read_register(machine, frame, machine->spare, &rule.spare) == REGISTER_NOT_UNDERSTOOD ||
	    elf_libraries.dwarf_frame_cfa(frame, &ops, &count) < 0 || !count ||
	    !reduce(machine, ops, count, address, &cfa) || cfa.base < 0 || cfa.addend > UINT8_MAX)
		return unknown;
	rule.cfa_base = cfa.base;
	rule.cfa_offset = (int32_t)cfa.offset;
	rule.cfa_is_stored = cfa.is_stored;
	rule.cfa_addend = cfa.addend;
	return rule;
}

static struct unwind_rule ask_libdw(struct rule_finder *finder,
				    const struct eh_frame_excerpt *excerpt, uint64_t address)
{
	struct unwind_rule rule = { RULE_UNKNOWN };
	AUTO_FREE Dwarf_Frame *frame = NULL;

	finder->image.eh_frame.sh_addr = excerpt->address;
	finder->image.eh_frame.sh_size = excerpt->size;

	Elf *elf = elf_libraries.elf_memory((char *)&finder->image, sizeof(finder->image));
	Dwarf_CFI *cfi = elf ? elf_libraries.dwarf_getcfi_elf(elf) : NULL;
	if (cfi && elf_libraries.dwarf_cfi_addrframe(cfi, address, &frame) == 0)
		rule = rule_of(finder->machine, frame, address);
	elf_libraries.dwarf_cfi_end(cfi);
	elf_libraries.elf_end(elf);
	return rule;
}

/* For code that has not touched the stack since it was called, but for `pushed` bytes. */
static struct unwind_rule frameless_rule(const struct unwind_machine *machine, int pushed)
{
	struct unwind_rule rule = { RULE_STEP, machine->sp };

	if (machine->link != machine->pc) {
		rule.return_address = (struct saved_register){ SAVED_IN_REGISTER, machine->link };
	} else {
		rule.cfa_offset = pushed + 8;
		rule.return_address = (struct saved_register){ SAVED_NEAR_CFA, 0, -8 };
	}
	return rule;
}

static bool has_code(const struct elf_file *file, uint64_t address, const void *code, size_t size)
{
	uint8_t found[8];

	return elf_file_read_at(file, address, found, size) && memcmp(found, code, size) == 0;
}

/* glibc describes nothing around the system call in clone(), where posix_spawn() waits. */
static bool follows_clone(const struct unwind_machine *machine, const struct elf_file *file,
			  uint64_t address)
{
	return machine == &unwind_x86_64 &&
	       has_code(file, address - 4, "\0\0\x0f\x05\x48\x85\xc0\x7c", 8);
}

/* Well-known code that has no entry in .eh_frame, or none of use. */
static struct unwind_rule recognise(const struct unwind_machine *machine,
				    const struct elf_file *file, uint64_t address)
{
	uint64_t in_plt = address - file->plt.address;
	uint64_t system_call_end = machine == &unwind_x86_64 ? 9 : 8;

	if (has_code(file, address + 1, machine->sigreturn, 8) ||
	    has_code(file, address, machine->sigreturn, 8) ||
	    has_code(file, address - system_call_end, machine->sigreturn, 8))
		return (struct unwind_rule){ RULE_SIGNAL };
	if (in_plt < file->plt.size && in_plt >= 2 * PLT_ENTRY_SIZE)
		return frameless_rule(machine, in_plt % PLT_ENTRY_SIZE >= 11 ? 8 : 0);
	if (follows_clone(machine, file, address))
		return frameless_rule(machine, 0);
	if (file->entry && address - file->entry < ENTRY_CODE_SIZE)
		return (struct unwind_rule){ RULE_OUTERMOST };
	return (struct unwind_rule){ RULE_UNKNOWN };
}

struct unwind_rule rule_finder_find(struct rule_finder *finder, const struct elf_file *file,
				    const struct eh_frame_index *index, uint64_t address,
				    uint64_t *function)
{
	struct eh_frame_excerpt excerpt = { .bytes = finder->image.entries };
	struct unwind_rule rule = { RULE_UNKNOWN };

	if (file->machine != finder->machine->elf_machine || !file->is_64_bit)
		return rule;
	if (eh_frame_excerpt_read(index, file, address, &excerpt))
		rule = ask_libdw(finder, &excerpt, address);
	if (rule.kind == RULE_UNKNOWN)
		return recognise(finder->machine, file, address);
	*function = excerpt.function;
	return rule;
}
