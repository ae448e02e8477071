#include "kernel/trace_dat/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "kernel/decode/format.h"

#define MOST_BUFFERS 256
#define MOST_OPTION_SECTIONS 1024
#define MOST_UNPACKED (1024 * (uint64_t)MIB) /* in all sections */
#define MOST_PAGE_SIZE (8 * MIB)
#define SECTION_IS_COMPRESSED 1
#define TAG_SIZE 10

enum dat_option {
	OPTION_DONE = 0,
	OPTION_DATE = 1,
	OPTION_CPU_STATS = 2,
	OPTION_BUFFER = 3,
	OPTION_CLOCK = 4,
	OPTION_UNAME = 5,
	OPTION_OFFSET = 7,
	OPTION_TIME_SHIFT = 12,
	OPTION_TSC = 14,
	OPTION_HEADERS = 16, /* this and the next five lead to sections, in version 6's order */
	OPTION_FTRACE_FORMATS,
	OPTION_FORMATS,
	OPTION_KALLSYMS,
	OPTION_PRINTK,
	OPTION_TASK_NAMES,
	OPTION_TEXT_BUFFER,
};

struct dat_parser {
	struct dat_file *file;
	unsigned version;
	uint64_t unpacked;
	bool has_clock_text;
};

static void read_headers(struct dat_file *file, struct dat_stream *in)
{
	AUTO(dat_block_release) dat_block text = { 0 };
	struct page_layout layout;
	struct error unused; /* the oldest files have no text, and their kernel is as wide as the
				writer */
	char name[16];

	dat_string(in, name, sizeof(name));
	if (dat_bytes(in, dat_number(in, 8), &text, 0) &&
	    page_layout_parse(&layout, span_of(text.items, text.count), &unused) == 0)
		file->word_size = layout.word_size;
	dat_string(in, name, sizeof(name));
	dat_bytes(in, dat_number(in, 8), &text, 0);
}

static void read_formats(struct dat_file *file, struct dat_stream *in, const char *group)
{
	for (uint64_t left = dat_number(in, 4); left && !in->has_failed; left--) {
		AUTO(dat_block_release) dat_block text = { 0 };
		char name[128];
		const char *id_line;

		if (!dat_bytes(in, dat_number(in, 8), &text, 0) ||
		    sscanf((char *)text.items, "name: %127s", name) != 1 ||
		    !(id_line = strstr((char *)text.items, "\nID: ")))
			continue;

		unsigned id = (unsigned)strtoul(id_line + strlen("\nID: "), NULL, 10);
		struct dat_format *format =
			id <= UINT16_MAX ? map_put(&file->formats, &id, sizeof(id), NULL) : NULL;
		if (!format || format->text.items)
			continue;
		snprintf(format->group, sizeof(format->group), "%.63s", group);
		memcpy(format->name, name, strlen(name));
		format->text = text;
		text.items = NULL;
	}
}

static void read_part(struct dat_file *file, struct dat_stream *in, enum dat_option part)
{
	char group[DAT_NAME_SIZE];

	if (part == OPTION_HEADERS) {
		read_headers(file, in);
	} else if (part == OPTION_FTRACE_FORMATS) {
		read_formats(file, in, "ftrace");
	} else if (part == OPTION_FORMATS) {
		for (uint64_t left = dat_number(in, 4); left && !in->has_failed; left--) {
			dat_string(in, group, sizeof(group));
			read_formats(file, in, group);
		}
	} else if (part == OPTION_TASK_NAMES) {
		dat_bytes(in, dat_number(in, 8), &file->task_names, 0);
	} else {
		dat_bytes(in, dat_number(in, 4),
			  part == OPTION_KALLSYMS ? &file->kallsyms : &file->printk_formats, 0);
	}
}

/* Returns its flags, and leaves the file at its contents. */
static uint64_t enter_section(struct dat_stream *in, uint64_t offset, enum dat_option id,
			      uint64_t *size)
{
	dat_seek(in, offset);
	in->has_failed |= dat_number(in, 2) != id;

	uint64_t flags = dat_number(in, 2);
	dat_number(in, 4);
	*size = dat_number(in, 8);
	return flags;
}

static struct dat_stream load_section(struct dat_parser *parser, uint64_t offset,
				      enum dat_option id, dat_block *block)
{
	AUTO(dat_block_release) dat_block packed = { 0 };
	struct dat_file *file = parser->file;
	uint64_t size;

