#include "perf/unwind/eh_frame.h"

#include <dwarf.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "perf/elf/table_memory.h"
#include "protos/wire.h"

#define SMALLEST_FDE 16
#define MOST_REGISTER 127
#define MOST_REMEMBERED 16
#define FIRST_READ 256

static int compare_rows(const void *a, const void *b)
{
	const struct eh_frame_row *left = a;
	const struct eh_frame_row *right = b;

	return (left->function > right->function) - (left->function < right->function);
}

/* The sorted table in the only form that linkers write. */
static struct eh_frame_index read_linker_table(const struct elf_file *file)
{
	static const uint8_t form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	struct eh_frame_index index = { .base = file->eh_frame_hdr.address };
	uint8_t head[12];

	if (file->eh_frame_hdr.size < sizeof(head) ||
	    !elf_file_read(file, file->eh_frame_hdr.offset, head, sizeof(head)) ||
	    memcmp(head, form, sizeof(form)) != 0)
		return index;

	size_t count = load32(head + 8);
	index.rows = table_memory_take(count, sizeof(*index.rows));
	if (index.rows && elf_file_read(file, file->eh_frame_hdr.offset + sizeof(head), index.rows,
					count * sizeof(*index.rows)))
		index.count = count;
	else
		eh_frame_index_release(&index);
	return index;
}

/* Static programs have no table. Their FDEs give the function as 4 bytes relative to itself. */
static struct eh_frame_index scan_section(const struct elf_file *file)
{
	struct eh_frame_index index = { .base = file->eh_frame.address };
	size_t size = MIN(file->eh_frame.size, INT32_MAX);
	uint8_t *section = size ? table_memory_take(size, 1) : NULL;

	if (section && elf_file_read(file, file->eh_frame.offset, section, size))
		index.rows = table_memory_take(size / SMALLEST_FDE, sizeof(*index.rows));
	for (uint64_t at = 0; index.rows && at + SMALLEST_FDE <= size;) {
		uint64_t entry_size = 4 + (uint64_t)load32(section + at);

		if (entry_size >= SMALLEST_FDE && load32(section + at + 4) != 0)
			index.rows[index.count++] =
				(struct eh_frame_row){ (int32_t)(at + 8 + load32(section + at + 8)),
						       (int32_t)at };
		at += entry_size;
	}
	table_memory_release(section);
	if (index.rows) {
		index.rows = table_memory_trim(index.rows, index.count * sizeof(*index.rows));
		qsort(index.rows, index.count, sizeof(*index.rows), compare_rows);
	}
	return index;
}

struct eh_frame_index eh_frame_index_read(const struct elf_file *file)
{
	struct eh_frame_index index = read_linker_table(file);

	return index.rows ? index : scan_section(file);
}

void eh_frame_index_release(struct eh_frame_index *index)
{
	table_memory_release(TAKE(index->rows));
	index->count = 0;
}

static bool skip(struct span *in, uint64_t size)
{
	if (size > in->size)
		return false;
	*in = span_of(in->data + size, in->size - size);
	return true;
}

/* r: a register; n: a number; b: a block; a digit: that many bytes. */
static bool skip_operands(struct span *in, const char *operands)
{
	for (uint64_t value; *operands; operands++) {
		if (*operands <= '9' ? !skip(in, *operands - '0')
				     : !wire_take_varint_bytewise(in, &value) ||
					       (*operands == 'r' && value > MOST_REGISTER) ||
					       (*operands == 'b' && !skip(in, value)))
			return false;
	}
	return true;
}

static const char *operands_of(uint8_t opcode)
{
	static const char *const operands[] = {
		[DW_CFA_nop] = "",
		[DW_CFA_advance_loc1] = "1",
		[DW_CFA_advance_loc2] = "2",
		[DW_CFA_advance_loc4] = "4",
		[DW_CFA_offset_extended] = "rn",
		[DW_CFA_restore_extended] = "r",
		[DW_CFA_undefined] = "r",
		[DW_CFA_same_value] = "r",
		[DW_CFA_register] = "rr",
		[DW_CFA_remember_state] = "",
		[DW_CFA_restore_state] = "",
		[DW_CFA_def_cfa] = "rn",
		[DW_CFA_def_cfa_register] = "r",
		[DW_CFA_def_cfa_offset] = "n",
		[DW_CFA_def_cfa_expression] = "b",
		[DW_CFA_expression] = "rb",
		[DW_CFA_offset_extended_sf] = "rn",
		[DW_CFA_def_cfa_sf] = "rn",
		[DW_CFA_def_cfa_offset_sf] = "n",
		[DW_CFA_val_offset] = "rn",
		[DW_CFA_val_offset_sf] = "rn",
		[DW_CFA_val_expression] = "rb",
		[DW_CFA_AARCH64_negate_ra_state] = "",
		[DW_CFA_GNU_args_size] = "n",
	};

	if (opcode >= DW_CFA_advance_loc)
		return (opcode & 0xc0) == DW_CFA_offset ? "n" : "";
	return opcode < ARRAY_SIZE(operands) ? operands[opcode] : NULL;
}

