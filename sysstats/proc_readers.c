#include <ctype.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "protos/numbers.h"
#include "sysstats/files.h"
#include "sysstats/keys.h"
#include "sysstats/readers.h"

#define STATS(name) FIELD_SysStats_##name

static uint64_t number(const char *word)
{
	return strtoull(word, NULL, 10);
}

static char *read_text(struct reading *reading, const char *path)
{
	char *text = files_read(reading->root, path);

	reading->has_found |= text != NULL;
	return text;
}

/* For the files that take long to make. */
static char *read_unless_probing(struct reading *reading, const char *path)
{
	if (!reading->is_probe)
		return read_text(reading, path);
	reading->has_found |= faccessat(reading->root, path, R_OK, AT_EACCESS) == 0;
	return NULL;
}

/* MeminfoValue, VmstatValue, InterruptCount and PsiSample all have this shape. */
static void add_pair(struct builder *stats, uint32_t field, uint64_t key, uint64_t value)
{
	size_t pair = builder_open(stats, field);

	builder_add_number(stats, STATS(MeminfoValue_key), key);
	builder_add_number(stats, STATS(MeminfoValue_value), value);
	builder_close(stats, pair);
}

static void read_keyed(struct reading *reading, const char *path, struct map *keys, uint32_t field)
{
	AUTO_FREE char *text = read_text(reading, path);
	char *words[2];

	for (char *line, *rest = text; (line = take_line(&rest));) {
		int key = take_words(&line, words, 2) == 2 ? keys_find(keys, words[0]) : 0;

		if (key)
			add_pair(&reading->stats, field, (uint64_t)key, number(words[1]));
	}
}

void read_meminfo(struct reading *reading)
{
	read_keyed(reading, "proc/meminfo", &reading->meminfo_keys, STATS(meminfo));
}

void read_vmstat(struct reading *reading)
{
	read_keyed(reading, "proc/vmstat", &reading->vmstat_keys, STATS(vmstat));
}

static void add_cpu_times(struct builder *stats, uint64_t cpu, char *columns)
{
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	size_t times = builder_open(stats, STATS(cpu_stat));
	const char *word;

	builder_add_number(stats, STATS(CpuTimes_cpu_id), cpu);
	/* The fields are numbered in the order of the columns. */
	for (uint32_t field = STATS(CpuTimes_user_ns);
	     field <= STATS(CpuTimes_steal_ns) && (word = take_word(&columns)); field++)
		builder_add_number(stats, field, number(word) * tick_ns);
	builder_close(stats, times);
}

static void add_interrupts(struct builder *stats, uint32_t total_field, uint32_t field,
			   char *columns)
{
	const char *word = take_word(&columns);

	if (word)
		builder_add_number(stats, total_field, number(word));
	/* Most hardware interrupt numbers are unused. */
	for (uint64_t irq = 0; (word = take_word(&columns)); irq++)
		if (number(word) || field == STATS(num_softirq))
			add_pair(stats, field, irq, number(word));
}

void read_stat(struct reading *reading)
{
	AUTO_FREE char *text = read_unless_probing(reading, "proc/stat");
	struct builder *stats = &reading->stats;

#define WANTS(name) (reading->stat_counters >> ENUM_SysStatsConfig_STAT_##name & 1)
	for (char *line, *rest = text; (line = take_line(&rest));) {
		const char *key = take_word(&line) ?: "";

		if (WANTS(CPU_TIMES) && strncmp(key, "cpu", 3) == 0 && isdigit((uint8_t)key[3]))
			add_cpu_times(stats, number(key + 3), line);
		else if (WANTS(IRQ_COUNTS) && strcmp(key, "intr") == 0)
			add_interrupts(stats, STATS(num_irq_total), STATS(num_irq), line);
		else if (WANTS(SOFTIRQ_COUNTS) && strcmp(key, "softirq") == 0)
			add_interrupts(stats, STATS(num_softirq_total), STATS(num_softirq), line);
		else if (WANTS(FORK_COUNT) && strcmp(key, "processes") == 0)
			builder_add_number(stats, STATS(num_forks), number(line));
	}
#undef WANTS
}