	if (enter_section(&file->in, offset, id, &size) & SECTION_IS_COMPRESSED)
		dat_unpack(&file->in, file->compression, &packed, block, 0);
	else
		dat_bytes(&file->in, size, block, 0);
	parser->unpacked += block->count;
	file->in.has_failed |= parser->unpacked > MOST_UNPACKED;
	return dat_stream_of(block);
}

static void read_section(struct dat_parser *parser, uint64_t offset, enum dat_option part)
{
	AUTO(dat_block_release) dat_block block = { 0 };
	AUTO(dat_stream_close) struct dat_stream in = load_section(parser, offset, part, &block);

	read_part(parser->file, &in, part);
	parser->file->in.has_failed |= in.has_failed;
}

static void read_cpus(struct dat_stream *in, struct dat_buffer *buffer, uint64_t count,
		      bool has_ids)
{
	in->has_failed |= count > DAT_MOST_CPUS;
	for (uint32_t i = 0; i < count && !in->has_failed; i++) {
		struct dat_cpu cpu = { has_ids ? (uint32_t)dat_number(in, 4) : i };

		cpu.offset = dat_number(in, 8);
		cpu.size = dat_number(in, 8);
		in->has_failed |= cpu.cpu >= DAT_MOST_CPUS || !ARRAY_PUSH(&buffer->cpus, cpu);
	}
}

static struct dat_buffer *add_buffer(struct dat_file *file)
{
	if (file->buffers.count < MOST_BUFFERS &&
	    ARRAY_PUSH(&file->buffers, (struct dat_buffer){ .page_size = file->page_size }))
		return &file->buffers.items[file->buffers.count - 1];
	file->in.has_failed = true;
	return NULL;
}

static void read_buffer(struct dat_parser *parser, struct dat_stream *in)
{
	struct dat_buffer *buffer = add_buffer(parser->file);
	uint64_t size;

	if (!buffer)
		return;
	buffer->offset = dat_number(in, 8);
	dat_string(in, buffer->name, sizeof(buffer->name));
	if (parser->version == 6)
		return;
	dat_string(in, buffer->clock, sizeof(buffer->clock));
	buffer->page_size = (uint32_t)dat_number(in, 4);
	read_cpus(in, buffer, dat_number(in, 4), true);
	buffer->is_compressed =
		enter_section(&parser->file->in, buffer->offset, OPTION_BUFFER, &size) &
		SECTION_IS_COMPRESSED;
}

/* The text of per_cpu/cpuN/stats, after a line "CPU: N". */
static void read_stats(struct dat_file *file, const char *text)
{
	static const char *const losses[] = { "\noverrun: ", "\ncommit overrun: ",
					      "\ndropped events: " };
	unsigned long cpu;

	if (!span_starts_with(span_of_text(text), "CPU: ") ||
	    (cpu = strtoul(text + strlen("CPU: "), NULL, 10)) >= DAT_MOST_CPUS)
		return;
	file->has_stats = true;
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		const char *line = strstr(text, losses[i]);

		if (line)
			file->lost[cpu] += strtoull(line + strlen(losses[i]), NULL, 10);
	}
}

static void read_clock_samples(struct dat_stream *in, dat_clock_samples *samples)
{
	uint64_t count = dat_number(in, 4);

	if (count > in->size / 24 || !ARRAY_RESERVE(samples, count)) {
		in->has_failed = true;
		return;
	}
	samples->count = count;
	for (size_t i = 0; i < count; i++)
		samples->items[i] = (struct dat_clock_sample){ dat_number(in, 8) };
	for (size_t i = 0; i < count; i++)
		samples->items[i].offset = (int64_t)dat_number(in, 8);
	for (size_t i = 0; i < count; i++)
		samples->items[i].scaling = dat_number(in, 8);
}

static void read_time_shift(struct dat_file *file, struct dat_stream *in)
{
	if (file->guest_clocks.count)
		return;
	dat_number(in, 8); /* the id of the host's file */
	file->interpolates = dat_number(in, 4) & 1;

	uint64_t cpu_count = dat_number(in, 4);
	for (uint64_t left = MIN(cpu_count, DAT_MOST_CPUS); left && !in->has_failed; left--)
		if (ARRAY_PUSH(&file->guest_clocks, (dat_clock_samples){ 0 }))
			read_clock_samples(in,
					   &file->guest_clocks.items[file->guest_clocks.count - 1]);
	/* Older files end here. */
	for (size_t cpu = 0; cpu < file->guest_clocks.count && dat_position(in) < in->size; cpu++)
		for (size_t i = 0; i < file->guest_clocks.items[cpu].count; i++)
			file->guest_clocks.items[cpu].items[i].fraction = dat_number(in, 8) % 64;
}

