#include "kernel/tracefs/page_reader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/directory.h"

#define PAGES_PER_BATCH 32

static int open_pipe(const struct page_reader *reader, struct cpu_pipe *pipe)
{
	pipe->fd = tracefs_open(reader->dir,
				tracefs_path("per_cpu/cpu%u/trace_pipe_raw", pipe->cpu).text,
				O_RDONLY | O_NONBLOCK);
	return pipe->fd;
}

static int compare_pipes(const void *a, const void *b)
{
	return (int)((const struct cpu_pipe *)a)->cpu - (int)((const struct cpu_pipe *)b)->cpu;
}

static int list_cpus(struct page_reader *reader, bool (*wanted)(const void *context, unsigned cpu),
		     const void *context, struct error *err)
{
	AUTO_FD int per_cpu = tracefs_open(reader->dir, "per_cpu", O_RDONLY);
	AUTO_DIR DIR *listing = per_cpu < 0 ? NULL : directory_open(per_cpu, ".");
	unsigned cpu;

	if (!listing)
		return error_set(err, per_cpu < 0 ? -per_cpu : errno, "list per_cpu in tracefs");
	for (const struct dirent *entry; (entry = directory_next(listing, "cpu*"));)
		if (sscanf(entry->d_name, "cpu%u", &cpu) == 1 &&
		    (!wanted || wanted(context, cpu)) &&
		    !ARRAY_PUSH(&reader->pipes, (struct cpu_pipe){ .cpu = cpu, .fd = -1 }))
			return error_no_memory(err);
	if (reader->pipes.count)
		qsort(reader->pipes.items, reader->pipes.count, sizeof(struct cpu_pipe),
		      compare_pipes);
	return 0;
}

int page_reader_init(struct page_reader *reader, struct tracefs_instance *dir, size_t page_size,
		     bool (*wanted)(const void *context, unsigned cpu), const void *context,
		     struct error *err)
{
	size_t size = PAGES_PER_BATCH * page_size;
	void *batch;

	*reader = (struct page_reader){ .dir = dir, .page_size = page_size };
	/* Aligned as the kernel's are: on some CPUs its copy is several times slower otherwise. */
	if (posix_memalign(&batch, 4 * KIB, size + PAGE_SLACK) != 0)
		return error_no_memory(err);
	reader->batch = batch;
	memset(reader->batch + size, 0, PAGE_SLACK);
	if (list_cpus(reader, wanted, context, err) < 0)
		return -err->code;
	for (size_t i = 0; i < reader->pipes.count; i++) {
		struct cpu_pipe *pipe = &reader->pipes.items[i];

		pipe->index = i;
		pipe->is_online = open_pipe(reader, pipe) >= 0;
		if (!pipe->is_online && pipe->fd != -ENODEV)
			return error_set(err, -pipe->fd, "open the trace pipe of CPU %u",
					 pipe->cpu);
	}
	return 0;
}

void page_reader_close_pipes(struct page_reader *reader)
{
	for (size_t i = 0; i < reader->pipes.count; i++)
		fd_cleanup(&reader->pipes.items[i].fd);
}

void page_reader_release(struct page_reader *reader)
{
	page_reader_close_pipes(reader);
	free(reader->pipes.items);
	free(reader->batch);
	*reader = (struct page_reader){ 0 };
}

/* The kernel gives one page for each vector, so a batch saves all system calls but one. */
static size_t read_batch(struct page_reader *reader, struct cpu_pipe *pipe)
{
	struct iovec vectors[PAGES_PER_BATCH];
	size_t page_size = reader->page_size;

	if (pipe->fd < 0 && open_pipe(reader, pipe) < 0)
		return 0;
	for (size_t i = 0; i < PAGES_PER_BATCH; i++)
		vectors[i] = (struct iovec){ reader->batch + i * page_size, page_size };
	ssize_t got = readv(pipe->fd, vectors, PAGES_PER_BATCH);
	pipe->is_online |= got >= 0 || errno == EAGAIN;
	if (got <= 0)
		return 0;
	size_t count = (got + page_size - 1) / page_size;
	memset(reader->batch + got, 0, count * page_size - got);
	return count;
}

struct pages_read page_reader_read(struct page_reader *reader, struct cpu_pipe *pipe,
				   struct page_sink *sink, uint64_t until_ns, size_t most_pages)
{
	struct pages_read read = { 0 };

	sink->begin(sink, pipe);
	while (!read.is_done && read.count < most_pages) {
		size_t count = read_batch(reader, pipe);

		read.count += count;
		read.is_done = !count;
		for (size_t i = 0; i < count; i++)
			read.is_done |=
				sink->page(sink, reader->batch + i * reader->page_size) > until_ns;
	}
	if (sink->end)
		sink->end(sink, pipe);
	return read;
}
