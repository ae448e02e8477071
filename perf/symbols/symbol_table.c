#include "perf/symbols/symbol_table.h"

#include <elf.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "perf/elf/table_memory.h"
#include "perf/symbols/debug_file.h"

#define ENTRIES_AT_ONCE 1024
#define MOST_ALIASES 16

/* Names stay in the file until they are asked for. */
struct function_symbol {
	uint64_t address;
	uint32_t name;
	uint32_t size : 30, is_global : 1, is_indirect : 1;
};

struct symbol_list {
	const struct elf_file *file;
	struct elf_range names;
	struct function_symbol *items; /* by address */
	size_t count;
};

struct symbol_table {
	struct elf_file *debug_file;
	struct symbol_list lists[2]; /* the full table, and .dynsym where that may add to it */
};

static Elf64_Sym entry_at(const struct elf_file *file, const void *entries, size_t index)
{
	if (file->is_64_bit)
		return ((const Elf64_Sym *)entries)[index];

	Elf32_Sym entry = ((const Elf32_Sym *)entries)[index];
	return (Elf64_Sym){ entry.st_name,  entry.st_info,  entry.st_other,
			    entry.st_shndx, entry.st_value, entry.st_size };
}

static void add_if_function(struct symbol_list *list, Elf64_Sym entry)
{
	unsigned type = ELF64_ST_TYPE(entry.st_info);
	uint64_t thumb_bit = list->file->machine == EM_ARM;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF ||
	    !entry.st_size || entry.st_size >> 30 || entry.st_name >= list->names.size)
		return;
	list->items[list->count++] = (struct function_symbol){
		.address = entry.st_value & ~thumb_bit,
		.name = entry.st_name,
		.size = entry.st_size,
		.is_global = ELF64_ST_BIND(entry.st_info) != STB_LOCAL,
		.is_indirect = type == STT_GNU_IFUNC,
	};
}

static int compare_symbols(const void *a, const void *b)
{
	const struct function_symbol *left = a;
	const struct function_symbol *right = b;

	return (left->address > right->address) - (left->address < right->address);
}

static struct symbol_list read_list(const struct elf_file *file, struct elf_symbol_section section)
{
	struct symbol_list list = { file, section.names };
	size_t entry_size = file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	size_t total = MIN(section.entries.size / entry_size, UINT32_MAX);
	Elf64_Sym entries[ENTRIES_AT_ONCE];

	list.items = total ? table_memory_take(total, sizeof(*list.items)) : NULL;
	if (!list.items)
		return list;
	for (size_t first = 0; first < total; first += ENTRIES_AT_ONCE) {
		size_t count = MIN(total - first, ENTRIES_AT_ONCE);

		if (!elf_file_read(file, section.entries.offset + first * entry_size, entries,
				   count * entry_size))
			break;
		for (size_t i = 0; i < count; i++)
			add_if_function(&list, entry_at(file, entries, i));
	}
	list.items = table_memory_trim(list.items, list.count * sizeof(*list.items));
	qsort(list.items, list.count, sizeof(*list.items), compare_symbols);
	return list;
}

struct symbol_table *symbol_table_read(const struct elf_file *file, struct debug_search search)
{
	struct symbol_table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	table->lists[0] = read_list(file, file->symtab);
	if (table->lists[0].count)
		return table;
	table_memory_release(TAKE(table->lists[0].items));
	table->debug_file = debug_file_find(file, search.path, search.root);
	if (table->debug_file)
		table->lists[0] = read_list(table->debug_file, table->debug_file->symtab);
	table->lists[1] = read_list(file, file->dynsym);
	return table;
}

void symbol_table_free(struct symbol_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(table->lists); i++)
		table_memory_release(table->lists[i].items);
	debug_file_free(table->debug_file);
	free(table);
}

static bool read_name(const struct symbol_list *list, const struct function_symbol *symbol,
		      char name[SYMBOL_MOST_NAME])
{
	size_t size =
		elf_file_read_some(list->file, list->names.offset + symbol->name, name,
				   MIN(list->names.size - symbol->name, SYMBOL_MOST_NAME - 1));

	name[size] = '\0';
	name[strcspn(name, "@")] = '\0'; /* the version */
	return name[0];
}

/* Of a function's names, the one that a programmer would have written: read, not __libc_read. */
static size_t obscurity_of(const struct function_symbol *symbol, const char *name)
{
	return (!symbol->is_global * SYMBOL_MOST_NAME + strspn(name, "_")) * SYMBOL_MOST_NAME +
	       strlen(name);
}

static bool find_in_list(const struct symbol_list *list, uint64_t address,
			 char name[SYMBOL_MOST_NAME])
{
	const struct function_symbol *best = NULL;
	size_t end = PARTITION_POINT(list->count, i, list->items[i].address <= address);

	for (size_t i = end; i > 0 && end - i < MOST_ALIASES; i--) {
		const struct function_symbol *symbol = &list->items[i - 1];
		char candidate[SYMBOL_MOST_NAME];

		if (best && symbol->address != best->address)
			break;
		if (address - symbol->address >= symbol->size ||
		    !read_name(list, symbol, candidate))
			continue;
		if (!best || obscurity_of(symbol, candidate) < obscurity_of(best, name)) {
			best = symbol;
			memcpy(name, candidate, strlen(candidate) + 1);
		}
	}
	return best && !elf_file_has_changed(list->file);
}

bool symbol_table_find(const struct symbol_table *table, uint64_t address,
		       char name[SYMBOL_MOST_NAME])
{
	return find_in_list(&table->lists[0], address, name) ||
	       find_in_list(&table->lists[1], address, name);
}

void symbol_table_visit(const struct symbol_table *table, symbol_visitor visit, void *context)
{
	char name[SYMBOL_MOST_NAME];

	for (size_t i = 0; i < ARRAY_SIZE(table->lists); i++) {
		const struct symbol_list *list = &table->lists[i];

		for (size_t at = 0; at < list->count; at++)
			if (read_name(list, &list->items[at], name) &&
			    !visit(context, name, list->items[at].address,
				   list->items[at].is_indirect))
				return;
	}
}