static void read_option(struct dat_parser *parser, uint64_t id, dat_block *data)
{
	AUTO(dat_stream_close) struct dat_stream in = dat_stream_of(data);
	struct dat_file *file = parser->file;
	const char *text = (const char *)data->items;

	if (id == OPTION_DATE || id == OPTION_OFFSET) {
		file->offset_ns =
			(int64_t)((uint64_t)file->offset_ns +
				  strtoull(text, NULL, 0) * (id == OPTION_DATE ? 1000 : 1));
		file->has_date |= id == OPTION_DATE;
	} else if (id == OPTION_CPU_STATS) {
		read_stats(file, text);
	} else if (id == OPTION_BUFFER) {
		read_buffer(parser, &in);
		file->in.has_failed |= in.has_failed;
	} else if (id == OPTION_UNAME) {
		dat_bytes(&in, data->count, &file->uname, 0);
	} else if (id == OPTION_TIME_SHIFT) {
		read_time_shift(file, &in);
		file->in.has_failed |= in.has_failed;
	} else if (id == OPTION_TSC) {
		file->tsc_multiplier = (uint32_t)dat_number(&in, 4);
		file->tsc_shift = dat_number(&in, 4) % 64;
	} else if (id >= OPTION_HEADERS && id <= OPTION_TASK_NAMES && parser->version == 7) {
		read_section(parser, dat_number(&in, 8), (enum dat_option)id);
	}
	parser->has_clock_text |= id == OPTION_CLOCK;
	file->has_text_buffer |= id == OPTION_TEXT_BUFFER;
}

/* Up to the one that ends them. */
static void read_options(struct dat_parser *parser, struct dat_stream *in)
{
	AUTO(dat_block_release) dat_block data = { 0 };

	for (uint64_t id; (id = dat_number(in, 2)) != OPTION_DONE &&
			  dat_bytes(in, dat_number(in, 4), &data, 0) &&
			  !parser->file->in.has_failed;)
		read_option(parser, id, &data);
}

static void read_version_7(struct dat_parser *parser)
{
	struct dat_stream *file = &parser->file->in;
	uint64_t offset = dat_number(file, 8);

	file->has_failed |= !offset;
	for (unsigned count = 0; offset && !file->has_failed; count++) {
		AUTO(dat_block_release) dat_block block = { 0 };
		AUTO(dat_stream_close)
		struct dat_stream in = load_section(parser, offset, OPTION_DONE, &block);

		read_options(parser, &in);
		dat_number(&in, 4);
		offset = dat_number(&in, 8);
		file->has_failed |= in.has_failed || count == MOST_OPTION_SECTIONS;
	}
}

/* The list of clocks, with the one in use between brackets. Some writers leave it out. */
static void read_clock_text(struct dat_stream in, struct dat_buffer *buffer)
{
	AUTO(dat_block_release) dat_block text = { 0 };
	uint64_t size = dat_number(&in, 8);
	const char *bracket = size < KIB && dat_bytes(&in, size, &text, 0)
				      ? strchr((char *)text.items, '[')
				      : NULL;

	if (bracket)
		sscanf(bracket, "[%31[^]]", buffer->clock);
}