/* libdw allocates room for the highest register named, and again for each remembered state. */
static bool are_modest(struct span instructions, int most_remembered)
{
	for (int remembered = 0; instructions.size;) {
		uint8_t opcode = instructions.data[0];
		const char *operands = operands_of(opcode);

		remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
		if (!operands || remembered < 0 || remembered > most_remembered ||
		    !skip(&instructions, 1) || !skip_operands(&instructions, operands))
			return false;
	}
	return true;
}

/*
 * Returns the operands that come before the instructions of the CIE's FDEs, or NULL. Only what
 * compilers write passes, so that libdw cannot take the entries to be laid out otherwise.
 */
static const char *check_cie(struct span cie)
{
	static const char *const augmentations[] = { "zR", "zRS", "zRB", "zPLR", "zPLRB", "zPR" };
	const char *augmentation = NULL;
	uint64_t data_size;

	if (cie.size < SMALLEST_FDE || load32(cie.data + 4) != 0 ||
	    (cie.data[8] != 1 && cie.data[8] != 3))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(augmentations); i++)
		if (memcmp(cie.data + 9, augmentations[i], strlen(augmentations[i]) + 1) == 0)
			augmentation = augmentations[i];
	if (!augmentation || !skip(&cie, 9 + strlen(augmentation) + 1) ||
	    !skip_operands(&cie, "nn") || !cie.size || cie.data[0] > MOST_REGISTER ||
	    !skip(&cie, 1) || !wire_take_varint_bytewise(&cie, &data_size))
		return NULL;

	struct span data = span_of(cie.data, data_size);
	if (!skip(&cie, data_size) || !data.size || !are_modest(cie, 0))
		return NULL;
	if (augmentation[1] == 'P') {
		uint8_t form = data.data[0] & 0x7f & ~DW_EH_PE_pcrel & ~DW_EH_PE_signed;

		if (form != DW_EH_PE_udata4 && form != DW_EH_PE_udata8 && form != DW_EH_PE_absptr)
			return NULL;
		if (!skip(&data, (form == DW_EH_PE_udata4 ? 5 : 9) + (augmentation[2] == 'L')))
			return NULL;
	}
	if (data.size != 1)
		return NULL;
	if (data.data[0] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
		return "44b";
	return data.data[0] == (DW_EH_PE_pcrel | DW_EH_PE_sdata8) ? "88b" : NULL;
}

/* Returns its size with the length field, or 0. */
static size_t read_entry(const struct elf_file *file, uint64_t address, uint8_t *out)
{
	uint64_t offset;
	size_t got = elf_file_offset_of(file, address, &offset)
			     ? elf_file_read_some(file, offset, out, FIRST_READ)
			     : 0;

	if (got < SMALLEST_FDE || load32(out) > EH_FRAME_MOST_ENTRY - 4)
		return 0;

	size_t size = 4 + load32(out);
	if (size > got && !elf_file_read(file, offset + got, out + got, size - got))
		return 0;
	return size < SMALLEST_FDE ? 0 : size;
}

static const struct eh_frame_row *find_row(const struct eh_frame_index *index, uint64_t address)
{
	int64_t wanted = (int64_t)(address - index->base);
	size_t low = PARTITION_POINT(index->count, i, index->rows[i].function <= wanted);

	return low ? &index->rows[low - 1] : NULL;
}

bool eh_frame_excerpt_read(const struct eh_frame_index *index, const struct elf_file *file,
			   uint64_t address, struct eh_frame_excerpt *excerpt)
{
	const struct eh_frame_row *row = find_row(index, address);
	uint8_t *fde = excerpt->bytes + EH_FRAME_MOST_ENTRY;
	uint64_t fde_address = row ? index->base + row->entry : 0;
	size_t fde_size = row ? read_entry(file, fde_address, fde) : 0;
	size_t cie_size =
		fde_size ? read_entry(file, fde_address + 4 - load32(fde + 4), excerpt->bytes) : 0;
	const char *operands = check_cie(span_of(excerpt->bytes, cie_size));
	struct span rest = span_of(fde, fde_size);

	if (!operands || !skip(&rest, 8) || !skip_operands(&rest, operands) ||
	    !are_modest(rest, MOST_REMEMBERED))
		return false;

	uint32_t cie_distance = cie_size + 4;
	memcpy(fde + 4, &cie_distance, sizeof(cie_distance));
	memmove(excerpt->bytes + cie_size, fde, fde_size);
	excerpt->size = cie_size + fde_size;
	excerpt->address = fde_address - cie_size;
	excerpt->function = index->base + row->function;
	return true;
}
