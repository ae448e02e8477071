/* Reads the pages of one tracefs buffer, a CPU at a time, and hands them to a sink. */
#pragma once

#include "base/array.h"
#include "kernel/tracefs/tracefs.h"

/* This many bytes after each page may be read too. */
#define PAGE_SLACK 64

struct cpu_pipe {
	unsigned cpu;
	size_t index;	/* among the reader's pipes */
	int fd;		/* negative while it is closed */
	bool is_online; /* it has a buffer, which it keeps when it goes offline again */
};

/* Embedded in its owner. One CPU's pages come between begin and end, oldest first. */
struct page_sink {
	void (*begin)(struct page_sink *sink, const struct cpu_pipe *pipe);
	/* The page is lent, and may be changed. Returns the latest time in it that is known. */
	uint64_t (*page)(struct page_sink *sink, uint8_t *page);
	void (*end)(struct page_sink *sink, const struct cpu_pipe *pipe); /* may be NULL */
};

/* All zero is a reader with no pipes. */
struct page_reader {
	struct tracefs_instance *dir; /* borrowed */
	size_t page_size;
	ARRAY(struct cpu_pipe) pipes; /* in the order of the CPUs */
	uint8_t *batch;
};

/*
 * Opens a pipe for each CPU that could ever come online and is `wanted`, which may be NULL for
 * all. page_reader_release must follow, whatever the result.
 */
int page_reader_init(struct page_reader *reader, struct tracefs_instance *dir, size_t page_size,
		     bool (*wanted)(const void *context, unsigned cpu), const void *context,
		     struct error *err);
void page_reader_release(struct page_reader *reader);
/* An open pipe keeps others from changing the tracer. The next read opens it again. */
void page_reader_close_pipes(struct page_reader *reader);

struct pages_read {
	size_t count;
	bool is_done; /* the pipe is empty, or has given a time after `until_ns` */
};

/* Consumes about `most_pages` at most, and never waits. */
struct pages_read page_reader_read(struct page_reader *reader, struct cpu_pipe *pipe,
				   struct page_sink *sink, uint64_t until_ns, size_t most_pages);