static void read_version_6(struct dat_parser *parser)
{
	struct dat_file *file = parser->file;
	struct dat_stream *in = &file->in;
	char tag[TAG_SIZE];

	for (enum dat_option part = OPTION_HEADERS; part <= OPTION_TASK_NAMES; part++)
		read_part(file, in, part);

	uint64_t cpu_count = dat_number(in, 4);
	uint64_t offset = dat_position(in);
	dat_string(in, tag, sizeof(tag));
	if (!add_buffer(file))
		return;
	if (strcmp(tag, "options  ") == 0) {
		read_options(parser, in);
		offset = dat_position(in);
	}
	file->buffers.items[0].offset = offset;
	for (size_t i = 0; i < file->buffers.count && !in->has_failed; i++) {
		struct dat_buffer *buffer = &file->buffers.items[i];
		/* A file that was cut short lacks the instances at its end. */
		if (i && buffer->offset + TAG_SIZE + 16 * cpu_count > in->size) {
			in->has_failed = !ARRAY_PUSH(
				&buffer->cpus, (struct dat_cpu){ 0, in->size, buffer->page_size });
			continue;
		}
		dat_seek(in, buffer->offset);
		dat_string(in, tag, sizeof(tag));
		file->has_text_buffer |= strcmp(tag, "latency  ") == 0;
		if (strcmp(tag, "flyrecord") == 0)
			read_cpus(in, buffer, cpu_count, false);
		else
			in->has_failed |= !file->has_text_buffer;
		if (parser->has_clock_text)
			read_clock_text(*in, buffer);
	}
}

static int read_compression(struct dat_file *file, struct error *err)
{
	char name[64];
	char version[64];

	dat_string(&file->in, name, sizeof(name));
	dat_string(&file->in, version, sizeof(version));
	if (strcmp(name, "zstd") == 0 || strcmp(name, "zlib") == 0)
		file->compression = strcmp(name, "zstd") == 0 ? DAT_ZSTD : DAT_ZLIB;
	else if (name[0] && strcmp(name, "none") != 0)
		return error_say(err, EINVAL,
				 "it is a trace.dat compressed with %s; `trace-cmd convert "
				 "--compression none` unpacks it",
				 name);
	return 0;
}

static int parse(struct dat_file *file, struct error *err)
{
	struct dat_parser parser = { file };
	struct dat_stream *in = &file->in;
	char start[32];

	dat_seek(in, 0);
	dat_string(in, start, sizeof(start));
	if (!span_starts_with(span_of_text(start), DAT_MAGIC))
		return error_say(err, EINVAL, "it is not a trace.dat, or ends in its first bytes");

	const char *version = start + strlen(DAT_MAGIC);
	if (strcmp(version, "6") != 0 && strcmp(version, "7") != 0)
		return error_say(err, EINVAL,
				 "it is a trace.dat of version %s, and only 6 and 7 are read; "
				 "`trace-cmd report` reads it",
				 version);
	if (dat_number(in, 1))
		return error_say(err, EINVAL,
				 "it is a trace.dat from a big-endian machine, which is not read; "
				 "`trace-cmd report` reads it");
	parser.version = (unsigned)(version[0] - '0');
	file->word_size = dat_number(in, 1) == 4 ? 4 : 8;
	file->page_size = (uint32_t)dat_number(in, 4);
	if (parser.version == 6)
		read_version_6(&parser);
	else if (read_compression(file, err) == 0)
		read_version_7(&parser);
	else
		return -err->code;
	for (size_t i = 0; i < file->buffers.count; i++)
		in->has_failed |= file->buffers.items[i].page_size < 256 ||
				  file->buffers.items[i].page_size > MOST_PAGE_SIZE;
	if (in->has_failed)
		return error_say(err, EINVAL,
				 "it is a trace.dat whose headers are truncated or damaged");
	return 0;
}

struct dat_file *dat_file_open(int fd, struct error *err)
{
	struct dat_file *file = calloc(1, sizeof(*file));
	AUTO_FD int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct stat status;

	if (!file || fstat(own, &status) < 0 || !(file->in.file = fdopen(own, "r"))) {
		error_set(err, errno, "read it");
		free(file);
		return NULL;
	}
	fd_take(&own);
	file->in.size = (uint64_t)status.st_size;
	file->formats = MAP_OF(struct dat_format);
	if (parse(file, err) == 0)
		return file;
	dat_file_free(file);
	return NULL;
}

static void release_format(void *value)
{
	free(((struct dat_format *)value)->text.items);
}

void dat_file_free(struct dat_file *file)
{
	if (!file)
		return;
	dat_stream_close(&file->in);
	map_clear(&file->formats, release_format);
	free(file->kallsyms.items);
	free(file->printk_formats.items);
	free(file->task_names.items);
	free(file->uname.items);
	for (size_t i = 0; i < file->buffers.count; i++)
		free(file->buffers.items[i].cpus.items);
	free(file->buffers.items);
	for (size_t i = 0; i < file->guest_clocks.count; i++)
		free(file->guest_clocks.items[i].items);
	free(file->guest_clocks.items);
	free(file);
}
