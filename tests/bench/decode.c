/*
 * Decoding alone, on generated pages, into a stream whose blocks are dropped. With a workload's
 * name it runs only that one, for a profiler.
 */
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/decode/pages.h"

#define KERNEL ((struct kernel){ 8, 4096 })
#define PAGES 64 /* few enough to stay in the cache, as pages that were just read do */
#define EVENTS 2000000
#define RUNS 5
#define ID_ALLOC ID_FIRST_FREE
#define ID_GENERIC (ID_FIRST_FREE + 1)

static uint64_t next_random(void)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return state ^ state >> 32;
}

static uint64_t soon(const struct pages *pages)
{
	return MAX(pages->time, 86400 * NS_PER_S) + 200 + next_random() % 2000;
}

static void add_switches(struct pages *pages, unsigned task_count)
{
	static struct task running = { "sched-pipe", 20000, 120 };
	unsigned number = task_count == 2 ? !(running.pid % 2) : next_random() % task_count;
	struct task next = { "sched-pipe", (int32_t)(20000 + number), 120 };

	if (task_count > 2)
		snprintf(next.comm, sizeof(next.comm), "worker-%u", number % 50);
	pages_add_waking(pages, soon(pages), running.pid, &next, 0);
	pages_add_switch(pages, soon(pages), &running, 1, &next);
	running = next;
}

static void add_pipe(struct pages *pages)
{
	add_switches(pages, 2);
}

static void add_crowd(struct pages *pages)
{
	add_switches(pages, 400);
}

static void add_dd(struct pages *pages)
{
	static uint64_t call;

	call ^= 1;
	pages_add_syscall(pages, soon(pages), 20000,
			  (uint64_t[]){ call, call, 0x55d0c1a2b000, 1, 0x7f3a5c21e4f0, 0, 0x22 },
			  7);
	pages_add_syscall(pages, soon(pages), 20000, (uint64_t[]){ call, 1 }, 2);
}

static void add_any_syscall(struct pages *pages)
{
	uint64_t words[7];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = next_random() >> next_random() % 64;
	words[0] %= 400;
	pages_add_syscall(pages, soon(pages), 20000, words, 7);
	pages_add_syscall(pages, soon(pages), 20000, words, 2);
}

static void add_markers(struct pages *pages)
{
	pages_add_marker(pages, soon(pages), 20000, "B|20000|Choreographer#doFrame\n");
	pages_add_marker(pages, soon(pages), 20000, "E|20000\n");
}

static void add_allocations(struct pages *pages)
{
	struct record record;

	for (unsigned id = ID_ALLOC; id <= ID_GENERIC; id++) {
		record_begin(&record, id, 20000);
		record_add_number(&record, 0xffffffff81000000 + next_random() % 40 * 1000, 8);
		record_add_number(&record, 0xffff888000000000 + next_random() % MIB, 8);
		record_add(&record, (uint64_t[]){ 100, 128, 0xcc0 }, 24);
		pages_add(pages, soon(pages), &record);
	}
}

static const struct workload {
	const char *name;
	void (*add_two_events)(struct pages *pages);
} workloads[] = {
	{ "sched", add_pipe },	    { "sched-400-tasks", add_crowd },
	{ "syscalls", add_dd },	    { "syscalls-random", add_any_syscall },
	{ "markers", add_markers }, { "kmem", add_allocations },
};

struct machine {
	struct writer *writer;
	struct sequence sequence;
	struct decoder *decoder;
	struct decoder_cpu *cpus;
	unsigned cpu_count;
};

static void drop_blocks(void *context)
{
	struct writer *writer = context;
	const struct buffer *buffer = writer_buffer(writer, 0);

	while (buffer->oldest != buffer->newest)
		block_release(writer_take(writer, 0, false).block);
}

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "decode: %s\n", what);
	exit(1);
}

static void machine_start(struct machine *machine, unsigned cpu_count)
{
	struct format_text header = kernel_header_page(KERNEL);
	struct decoder_options options = { span_of_text(header.text), true, true };
	const char *fields = "unsigned long call_site:8;const void * ptr:8;size_t bytes_req:8;"
			     "size_t bytes_alloc:8;unsigned long gfp_flags:8;";
	struct error err = { .text = "out of memory" };

	machine->cpu_count = cpu_count;
	machine->cpus = calloc(cpu_count, sizeof(*machine->cpus));
	machine->writer = writer_new(1, &err);
	require(machine->cpus && machine->writer, err.text);
	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		machine->cpus[cpu].cpu = cpu;
	buffer_init(writer_buffer(machine->writer, 0), writer_pool(machine->writer), BUFFER_BACKLOG,
		    64 * MIB);
	writer_on_filled(machine->writer, drop_blocks, machine->writer);
	sequence_init(&machine->sequence, machine->writer, 0);

	struct decoder *decoder = machine->decoder =
		decoder_new(&options, &machine->sequence, &err);
	require(decoder && decoder_add_busy_events(decoder, KERNEL, &err) == 0 &&
			decoder_add_format(decoder, "kmem", "kmalloc",
					   format_text(ID_ALLOC, fields, NULL), &err) == 0 &&
			decoder_add_format(decoder, "new", "generic",
					   format_text(ID_GENERIC, fields, NULL), &err) == 0 &&
			decoder_ready(decoder, &err) == 0,
		err.text);
}

