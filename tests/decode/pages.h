/* Makes ring buffer pages and format files as a kernel would, for tests, fuzzers and benchmarks. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "kernel/decode/decoder.h"

struct kernel {
	unsigned word_size;
	size_t page_size;
};

struct format_text {
	char text[4096];
};

static inline size_t kernel_data_offset(struct kernel kernel)
{
	return 8 + kernel.word_size;
}

static inline struct format_text kernel_header_page(struct kernel kernel)
{
	struct format_text header;

	snprintf(header.text, sizeof(header.text),
		 "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
		 "\tfield: local_t commit;\toffset:8;\tsize:%u;\tsigned:1;\n"
		 "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
		 "\tfield: char data;\toffset:%zu;\tsize:%zu;\tsigned:0;\n",
		 kernel.word_size, kernel_data_offset(kernel),
		 kernel.page_size - kernel_data_offset(kernel));
	return header;
}

/* `fields` is "DECLARATION:SIZE;" for each, laid out from offset 8. A negative size is signed. */
static inline struct format_text format_text(unsigned id, const char *fields, const char *print)
{
	struct format_text format;
	FILE *out = fmemopen(format.text, sizeof(format.text), "w");
	long offset = 8;

	fprintf(out,
		"name: event\nID: %u\nformat:\n"
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
		"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
		"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
		"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
		id);
	for (const char *colon; (colon = strchr(fields, ':'));) {
		char *end;
		long size = strtol(colon + 1, &end, 10);

		fprintf(out, "\tfield:%.*s;\toffset:%ld;\tsize:%ld;\tsigned:%d;\n",
			(int)(colon - fields), fields, offset, labs(size), size < 0);
		offset += labs(size);
		fields = end + 1;
	}
	fprintf(out, "\nprint fmt: %s\n", print ?: "\"\"");
	fclose(out);
	return format;
}

/* The payload of a record, built field by field. */
struct record {
	size_t size;
	uint8_t data[2048];
};

static inline void record_add(struct record *record, const void *data, size_t size)
{
	memcpy(record->data + record->size, data, size);
	record->size += size;
}

static inline void record_add_number(struct record *record, uint64_t value, size_t size)
{
	record_add(record, &value, size);
}

static inline void record_add_text(struct record *record, const char *text, size_t size)
{
	memset(record->data + record->size, 0, size);
	memcpy(record->data + record->size, text, MIN(strlen(text), size));
	record->size += size;
}

static inline void record_begin(struct record *record, unsigned id, int32_t pid)
{
	record->size = 0;
	record_add_number(record, id | 1U << 16, 4);
	record_add_number(record, (uint32_t)pid, 4);
}

/* Pages in a row. Start with `kernel` set and the rest zero; free(bytes) releases them. */
struct pages {
	struct kernel kernel;
	uint8_t *bytes;
	size_t count, capacity;
	size_t used; /* of the last page's data */
	uint64_t time;
};

static inline uint8_t *pages_at(const struct pages *pages, size_t index)
{
	return pages->bytes + index * pages->kernel.page_size;
}

static inline void pages_turn(struct pages *pages, uint64_t time)
{
	size_t page_size = pages->kernel.page_size;

	if (pages->count == pages->capacity) {
		pages->capacity = pages->capacity * 2 + 1;
		pages->bytes =
			realloc(pages->bytes, pages->capacity * page_size + DECODER_PAGE_SLACK);
		if (!pages->bytes)
			abort();
	}
	uint8_t *page = memset(pages_at(pages, pages->count++), 0, page_size + DECODER_PAGE_SLACK);
	memcpy(page, &time, sizeof(time));
	pages->used = 0;
	pages->time = time;
}

/* Sets the flag as the kernel does, which on 64 bits also sets all above it. */
static inline void pages_mark_loss(struct pages *pages)
{
	uint8_t *commit = pages_at(pages, pages->count - 1) + 8;

	commit[3] |= 0x80;
	memset(commit + 4, 0xff, pages->kernel.word_size - 4);
}

static inline void pages_add_bytes(struct pages *pages, const void *data, size_t size)
{
	uint8_t *page = pages_at(pages, pages->count - 1);

	memcpy(page + kernel_data_offset(pages->kernel) + pages->used, data, size);
	pages->used += (size + 3) & ~(size_t)3;
	uint32_t commit = (uint32_t)pages->used;
	memcpy(page + 8, &commit, 3);
}

static inline void pages_add_word(struct pages *pages, uint64_t word)
{
	uint32_t narrow = (uint32_t)word;

	pages_add_bytes(pages, &narrow, sizeof(narrow));
}

/* Types 30 and 31: a time of 59 bits. */
static inline void pages_add_time(struct pages *pages, unsigned type, uint64_t time)
{
	pages_add_word(pages, type | time << 5);
	pages_add_word(pages, time >> 27);
}

