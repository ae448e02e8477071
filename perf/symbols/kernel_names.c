#include "perf/symbols/kernel_names.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "kernel/kallsyms.h"

#define TEXT_SIZE (KALLSYMS_MAX_NAME + 1)

struct kernel_names {
	int program_fd, text_fd;
	struct kallsyms *list; /* where there is no program: before Linux 5.13, or in a sandbox */
};

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

static int make_value(uint32_t size, uint32_t flags)
{
	union bpf_attr map;

	memset(&map, 0, sizeof(map));
	map.map_type = BPF_MAP_TYPE_ARRAY;
	map.key_size = sizeof(uint32_t);
	map.value_size = size;
	map.max_entries = 1;
	map.map_flags = flags;
	return bpf(BPF_MAP_CREATE, &map);
}

static bool access_value(enum bpf_cmd command, int map_fd, void *value)
{
	static const uint32_t first;
	union bpf_attr element;

	memset(&element, 0, sizeof(element));
	element.map_fd = map_fd;
	element.key = value ? (uintptr_t)&first : 0;
	element.value = (uintptr_t)value;
	return bpf(command, &element) == 0;
}

/* It is never attached to anything. Run by hand, it prints its argument with %ps into the text. */
static int load_program(int text_fd)
{
	char format[8] = "%ps";
	AUTO_FD int format_fd = make_value(sizeof(format), BPF_F_RDONLY_PROG);
	/* NOLINTBEGIN(misc-redundant-expression): several parts of an opcode are zero. */
	const struct bpf_insn code[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1 },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, -8 },
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, text_fd },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, TEXT_SIZE },
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, 0, format_fd },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10 },
		{ BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_4, 0, 0, -8 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_5, 0, 0, 8 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_snprintf },
		{ BPF_JMP | BPF_EXIT },
	};
	/* NOLINTEND(misc-redundant-expression) */
	union bpf_attr program;

	memset(&program, 0, sizeof(program));
	if (text_fd < 0 || format_fd < 0 || !access_value(BPF_MAP_UPDATE_ELEM, format_fd, format) ||
	    !access_value(BPF_MAP_FREEZE, format_fd, NULL))
		return -1;
	program.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	program.insns = (uintptr_t)code;
	program.insn_cnt = ARRAY_SIZE(code);
	program.license = (uintptr_t) "Dual MIT/GPL";
	memcpy(program.prog_name, "tracetap_ksym", sizeof("tracetap_ksym"));
	return bpf(BPF_PROG_LOAD, &program);
}

static bool ask_kernel(const struct kernel_names *names, uint64_t address, char name[TEXT_SIZE])
{
	union bpf_attr run;

	memset(&run, 0, sizeof(run));
	run.test.prog_fd = names->program_fd;
	run.test.ctx_in = (uintptr_t)&address;
	run.test.ctx_size_in = sizeof(address);
	return bpf(BPF_PROG_TEST_RUN, &run) == 0 && (int32_t)run.test.retval > 0 &&
	       access_value(BPF_MAP_LOOKUP_ELEM, names->text_fd, name);
}

struct kernel_names *kernel_names_new(void)
{
	struct kernel_names *names = calloc(1, sizeof(*names));
	char text[TEXT_SIZE];
	struct error ignored;

	if (!names)
		return NULL;
	names->text_fd = make_value(TEXT_SIZE, 0);
	names->program_fd = load_program(names->text_fd);
	if (names->program_fd < 0 || !ask_kernel(names, 0, text)) {
		fd_cleanup(&names->program_fd);
		names->list = kallsyms_open("/proc/kallsyms", &ignored);
	}
	return names;
}

void kernel_names_free(struct kernel_names *names)
{
	if (!names)
		return;
	fd_cleanup(&names->program_fd);
	fd_cleanup(&names->text_fd);
	kallsyms_free(names->list);
	free(names);
}

bool kernel_names_find(struct kernel_names *names, uint64_t address, char name[SYMBOL_MOST_NAME])
{
	size_t size = 0;

	/* It gives "name [module]", or the address where it knows no name. */
	if (names->list)
		size = kallsyms_find(names->list, address, name);
	else if (names->program_fd >= 0 && ask_kernel(names, address, name) && name[0] != '0')
		size = strcspn(name, " ");
	name[size] = '\0';
	return size;
}

bool kernel_names_are_hidden(const struct kernel_names *names)
{
	return names->list && !kallsyms_count(names->list);
}
