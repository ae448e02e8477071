#include "kernel/trace_dat/convert.h"

#include "base/cleanup.h"
#include "base/unaligned.h"
#include "base/units.h"
#include "kernel/decode/decoder.h"
#include "kernel/trace_dat/metadata.h"
#include "kernel/trace_dat/times.h"

#define READ_SIZE (256 * KIB)
#define FOLLOWS_LOSS (UINT32_C(1) << 31)
#define HAS_LOST_COUNT (UINT32_C(1) << 30)
#define SIZE_BITS ((UINT32_C(1) << 27) - 1)

struct dat_converter {
	struct dat_conversion *conversion;
	struct dat_file *file;
	struct writer *writer;
	struct sequence sequence;
	struct decoder *decoder;
	bool has_symbols, has_strings;
	dat_block packed, pages;
	struct map tids;
	uint64_t first_ns;
	uint64_t lost[DAT_MOST_CPUS]; /* as the pages say */
	bool has_uncounted_loss;
	uint64_t records_unknown, pages_damaged, cpus_cut;
};

bool dat_has_magic(struct span start)
{
	return span_starts_with(start, DAT_MAGIC);
}

static void find_format(void *context, struct decoder *decoder, unsigned id)
{
	struct dat_converter *converter = context;
	const struct dat_file *file = converter->file;
	const struct dat_format *format = map_find(&file->formats, &id, sizeof(id));
	struct error unused; /* the records are counted, and names are then missing */

	if (!format)
		return;
	decoder_add_event(decoder,
			  &(struct event_spec){ format->group, format->name,
						span_of(format->text.items, format->text.count) },
			  &unused);
	if (decoder_needs_symbols(decoder) && !converter->has_symbols) {
		converter->has_symbols = true;
		decoder_set_symbols(
			decoder, kallsyms_parse(span_of(file->kallsyms.items, file->kallsyms.count),
						&unused));
	}
	if (decoder_needs_strings(decoder) && !converter->has_strings) {
		converter->has_strings = true;
		decoder_set_strings(decoder,
				    span_of(file->printk_formats.items, file->printk_formats.count),
				    &unused);
	}
}

static void retire_decoder(struct dat_converter *converter)
{
	if (!converter->decoder)
		return;

	const struct decoder_stats *stats = decoder_stats(converter->decoder);
	converter->records_unknown += stats->records_unknown;
	if (stats->symbols_hidden)
		notes_add(converter->conversion->notes, NOTE_WARNING,
			  "kernel functions have no names, since the trace.dat has no symbols with "
			  "addresses");
	if (stats->fields_damaged)
		notes_add(converter->conversion->notes, NOTE_SHORTFALL,
			  "some fields of events are damaged, and left out");
	decoder_free(TAKE(converter->decoder));
	converter->has_symbols = converter->has_strings = false;
}

/* The file's header_page is the top level's, and an instance may have larger pages. */
static int prepare_decoder(struct dat_converter *converter, uint32_t page_size, struct error *err)
{
	unsigned word_size = converter->file->word_size;
	char header[256];

	if (converter->decoder && decoder_page_size(converter->decoder) == page_size)
		return 0;
	retire_decoder(converter);
	snprintf(header, sizeof(header),
		 "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
		 "\tfield: local_t commit;\toffset:8;\tsize:%u;\tsigned:1;\n"
		 "\tfield: char data;\toffset:%u;\tsize:%u;\tsigned:0;\n",
		 word_size, 8 + word_size, page_size - 8 - word_size);

	struct decoder_options options = {
		.header_page = span_of_text(header),
		.compact_sched = true,
		.dense_generic_events = true,
		.symbolize = true,
		.find_format = find_format,
		.context = converter,
	};
	if (!(converter->decoder = decoder_new(&options, &converter->sequence, err)))
		return -err->code;
	decoder_set_time_offset(converter->decoder, converter->file->offset_ns);
	return decoder_ready(converter->decoder, err);
}