/* "Node 0, zone Normal 12 7 3 ..." */
void read_buddyinfo(struct reading *reading)
{
	AUTO_FREE char *text = read_text(reading, "proc/buddyinfo");
	struct builder *stats = &reading->stats;
	char *words[4];

	for (char *line, *rest = text; (line = take_line(&rest));) {
		if (take_words(&line, words, 4) < 4)
			continue;
		size_t zone = builder_open(stats, STATS(buddy_info));
		*strchrnul(words[1], ',') = '\0';
		builder_add_text(stats, STATS(BuddyInfo_node), words[1]);
		builder_add_text(stats, STATS(BuddyInfo_zone), words[3]);
		for (const char *word; (word = take_word(&line));)
			builder_add_number(stats, STATS(BuddyInfo_order_pages), number(word));
		builder_close(stats, zone);
	}
}

#define MAX_COLUMNS 20

/* A file with a line for each named thing. */
struct table {
	const char *path;
	uint32_t field, name_field;
	unsigned header_lines, name_column;
	uint8_t column_fields[MAX_COLUMNS]; /* 0 for a column that is not recorded */
};

static void read_table(struct reading *reading, const struct table *table)
{
	AUTO_FREE char *text = read_unless_probing(reading, table->path);
	struct builder *stats = &reading->stats;
	char *words[MAX_COLUMNS];
	unsigned lines = 0;

	for (char *line, *rest = text; (line = take_line(&rest));) {
		size_t count = take_words(&line, words, MAX_COLUMNS);

		if (lines++ < table->header_lines || count <= table->name_column)
			continue;
		size_t row = builder_open(stats, table->field);
		builder_add_text(stats, table->name_field, words[table->name_column]);
		for (size_t i = 0; i < count; i++)
			if (table->column_fields[i])
				builder_add_number(stats, table->column_fields[i],
						   number(words[i]));
		builder_close(stats, row);
	}
}

void read_diskstats(struct reading *reading)
{
	static const struct table table = {
		.path = "proc/diskstats",
		.field = STATS(disk_stat),
		.name_field = STATS(DiskStat_device_name),
		.name_column = 2,
		.column_fields = {
			[5] = STATS(DiskStat_read_sectors),
			[6] = STATS(DiskStat_read_time_ms),
			[9] = STATS(DiskStat_write_sectors),
			[10] = STATS(DiskStat_write_time_ms),
			[16] = STATS(DiskStat_discard_sectors),
			[17] = STATS(DiskStat_discard_time_ms),
			[18] = STATS(DiskStat_flush_count),
			[19] = STATS(DiskStat_flush_time_ms),
		},
	};

	read_table(reading, &table);
}

void read_slabinfo(struct reading *reading)
{
	static const struct table table = {
		.path = "proc/slabinfo",
		.field = STATS(slab_info),
		.name_field = STATS(SlabInfo_name),
		.header_lines = 2,
		.column_fields = {
			[5] = STATS(SlabInfo_pages_per_slab),
			[14] = STATS(SlabInfo_num_slabs),
		},
	};

	read_table(reading, &table);
}

/* "some avg10=0.00 avg60=0.00 avg300=0.00 total=123", then the same for "full". */
static void read_resource(struct reading *reading, const char *path, unsigned some, unsigned full)
{
	AUTO_FREE char *text = read_text(reading, path);

	for (char *line, *rest = text; (line = take_line(&rest));) {
		const char *total = strstr(line, "total=");

		if (total)
			add_pair(&reading->stats, STATS(psi), line[0] == 's' ? some : full,
				 number(total + strlen("total=")) * NS_PER_US);
	}
}

void read_pressure(struct reading *reading)
{
#define PSI(name) ENUM_SysStats_PsiSample_PSI_RESOURCE_##name
	read_resource(reading, "proc/pressure/cpu", PSI(CPU_SOME), PSI(CPU_FULL));
	read_resource(reading, "proc/pressure/io", PSI(IO_SOME), PSI(IO_FULL));
	read_resource(reading, "proc/pressure/memory", PSI(MEMORY_SOME), PSI(MEMORY_FULL));
#undef PSI
}
