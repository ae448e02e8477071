#include "kernel/kallsyms.h"

#include <stdatomic.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/thread.h"
#include "protos/wire.h"

#define RUN_LENGTH 32
#define MAX_FUNCTION_SIZE (256 * KIB)
#define MAX_TABLE_SIZE (64 * MIB)

/*
 * Symbols are packed in the file's order, which modules leave unsorted. Each is the distance from
 * the one before, the length of the start that their names share, and the rest of its name.
 */
struct symbol_run {
	uint64_t lowest, highest;
	uint32_t offset, size;
};

struct unpacked_symbol {
	uint64_t address;
	size_t name_size;
	char name[KALLSYMS_MAX_NAME];
};

struct kallsyms {
	FILE *file;
	pthread_t reader;
	bool is_reading;
	atomic_bool is_cancelled;
	ARRAY(struct symbol_run) runs;
	ARRAY(uint8_t) packed;
	uint32_t count;
	uint64_t scheduler_start, scheduler_end;
};

static bool append(struct kallsyms *table, struct unpacked_symbol *last, uint64_t address,
		   struct span name)
{
	if (table->packed.count > MAX_TABLE_SIZE ||
	    !ARRAY_RESERVE(&table->packed, WIRE_MAX_VARINT + 2 + name.size))
		return false;
	if (table->count % RUN_LENGTH == 0) {
		struct symbol_run run = { address, address, (uint32_t)table->packed.count };

		if (!ARRAY_PUSH(&table->runs, run))
			return false;
		last->address = 0;
		last->name_size = 0;
	}
	size_t shared = 0;
	while (shared < MIN(name.size, last->name_size) &&
	       name.data[shared] == (uint8_t)last->name[shared])
		shared++;

	uint8_t *out = table->packed.items + table->packed.count;
	out = wire_put_varint(out, address - last->address);
	*out++ = (uint8_t)shared;
	*out++ = (uint8_t)(name.size - shared);
	out = mempcpy(out, name.data + shared, name.size - shared);
	table->packed.count = (size_t)(out - table->packed.items);
	table->count++;

	struct symbol_run *run = &table->runs.items[table->runs.count - 1];
	run->lowest = MIN(run->lowest, address);
	run->highest = MAX(run->highest, address);
	run->size = (uint32_t)table->packed.count - run->offset;
	last->address = address;
	last->name_size = name.size;
	memcpy(last->name, name.data, name.size);
	return true;
}

/* Padding before functions, the bounds of sections, and ARM's marks between code and data. */
static bool is_function_name(struct span name)
{
	return name.size && name.data[0] != '$' && !span_starts_with(name, "__pfx_") &&
	       !span_starts_with(name, "__cfi_") &&
	       !memmem(name.data, name.size, "_text_start", 11) &&
	       !memmem(name.data, name.size, "_text_end", 9);
}

static void *read_symbols(void *context)
{
	struct kallsyms *table = context;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct unpacked_symbol last = { 0 };

	while (!table->is_cancelled && getline(&line, &capacity, table->file) > 0) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);

		if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) ||
		    rest[2] != ' ')
			continue;
		struct span name = span_of(rest + 3, strcspn(rest + 3, " \t\n"));
		name.size = MIN(name.size, KALLSYMS_MAX_NAME);
		if (span_is(name, "__sched_text_start"))
			table->scheduler_start = address;
		if (span_is(name, "__sched_text_end"))
			table->scheduler_end = address;
		if (is_function_name(name) && !append(table, &last, address, name))
			break;
	}
	return NULL;
}

struct kallsyms *kallsyms_open(const char *path, struct error *err)
{
	struct kallsyms *table = calloc(1, sizeof(*table));

	if (!table) {
		error_no_memory(err);
		return NULL;
	}
	table->file = path ? fopen(path, "re") : NULL;
	if (table->file &&
	    thread_start(&table->reader, "tracetap-ksyms", read_symbols, table, err) < 0) {
		kallsyms_free(table);
		return NULL;
	}
	table->is_reading = table->file;
	return table;
}

struct kallsyms *kallsyms_parse(struct span text, struct error *err)
{
	struct kallsyms *table = kallsyms_open(NULL, err);

	if (!table || !text.size)
		return table;
	table->file = fmemopen((void *)text.data, text.size, "r");
	if (!table->file) {
		kallsyms_free(table);
		error_no_memory(err);
		return NULL;
	}
	read_symbols(table);
	fclose(TAKE(table->file));
	return table;
}

static void finish_reading(struct kallsyms *table)
{
	if (table->is_reading)
		pthread_join(table->reader, NULL);
	table->is_reading = false;
}

void kallsyms_free(struct kallsyms *table)
{
	if (!table)
		return;
	table->is_cancelled = true;
	finish_reading(table);
	file_cleanup(&table->file);
	free(table->runs.items);
	free(table->packed.items);
	free(table);
}

uint32_t kallsyms_count(struct kallsyms *table)
{
	finish_reading(table);
	return table->count;
}

bool kallsyms_is_scheduler(struct kallsyms *table, uint64_t address)
{
	finish_reading(table);
	return address >= table->scheduler_start && address < table->scheduler_end;
}

static bool unpack_next(struct span *rest, struct unpacked_symbol *symbol)
{
	uint64_t distance;

	if (!wire_take_varint(rest, &distance))
		return false;
	size_t shared = rest->data[0];
	size_t added = rest->data[1];
	memcpy(symbol->name + shared, rest->data + 2, added);
	symbol->name_size = shared + added;
	symbol->address += distance;
	*rest = span_of(rest->data + 2 + added, rest->size - 2 - added);
	return true;
}

size_t kallsyms_find(struct kallsyms *table, uint64_t address, char name[KALLSYMS_MAX_NAME])
{
	uint64_t best = address - MIN(address, MAX_FUNCTION_SIZE);
	size_t size = 0;

	finish_reading(table);
	/* Backwards, since in a sorted file the first run to be unpacked is then the only one. */
	for (size_t i = table->runs.count; i-- > 0;) {
		const struct symbol_run *run = &table->runs.items[i];

		if (run->lowest > address || run->highest <= best)
			continue;
		struct span rest = span_of(table->packed.items + run->offset, run->size);
		for (struct unpacked_symbol symbol = { 0 }; unpack_next(&rest, &symbol);) {
			if (symbol.address > address || symbol.address <= best)
				continue;
			best = symbol.address;
			size = symbol.name_size;
			memcpy(name, symbol.name, size);
		}
	}
	/* What follows these is data. */
	struct span found = span_of(name, size);
	return span_is(found, "_etext") || span_is(found, "_einittext") ? 0 : size;
}