static int write_blocks(struct dat_converter *converter, bool is_last, struct error *err)
{
	const struct buffer *buffer = writer_buffer(converter->writer, 0);
	int result = 0;

	while (result == 0 && buffer->oldest && (is_last || buffer->oldest != buffer->newest)) {
		struct block_slice slice = writer_take(converter->writer, 0, false);

		result = converter->conversion->write(converter->conversion,
						      span_of(slice.block->data, slice.size), err);
		block_release(slice.block);
	}
	return result;
}

/* The count follows the records, if the page has room for it. */
static void count_loss(struct dat_converter *converter, uint32_t cpu, const uint8_t *page,
		       size_t page_size)
{
	size_t word_size = converter->file->word_size;
	uint32_t commit = load32(page + 8);
	size_t end = 8 + word_size + (commit & SIZE_BITS);

	if (!(commit & FOLLOWS_LOSS))
		return;
	if (commit & HAS_LOST_COUNT && end + word_size <= page_size)
		converter->lost[cpu] += word_size == 8 ? load64(page + end) : load32(page + end);
	else
		converter->has_uncounted_loss = true;
}

static int decode_pages(struct dat_converter *converter, struct decoder_cpu *cpu, struct error *err)
{
	struct decoder *decoder = converter->decoder;
	size_t page_size = decoder_page_size(decoder);

	decoder_begin(decoder, cpu);
	for (size_t at = 0; at + page_size <= converter->pages.count; at += page_size) {
		uint8_t *page = converter->pages.items + at;

		count_loss(converter, cpu->cpu, page, page_size);
		dat_correct_times(converter->file, cpu->cpu, page, page_size);
		if (decoder_page(decoder, page).last_event_ns)
			converter->first_ns =
				MIN(converter->first_ns,
				    load64(page) + (uint64_t)converter->file->offset_ns);
	}
	decoder_end(decoder);

	struct seen seen = decoder_seen(decoder);
	for (size_t i = 0; i < seen.tid_count; i++)
		map_put(&converter->tids, &seen.tids[i], sizeof(seen.tids[i]), NULL);
	decoder_forget_seen(decoder);
	return write_blocks(converter, false, err);
}

static int convert_cpu(struct dat_converter *converter, const struct dat_buffer *buffer,
		       const struct dat_cpu *place, struct error *err)
{
	struct dat_conversion *conversion = converter->conversion;
	struct dat_stream in = converter->file->in;
	/* As after a loss, so that the first events say who was running. */
	struct decoder_cpu cpu = { place->cpu, .running_tid = -1, .has_switched = true,
				   .switch_follows_loss = true };
	size_t batch = MAX(READ_SIZE / buffer->page_size, 1) * buffer->page_size;

	dat_seek(&in, place->offset);

	uint64_t present = MIN(place->size, in.size - MIN(in.size, place->offset));
	/* Of chunks, or of bytes. */
	uint64_t left = buffer->is_compressed ? dat_number(&in, 4) : present;
	while (left && !in.has_failed) {
		uint64_t before = dat_position(&in);

		if (buffer->is_compressed)
			dat_unpack(&in, converter->file->compression, &converter->packed,
				   &converter->pages, DECODER_PAGE_SLACK);
		else
			dat_bytes(&in, MIN(left, batch), &converter->pages, DECODER_PAGE_SLACK);
		left -= buffer->is_compressed ? 1 : converter->pages.count;
		conversion->bytes_read += dat_position(&in) - before;
		if (conversion->bytes_read > in.size)
			return error_say(err, EINVAL,
					 "it is a damaged trace.dat, whose CPUs share pages");
		if (decode_pages(converter, &cpu, err) < 0)
			return -err->code;
		in.has_failed |= converter->pages.count % buffer->page_size != 0;
	}
	converter->cpus_cut += in.has_failed || present < place->size;
	converter->pages_damaged += cpu.pages_damaged;
	return 0;
}

