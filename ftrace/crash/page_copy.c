#include "ftrace/crash/page_copy.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "kernel/decode/format.h"
#include "kernel/tracefs/page_reader.h"
#include "kernel/tracefs/ring_stats.h"
#include "protos/builder.h"
#include "protos/wire.h"

/* The reader's page, the writer's, and those that a batch reads beyond what is asked. */
#define SPARE_PAGES 64
#define PAGE_FRAMING 16

struct page_file {
	struct page_sink sink;
	struct builder pending;
	size_t page_size;
	unsigned cpu;
};

uint64_t page_copy_oldest_ns(struct tracefs_instance *dir)
{
	uint64_t oldest_ns = UINT64_MAX;
	struct ring_stats stats;

	for (unsigned cpu = 0; ring_stats_read(dir, cpu, &stats); cpu++)
		if (stats.entries)
			oldest_ns = MIN(oldest_ns, stats.oldest_event_ns);
	return oldest_ns;
}

static void begin_cpu(struct page_sink *sink, const struct cpu_pipe *pipe)
{
	CONTAINER_OF(sink, struct page_file, sink)->cpu = pipe->cpu;
}

static uint64_t add_page(struct page_sink *sink, uint8_t *data)
{
	struct page_file *file = CONTAINER_OF(sink, struct page_file, sink);
	size_t page = builder_open(&file->pending, FIELD_CrashFile_page);

	builder_add_number(&file->pending, FIELD_CrashFile_Page_cpu, file->cpu);
	builder_add_bytes(&file->pending, FIELD_CrashFile_Page_data,
			  span_of(data, file->page_size));
	builder_close(&file->pending, page);
	return 0;
}

static int write_pending(struct page_file *file, int fd)
{
	struct span bytes = builder_span(&file->pending);

	file->pending.bytes.count = 0;
	return file->pending.is_broken ? -ENOMEM : file_write_all(fd, bytes.data, bytes.size);
}

static size_t capacity_in_pages(const struct page_reader *reader, const struct cpu_pipe *pipe)
{
	uint64_t kb = tracefs_number(reader->dir,
				     tracefs_path("per_cpu/cpu%u/buffer_size_kb", pipe->cpu).text);

	/* The size leaves out each page's header. */
	return kb * KIB / (reader->page_size - PAGE_FRAMING);
}

/* A batch at a time, so that a failed write costs no more. One that is still filled has an end. */
static int copy_cpu(struct page_file *file, struct page_reader *reader, struct cpu_pipe *pipe,
		    int fd)
{
	size_t capacity = capacity_in_pages(reader, pipe);
	struct pages_read read = { 0 };
	size_t count = 0;
	int result = 0;

	while (result == 0 && !read.is_done && count <= capacity + 2) {
		read = page_reader_read(reader, pipe, &file->sink, UINT64_MAX, 1);
		count += read.count;
		result = write_pending(file, fd);
	}
	if (count && count + 1 >= capacity)
		builder_add_number(&file->pending, FIELD_CrashFile_wrapped_cpu, pipe->cpu);
	return result;
}

static int write_parts(const struct page_reader *reader, struct span context, struct span names,
		       int fd)
{
	off_t room = (off_t)(context.size + names.size);

	for (size_t i = 0; i < reader->pipes.count; i++)
		room += (off_t)((capacity_in_pages(reader, &reader->pipes.items[i]) + SPARE_PAGES) *
				(reader->page_size + PAGE_FRAMING));
	int result = -posix_fallocate(fd, 0, room) ?: file_write_all(fd, context.data, context.size)
					       ?: file_write_all(fd, names.data, names.size);
	if (result == 0 && fsync(fd) < 0)
		result = -errno;
	return result < 0 && ftruncate(fd, 0) < 0 ? -errno : result;
}

int page_copy(struct tracefs_instance *dir, struct span context, struct span names, int fd,
	      struct error *err)
{
	AUTO(page_reader_release) struct page_reader reader = { 0 };
	struct page_file file = { .sink = { begin_cpu, add_page } };
	struct page_layout layout;

	if (page_layout_parse(&layout, wire_find(context, FIELD_CrashFile_header_page).bytes, err) <
		    0 ||
	    page_reader_init(&reader, dir, layout.size, NULL, NULL, err) < 0)
		return -err->code;
	file.page_size = layout.size;

	int result = write_parts(&reader, context, names, fd);
	for (size_t i = 0; result == 0 && i < reader.pipes.count; i++)
		result = copy_cpu(&file, &reader, &reader.pipes.items[i], fd);
	builder_add_number(&file.pending, FIELD_CrashFile_is_whole, true);
	result = result ?: write_pending(&file, fd);
	builder_release(&file.pending);
	if ((result == 0 && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) < 0) || fsync(fd) < 0)
		result = -errno;
	return result < 0 ? error_set(err, -result, "copy the buffer's pages") : 0;
}