/* Turns the page first unless `size` more bytes fit. */
static inline void pages_make_room(struct pages *pages, size_t size, uint64_t time)
{
	if (!pages->count ||
	    kernel_data_offset(pages->kernel) + pages->used + size > pages->kernel.page_size)
		pages_turn(pages, time);
}

static inline void pages_add(struct pages *pages, uint64_t time, const struct record *record)
{
	size_t words = (record->size + 3) / 4;
	bool is_far = (time - pages->time) >> 27;

	pages_make_room(pages, 4 * words + (words > 28 ? 8 : 4) + (is_far ? 8 : 0), time);
	uint64_t delta = time - pages->time;
	if (delta >> 27) {
		pages_add_time(pages, 30, delta);
		delta = 0;
	}
	pages_add_word(pages, (words > 28 ? 0 : words) | delta << 5);
	if (words > 28)
		pages_add_word(pages, 4 * words + 4);
	pages_add_bytes(pages, record->data, record->size);
	pages->time = time;
}

/* The busiest events. */

enum {
	ID_SWITCH = 301,
	ID_WAKING,
	ID_ENTER,
	ID_EXIT,
	ID_PRINT,
	ID_FIRST_FREE
};

static inline int decoder_add_format(struct decoder *decoder, const char *group, const char *name,
				     struct format_text format, struct error *err)
{
	struct event_spec spec = { group, name, span_of_text(format.text) };

	return decoder_add_event(decoder, &spec, err);
}

static inline int decoder_add_busy_events(struct decoder *decoder, struct kernel kernel,
					  struct error *err)
{
	static const struct {
		const char *group, *name, *fields[2]; /* on 32 and 64 bits */
	} events[] = {
		{ "sched",
		  "sched_switch",
		  { "char prev_comm[16]:16;pid_t prev_pid:-4;int prev_prio:-4;long prev_state:-4;"
		    "char next_comm[16]:16;pid_t next_pid:-4;int next_prio:-4;",
		    "char prev_comm[16]:16;pid_t prev_pid:-4;int prev_prio:-4;long prev_state:-8;"
		    "char next_comm[16]:16;pid_t next_pid:-4;int next_prio:-4;" } },
		{ "sched",
		  "sched_waking",
		  { "char comm[16]:16;pid_t pid:-4;int prio:-4;int target_cpu:-4;",
		    "char comm[16]:16;pid_t pid:-4;int prio:-4;int target_cpu:-4;" } },
		{ "raw_syscalls",
		  "sys_enter",
		  { "long id:-4;unsigned long args[6]:24;",
		    "long id:-8;unsigned long args[6]:48;" } },
		{ "raw_syscalls",
		  "sys_exit",
		  { "long id:-4;long ret:-4;", "long id:-8;long ret:-8;" } },
		{ "ftrace",
		  "print",
		  { "unsigned long ip:4;char buf:0;", "unsigned long ip:8;char buf[]:0;" } },
	};

	for (unsigned i = 0; i < ARRAY_SIZE(events); i++) {
		const char *fields = events[i].fields[kernel.word_size / 8];

		if (decoder_add_format(decoder, events[i].group, events[i].name,
				       format_text(ID_SWITCH + i, fields, NULL), err) < 0)
			return -err->code;
	}
	return 0;
}

struct task {
	char comm[17];
	int32_t pid, prio;
};

static inline void record_add_task(struct record *record, const struct task *task)
{
	record_add_text(record, task->comm, 16);
	record_add_number(record, (uint32_t)task->pid, 4);
	record_add_number(record, (uint32_t)task->prio, 4);
}

static inline void pages_add_switch(struct pages *pages, uint64_t time, const struct task *prev,
				    uint64_t state, const struct task *next)
{
	struct record record;

	record_begin(&record, ID_SWITCH, prev->pid);
	record_add_task(&record, prev);
	record_add_number(&record, state, pages->kernel.word_size);
	record_add_task(&record, next);
	pages_add(pages, time, &record);
}

static inline void pages_add_waking(struct pages *pages, uint64_t time, int32_t waker,
				    const struct task *woken, unsigned cpu)
{
	struct record record;

	record_begin(&record, ID_WAKING, waker);
	record_add_task(&record, woken);
	record_add_number(&record, cpu, 4);
	pages_add(pages, time, &record);
}

/* A sys_enter has seven words, and a sys_exit two. */
static inline void pages_add_syscall(struct pages *pages, uint64_t time, int32_t pid,
				     const uint64_t *words, size_t count)
{
	struct record record;

	record_begin(&record, count == 2 ? ID_EXIT : ID_ENTER, pid);
	for (size_t i = 0; i < count; i++)
		record_add_number(&record, words[i], pages->kernel.word_size);
	pages_add(pages, time, &record);
}

static inline void pages_add_marker(struct pages *pages, uint64_t time, int32_t pid,
				    const char *text)
{
	struct record record;

	record_begin(&record, ID_PRINT, pid);
	record_add_number(&record, 0xffffffff81234567, pages->kernel.word_size);
	record_add(&record, text, strlen(text) + 1);
	pages_add(pages, time, &record);
}