static int convert_buffer(struct dat_converter *converter, const struct dat_buffer *buffer,
			  struct error *err)
{
	for (size_t i = 0; i < buffer->cpus.count; i++) {
		if (!buffer->cpus.items[i].size)
			continue;
		if (prepare_decoder(converter, buffer->page_size, err) < 0 ||
		    convert_cpu(converter, buffer, &buffer->cpus.items[i], err) < 0)
			return -err->code;
	}
	return 0;
}

static void note_count(struct notes *notes, uint64_t count, const char *what)
{
	if (count)
		notes_add(notes, NOTE_SHORTFALL, "%s %s", units_count(count).text, what);
}

static void sum_up(struct dat_converter *converter)
{
	struct dat_conversion *conversion = converter->conversion;
	const struct dat_file *file = converter->file;

	retire_decoder(converter);
	for (size_t cpu = 0; cpu < DAT_MOST_CPUS; cpu++) {
		converter->lost[cpu] = MAX(converter->lost[cpu], file->lost[cpu]);
		conversion->events_lost += converter->lost[cpu];
	}
	note_count(conversion->notes, conversion->events_lost,
		   "events were lost or overwritten in the kernel");
	note_count(conversion->notes, converter->records_unknown,
		   "records have no usable format in the trace.dat, and are left out");
	note_count(conversion->notes, converter->pages_damaged,
		   "pages of the trace.dat are damaged");
	if (converter->cpus_cut)
		notes_add(conversion->notes, NOTE_SHORTFALL,
			  "the trace.dat is truncated or damaged, and some CPUs' events end early");
	if (file->has_text_buffer)
		notes_add(conversion->notes, NOTE_SHORTFALL,
			  "the trace.dat holds a latency tracer's text, which is left out; "
			  "`trace-cmd report` shows it");
	conversion->events = writer_totals(converter->writer)->events;
	conversion->events_lost +=
		converter->records_unknown + writer_totals(converter->writer)->events_lost;
	conversion->may_have_lost_more = converter->pages_damaged || converter->cpus_cut ||
					 (converter->has_uncounted_loss && !file->has_stats);
}

static int convert(struct dat_converter *converter, struct error *err)
{
	const struct dat_file *file = converter->file;
	struct sequence metadata;

	buffer_init(writer_buffer(converter->writer, 0), writer_pool(converter->writer),
		    BUFFER_BACKLOG, SIZE_MAX / 2);
	sequence_init(&converter->sequence, converter->writer, 0);
	sequence_init(&metadata, converter->writer, 0);
	converter->conversion->file_size = file->in.size;
	dat_write_head(file, converter->conversion->notes, &metadata);
	for (size_t i = 0; i < file->buffers.count; i++)
		if (convert_buffer(converter, &file->buffers.items[i], err) < 0)
			return -err->code;
	sum_up(converter);
	if (converter->first_ns != UINT64_MAX)
		dat_write_names_and_date(file, &converter->tids, converter->first_ns, &metadata);
	dat_write_tail(converter->conversion, converter->lost, &metadata);
	return write_blocks(converter, true, err);
}

int dat_convert(struct dat_conversion *conversion, int fd, struct error *err)
{
	AUTO_FREE struct dat_converter *converter = calloc(1, sizeof(*converter));

	if (!converter)
		return error_no_memory(err);
	converter->conversion = conversion;
	converter->tids = MAP_OF(bool);
	converter->first_ns = UINT64_MAX;

	int result = (converter->file = dat_file_open(fd, err)) &&
				     (converter->writer = writer_new(1, err))
			     ? convert(converter, err)
			     : -err->code;
	decoder_free(converter->decoder);
	writer_free(converter->writer);
	dat_file_free(converter->file);
	map_clear(&converter->tids, NULL);
	free(converter->packed.items);
	free(converter->pages.items);
	return result;
}