static void machine_stop(struct machine *machine)
{
	decoder_free(machine->decoder);
	writer_free(machine->writer);
	free(machine->cpus);
}

struct trial {
	unsigned cpu_count;
	size_t pages_per_drain;
	uint64_t events;
	int fd; /* if not -1, each page is read from here with a system call */
};

struct result {
	double event_ns, event_bytes, start_us;
	size_t heap;
};

static void drain(struct machine *machine, const struct pages *pages, const struct trial *trial)
{
	static uint8_t copy[4096 + DECODER_PAGE_SLACK];

	for (unsigned cpu = 0; cpu < machine->cpu_count; cpu++) {
		decoder_begin(machine->decoder, &machine->cpus[cpu]);
		for (size_t i = 0; i < trial->pages_per_drain; i++) {
			size_t index = (cpu * trial->pages_per_drain + i) % PAGES;

			if (trial->fd >= 0)
				require(pread(trial->fd, copy, 4096, (off_t)index * 4096) > 0,
					"read");
			decoder_page(machine->decoder,
				     trial->fd >= 0 ? copy : pages_at(pages, index));
		}
		decoder_end(machine->decoder);
	}
	decoder_forget_seen(machine->decoder);
}

static size_t heap_size(void)
{
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static struct result run_once(const struct pages *pages, const struct trial *trial)
{
	struct machine machine;
	size_t heap_before = heap_size();
	uint64_t begun_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	machine_start(&machine, trial->cpu_count);
	uint64_t ready_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const struct writer_totals *totals = writer_totals(machine.writer);
	while (totals->events < trial->events)
		drain(&machine, pages, trial);

	struct result result = {
		.event_ns = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - ready_ns) /
			    (double)totals->events,
		.event_bytes = (double)writer_buffer(machine.writer, 0)->stats.bytes_written /
			       (double)totals->events,
		.start_us = (double)(ready_ns - begun_ns) / 1e3,
		.heap = heap_size() - heap_before,
	};
	machine_stop(&machine);
	return result;
}

static int compare_results(const void *a, const void *b)
{
	double difference =
		((const struct result *)a)->event_ns - ((const struct result *)b)->event_ns;

	return (difference > 0) - (difference < 0);
}

static struct result median_run(const struct pages *pages, struct trial trial)
{
	struct result results[RUNS];

	for (size_t i = 0; i < RUNS; i++)
		results[i] = run_once(pages, &trial);
	qsort(results, RUNS, sizeof(results[0]), compare_results);
	return results[RUNS / 2];
}

static struct pages generate(const struct workload *workload)
{
	struct pages pages = { KERNEL };

	while (pages.count <= PAGES)
		workload->add_two_events(&pages);
	return pages;
}

static void measure_workload(const struct workload *workload)
{
	struct pages pages = generate(workload);
	struct result once = median_run(&pages, (struct trial){ 1, PAGES, EVENTS, -1 });
	struct result tenfold = median_run(&pages, (struct trial){ 1, PAGES, 10ULL * EVENTS, -1 });

	printf("| %s | %.1f | %.1f | %.1f | %zu | %zu |\n", workload->name, once.event_bytes,
	       once.event_ns, tenfold.event_ns, once.heap / KIB, tenfold.heap / KIB);
	free(pages.bytes);
}

static void measure_machines(const struct workload *workload)
{
	struct pages pages = generate(workload);
	int fd = memfd_create("pages", MFD_CLOEXEC);

	require(write(fd, pages.bytes, PAGES * KERNEL.page_size) > 0, "write the pages");
	for (unsigned cpu_count = 1; cpu_count <= 256; cpu_count *= 16) {
		struct result result =
			median_run(&pages, (struct trial){ cpu_count, 8, EVENTS, fd });

		printf("| %s | %u | %.0f | %zu | %.1f | %.1f | %.0f |\n", workload->name, cpu_count,
		       result.start_us, result.heap / KIB, result.event_ns, 1e3 / result.event_ns,
		       1e6 / result.event_ns / cpu_count);
	}
	close(fd);
	free(pages.bytes);
}

int main(int argc, char **argv)
{
	puts("| Generated pages | bytes/event | ns/event | ns/event at 10x | KiB allocated | KiB "
	     "at 10x |\n"
	     "|---|---|---|---|---|---|");
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
		if (argc < 2 || strcmp(argv[1], workloads[i].name) == 0)
			measure_workload(&workloads[i]);
	if (argc >= 2)
		return 0;

	printf("\nSimulated machines: 8 pages from each CPU in turn, each read with a system call. "
	       "The decoder keeps %zu bytes for a CPU.\n\n",
	       sizeof(struct decoder_cpu));
	puts("| Generated pages | CPUs | start-up us | KiB allocated | ns/event | "
	     "saturates at, M events/s | k events/s per CPU |\n|---|---|---|---|---|---|---|");
	measure_machines(&workloads[1]);
	measure_machines(&workloads[2]);
	return 0;
}
