#include "sysstats/machine.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "protos/numbers.h"
#include "sysstats/files.h"

#define MAX_CPUS 8192
#define ARM_ID_FIELDS 5

struct cpu {
	const char *model;
	uint64_t features;
	unsigned arm_id_bits;
	uint32_t arm_id[ARM_ID_FIELDS];
};

typedef ARRAY(struct cpu) cpu_list;
typedef ARRAY(uint32_t) frequency_list;

static uint64_t parse_features(char *words)
{
	static const char known[][8] = { "mte", "mte3" }; /* in the order of their bits */
	uint64_t bits = 0;

	for (const char *word; (word = take_word(&words));)
		for (size_t i = 0; i < ARRAY_SIZE(known); i++)
			bits |= (uint64_t)(strcmp(word, known[i]) == 0) << i;
	return bits;
}

static void parse_property(struct cpu *cpu, const char *key, char *value)
{
	/* In the order of the fields of ArmCpuIdentifier. */
	static const char arm_keys[ARM_ID_FIELDS][20] = {
		"CPU implementer", "CPU architecture", "CPU variant", "CPU part", "CPU revision",
	};

	if (strcmp(key, "model name") == 0)
		cpu->model = value;
	if (strcmp(key, "Features") == 0)
		cpu->features = parse_features(value);
	for (unsigned i = 0; i < ARM_ID_FIELDS; i++) {
		if (strcmp(key, arm_keys[i]) == 0) {
			cpu->arm_id[i] = (uint32_t)strtoul(value, NULL, 0);
			cpu->arm_id_bits |= 1U << i;
		}
	}
}

/* The list is positional, so offline CPUs, which the file leaves out, get empty entries. */
static struct cpu *cpu_at(cpu_list *cpus, unsigned long index)
{
	while (index < MAX_CPUS && cpus->count <= index)
		if (!ARRAY_PUSH(cpus, (struct cpu){ 0 }))
			break;
	return index < cpus->count ? &cpus->items[index] : NULL;
}

/* Returns the model that old ARM kernels give once for all CPUs. */
static const char *parse_cpuinfo(char *text, cpu_list *cpus)
{
	const char *shared_model = "unknown";
	struct cpu *cpu = NULL;

	for (char *line, *rest = text; (line = take_line(&rest));) {
		char *key_end = strchr(line, ':');

		if (!key_end)
			continue;
		char *value = key_end + 1 + strspn(key_end + 1, " ");
		while (key_end > line && isblank((uint8_t)key_end[-1]))
			key_end--;
		*key_end = '\0';
		if (strcmp(line, "Processor") == 0)
			shared_model = value;
		else if (strcmp(line, "processor") == 0)
			cpu = cpu_at(cpus, strtoul(value, NULL, 10));
		else if (cpu)
			parse_property(cpu, line, value);
	}
	return shared_model;
}

static void read_frequencies(int root, size_t cpu, const char *kind, frequency_list *list)
{
	char path[128];

	snprintf(path, sizeof(path), SYSFS_CPUS "/cpu%zu/cpufreq/scaling_%s_frequencies", cpu,
		 kind);
	AUTO_FREE char *text = files_read(root, path);
	for (char *word, *rest = text; (word = take_word(&rest));)
		if (isdigit((uint8_t)word[0]))
			(void)ARRAY_PUSH(list, (uint32_t)strtoul(word, NULL, 10));
}

static int ascending(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left;
	uint32_t b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static void add_frequencies(int root, size_t cpu, struct builder *packet)
{
	frequency_list list = { 0 };

	read_frequencies(root, cpu, "available", &list);
	read_frequencies(root, cpu, "boost", &list);
	if (list.count)
		qsort(list.items, list.count, sizeof(list.items[0]), ascending);
	for (size_t i = 0; i < list.count; i++)
		if (i == 0 || list.items[i] != list.items[i - 1])
			builder_add_number(packet, FIELD_CpuInfo_Cpu_frequencies, list.items[i]);
	free(list.items);
}

static void add_cpu(int root, size_t index, const struct cpu *cpu, struct builder *packet)
{
	size_t entry = builder_open(packet, FIELD_CpuInfo_cpus);
	int64_t capacity;
	char path[64];

	builder_add_text(packet, FIELD_CpuInfo_Cpu_processor, cpu->model);
	add_frequencies(root, index, packet);
	snprintf(path, sizeof(path), SYSFS_CPUS "/cpu%zu/cpu_capacity", index);
	if (files_read_number(root, path, &capacity))
		builder_add_number(packet, FIELD_CpuInfo_Cpu_capacity, (uint32_t)capacity);
	if (cpu->arm_id_bits == (1U << ARM_ID_FIELDS) - 1) {
		size_t id = builder_open(packet, FIELD_CpuInfo_Cpu_arm_identifier);

		for (unsigned i = 0; i < ARM_ID_FIELDS; i++)
			builder_add_number(packet, FIELD_CpuInfo_ArmCpuIdentifier_implementer + i,
					   cpu->arm_id[i]);
		builder_close(packet, id);
	}
	if (cpu->features)
		builder_add_number(packet, FIELD_CpuInfo_Cpu_features, cpu->features);
	builder_close(packet, entry);
}

size_t machine_describe_cpus(int root, struct builder *packet)
{
	AUTO_FREE char *text = files_read(root, "proc/cpuinfo");
	cpu_list cpus = { 0 };
	const char *shared_model = parse_cpuinfo(text, &cpus);
	size_t info = builder_open(packet, FIELD_TracePacket_cpu_info);

	for (size_t i = 0; i < cpus.count; i++) {
		cpus.items[i].model = cpus.items[i].model ?: shared_model;
		add_cpu(root, i, &cpus.items[i], packet);
	}
	builder_close(packet, info);
	free(cpus.items);
	return cpus.count;
}

/* The chip, its own number and the trigger come first; two spaces set off the handlers' names. */
static const char *handler_names(const char *columns)
{
	const char *names = NULL;

	for (const char *gap = columns; (gap = strstr(gap, "  "));)
		names = gap += strspn(gap, " ");
	if (!names || !*names)
		return NULL;
	/* With no handler, the last column is the chip's number with its trigger: "2-edge". */
	size_t digits = strspn(names, "0123456789");
	const char *after = names + digits;
	bool is_trigger = strcmp(after, "-edge") == 0 || strcmp(after, "-fasteoi") == 0 ||
			  strcmp(after, "-level") == 0 || !*after;
	return digits && is_trigger ? NULL : names;
}

/* " 24:   12   0   PCI-MSI 49152-edge      nvme0q0"; rows such as "NMI:" have no number. */
size_t machine_describe_interrupts(int root, struct builder *packet)
{
	AUTO_FREE char *text = files_read(root, "proc/interrupts");
	size_t info = builder_open(packet, FIELD_TracePacket_interrupt_info);
	size_t count = 0;

	for (char *line, *rest = text; (line = take_line(&rest));) {
		char *end;
		unsigned long irq = strtoul(line, &end, 10);
		const char *names = NULL;

		if (end != line && *end == ':')
			names = handler_names(end + strspn(end, ": 0123456789"));
		if (!names)
			continue;
		size_t mapping = builder_open(packet, FIELD_InterruptInfo_irq_mapping);
		builder_add_number(packet, FIELD_InterruptInfo_InterruptMapping_irq_id, irq);
		builder_add_text(packet, FIELD_InterruptInfo_InterruptMapping_name, names);
		builder_close(packet, mapping);
		count++;
	}
	builder_close(packet, info);
	return count;
}
