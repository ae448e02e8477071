/*
 * The least that a recorder can do: take the kernel's pages every 50 ms and drop them.
 *
 *   drain read|splice|mmap NOTIFY_FD CLOCK BUFFER_KB GROUP/EVENT...
 *
 * A CLOCK of `local` and a BUFFER_KB of 0 keep those of a new instance.
 * Runs until SIGTERM, then prints the number of events and the CPU nanoseconds of draining alone.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "kernel/tracefs/instance.h"
#include "kernel/tracefs/ring_stats.h"

#define PERIOD_NS (50 * NS_PER_MS)
#define READ_PAGES 16
#define SPLICE_PAGES 16
#define MAX_PAGE_SIZE (64 * KIB)

/* From linux/trace_mmap.h, which older headers lack. */
#define GET_READER _IO('R', 0x20)
struct buffer_meta {
	uint32_t meta_page_size, meta_size, page_size, page_count;
	uint64_t lost_events;
	uint32_t reader_id, reader_read;
};

struct cpu {
	int fd;
	const volatile struct buffer_meta *meta;
	size_t mapped_size;
};

static struct held_instance instance;
static size_t page_size;
static _Alignas(4096) uint8_t pages[SPLICE_PAGES * MAX_PAGE_SIZE];
static int splice_pipe[2];

/* A busy writer would never let a drain end, so a page that is not nearly full ends it. */
static bool is_full(const uint8_t *page)
{
	uint32_t commit;

	memcpy(&commit, page + 8, sizeof(commit));
	return (commit & 0x7ffffff) > page_size / 2;
}

static void drain_by_read(const struct cpu *cpu)
{
	struct iovec vectors[READ_PAGES];

	for (size_t i = 0; i < READ_PAGES; i++)
		vectors[i] = (struct iovec){ pages + i * page_size, page_size };
	while (readv(cpu->fd, vectors, READ_PAGES) == (ssize_t)(READ_PAGES * page_size) &&
	       is_full(vectors[READ_PAGES - 1].iov_base))
		continue;
}

static void drain_by_splice(const struct cpu *cpu)
{
	ssize_t size;

	while ((size = splice(cpu->fd, NULL, splice_pipe[1], NULL, SPLICE_PAGES * page_size,
			      SPLICE_F_NONBLOCK)) > 0)
		if (read(splice_pipe[0], pages, (size_t)size) < 0)
			break;
}

static void drain_by_mmap(const struct cpu *cpu)
{
	const volatile struct buffer_meta *meta = cpu->meta;

	/* One call may only finish the page that the last drain left, so two without a turn end it.
	 */
	for (unsigned calls_on_page = 0; calls_on_page++ < 2;) {
		uint32_t last_id = meta->reader_id;

		if (ioctl(cpu->fd, GET_READER) < 0)
			return;
		if (meta->reader_id == last_id)
			continue;
		calls_on_page = 0;

		/* The other ways copy the page into the cache, and a decoder would fetch it too. */
		const volatile uint8_t *page = (const volatile uint8_t *)meta +
					       meta->meta_page_size + meta->reader_id * page_size;
		for (size_t at = 0; at < page_size; at += 64)
			pages[0] ^= page[at];
	}
}

static bool map_buffer(struct cpu *cpu)
{
	struct buffer_meta *meta = mmap(NULL, page_size, PROT_READ, MAP_SHARED, cpu->fd, 0);

	if (meta == MAP_FAILED)
		return false;
	cpu->mapped_size = meta->meta_page_size + (size_t)meta->page_count * meta->page_size;
	munmap(meta, page_size);
	cpu->meta = mmap(NULL, cpu->mapped_size, PROT_READ, MAP_SHARED, cpu->fd, 0);
	return cpu->meta != MAP_FAILED;
}

static uint64_t events_read(int cpu)
{
	struct ring_stats stats = { 0 };

	ring_stats_read(instance.dir, cpu, &stats);
	return stats.read_events;
}

static bool reset_buffer(const char *clock, const char *kb)
{
	return (strcmp(clock, "local") == 0 ||
		instance_set(&instance, "trace_clock", clock) == 0) &&
	       (strcmp(kb, "0") == 0 || instance_set(&instance, "buffer_size_kb", kb) == 0);
}

static bool set_up(struct cpu *cpus, int cpu_count, bool maps, char **events)
{
	char path[256];

	if (pipe(splice_pipe) < 0)
		return false;
	for (int i = 0; i < cpu_count; i++) {
		snprintf(path, sizeof(path), "per_cpu/cpu%d/trace_pipe_raw", i);
		cpus[i].fd = tracefs_open(instance.dir, path, O_RDONLY | O_NONBLOCK);
		if (cpus[i].fd < 0 || (maps && !map_buffer(&cpus[i])))
			return false;
	}
	for (; *events; events++) {
		snprintf(path, sizeof(path), "events/%s/enable", *events);
		if (instance_set(&instance, path, "1") < 0)
			return false;
	}
	return true;
}

static void run(const struct cpu *cpus, int cpu_count, void (*drain)(const struct cpu *),
		const sigset_t *stop)
{
	uint64_t begun_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t events = 0;

	for (bool is_last = false; !is_last;) {
		is_last = sigtimedwait(stop, NULL, &(struct timespec){ 0, PERIOD_NS }) > 0;
		if (is_last)
			instance_set(&instance, "tracing_on", "0");
		for (int i = 0; i < cpu_count; i++)
			drain(&cpus[i]);
	}
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - begun_ns;
	for (int i = 0; i < cpu_count; i++)
		events += events_read(i);
	printf("%" PRIu64 " %" PRIu64 "\n", events, cpu_ns);
}

int main(int argc, char **argv)
{
	int cpu_count = (int)sysconf(_SC_NPROCESSORS_ONLN);
	struct error err;
	sigset_t stop;

	if (argc < 6) {
		fputs("usage: drain read|splice|mmap NOTIFY_FD CLOCK BUFFER_KB GROUP/EVENT...\n",
		      stderr);
		return 1;
	}
	bool maps = strcmp(argv[1], "mmap") == 0;
	bool splices = strcmp(argv[1], "splice") == 0;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGINT);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	page_size = (size_t)sysconf(_SC_PAGESIZE);

	struct cpu *cpus = calloc((size_t)cpu_count, sizeof(*cpus));
	bool is_ready = cpus && tracefs_open_top(&err) &&
			instance_create(&instance, "", &err) == 0 &&
			reset_buffer(argv[3], argv[4]) && set_up(cpus, cpu_count, maps, argv + 5) &&
			write((int)strtol(argv[2], NULL, 10), "", 1) == 1;
	if (is_ready)
		run(cpus, cpu_count,
		    maps      ? drain_by_mmap
		    : splices ? drain_by_splice
			      : drain_by_read,
		    &stop);
	else
		perror("drain");
	for (int i = 0; cpus && i < cpu_count && cpus[i].fd > 0; i++) {
		if (cpus[i].mapped_size)
			munmap((void *)cpus[i].meta, cpus[i].mapped_size);
		close(cpus[i].fd);
	}
	free(cpus);
	instance_release(&instance);
	return !is_ready;
}
