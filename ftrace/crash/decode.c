#include "ftrace/crash/decode.h"

#include "base/cleanup.h"
#include "ftrace/crash/marker_relay.h"
#include "kernel/decode/decoder.h"

static enum record_role role_of(const CrashFile *file, const CrashFile__Event *event)
{
	if (file->has_relayed_markers && strcmp(event->name, strchr(RELAY_RECORD, '/') + 1) == 0)
		return EVENT_OBSERVED;
	if (!event->probe)
		return EVENT_RECORDED;
	if (event->probe_role == CRASH_FILE__PROBE_ROLE__BEGIN)
		return EVENT_KPROBE_BEGIN;
	return event->probe_role == CRASH_FILE__PROBE_ROLE__END ? EVENT_KPROBE_END
								: EVENT_KPROBE_INSTANT;
}

/* A record whose format is absent or unusable is counted as unknown. */
static void find_format(void *context, struct decoder *decoder, unsigned id)
{
	const CrashFile *file = context;
	struct error unused;
	char line[32];

	snprintf(line, sizeof(line), "\nID: %u\n", id);
	for (size_t i = 0; i < file->n_event; i++) {
		const CrashFile__Event *event = file->event[i];

		if (!event->group || !event->name || !event->format || !strstr(event->format, line))
			continue;
		decoder_add_event(decoder,
				  &(struct event_spec){ event->group, event->name,
							span_of_text(event->format),
							role_of(file, event), event->probe },
				  &unused);
		return;
	}
}

static int add_names(struct decoder *decoder, const CrashFile *file, struct error *err)
{
	if (file->kallsyms) {
		struct kallsyms *symbols = kallsyms_parse(span_of_text(file->kallsyms), err);

		if (!symbols)
			return -err->code;
		decoder_set_symbols(decoder, symbols);
	}
	if (!file->printk_formats)
		return 0;
	return decoder_set_strings(decoder, span_of_text(file->printk_formats), err);
}

static bool has_wrapped(const CrashFile *file, uint32_t cpu)
{
	for (size_t i = 0; i < file->n_wrapped_cpu; i++)
		if (file->wrapped_cpu[i] == cpu)
			return true;
	return false;
}

/* Decodes the pages of the CPU whose first is at `first`, and returns where the next begins. */
static size_t decode_cpu(struct decoder *decoder, const CrashFile *file, size_t first,
			 uint8_t *padded, struct writer *writer)
{
	struct decoder_cpu cpu = { .cpu = file->page[first]->cpu };
	size_t page_size = decoder_page_size(decoder);
	size_t at = first;

	/* Readers then begin where every CPU has data. A page starts with its time. */
	if (has_wrapped(file, cpu.cpu) && file->page[first]->data.len == page_size)
		cpu.last_event_ns =
			load64(file->page[first]->data.data) + (uint64_t)file->to_boot_ns;
	decoder_begin(decoder, &cpu);
	for (; at < file->n_page && file->page[at]->cpu == cpu.cpu; at++) {
		if (file->page[at]->data.len != page_size) {
			cpu.pages_damaged++;
			continue;
		}
		decoder_page(decoder, memcpy(padded, file->page[at]->data.data, page_size));
	}
	decoder_end(decoder);
	if (cpu.pages_damaged)
		writer_count_lost(writer, cpu.pages_damaged, COUNT_AT_LEAST,
				  "pages of the buffer are damaged");
	if (cpu.pages_after_loss)
		writer_count_lost(writer, cpu.pages_after_loss, COUNT_AT_LEAST,
				  "the kernel overwrote them before they were read");
	return at;
}

struct marker_search {
	struct span page;
	ARRAY(struct relayed_marker) found;
	uint64_t dropped;
};

static void find_marker(void *context, struct span record, uint64_t time_ns)
{
	struct marker_search *search = context;
	struct relayed_marker marker;

	(void)time_ns;
	if (record.size <= search->page.size - (size_t)(record.data - search->page.data) &&
	    relayed_marker_unwrap(record, &marker) && !ARRAY_PUSH(&search->found, marker))
		search->dropped++;
}

static int compare_markers(const void *a, const void *b)
{
	const struct relayed_marker *left = a, *right = b;

	if (left->cpu != right->cpu)
		return left->cpu < right->cpu ? -1 : 1;
	return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

static int decode_relayed_markers(struct decoder *decoder, const CrashFile *file, uint8_t *padded,
				  struct sequence *sequence, struct error *err)
{
	AUTO(page_walker_release) struct page_walker walker = { 0 };
	struct marker_search search = { 0 };
	struct page_layout layout;

	if (page_layout_parse(&layout, span_of_text(file->header_page), err) < 0)
		return -err->code;
	if (!page_walker_init(&walker, &layout))
		return error_no_memory(err);
	for (size_t i = 0; i < file->n_page; i++) {
		ProtobufCBinaryData data = file->page[i]->data;

		search.page = span_of(data.data, data.len);
		/* The walker trusts a page's own size. */
		if (data.len == layout.size &&
		    (load32(data.data + layout.commit_offset) & ~(UINT32_C(3) << 30)) <=
			    layout.size - layout.data_offset)
			raw_page_each_record(&walker, data.data, find_marker, &search);
	}
	if (search.found.count)
		qsort(search.found.items, search.found.count, sizeof(struct relayed_marker),
		      compare_markers);

	/* A new one, since time may not go back for a CPU on one sequence. */
	sequence_init(sequence, sequence->writer, sequence->buffer);
	for (size_t i = 0; i < search.found.count;) {
		struct decoder_cpu cpu = { .cpu = search.found.items[i].cpu };

		decoder_begin(decoder, &cpu);
		for (; i < search.found.count && search.found.items[i].cpu == cpu.cpu; i++) {
			relayed_marker_to_page(&search.found.items[i], &layout, padded);
			decoder_page(decoder, padded);
		}
		decoder_end(decoder);
	}
	free(search.found.items);
	return search.dropped ? error_no_memory(err) : 0;
}

static void count_losses(const struct decoder *decoder, const CrashFile *file,
			 struct writer *writer)
{
	const struct decoder_stats *stats = decoder_stats(decoder);

	if (stats->records_unknown + stats->records_short)
		writer_count_lost(writer, stats->records_unknown + stats->records_short,
				  COUNT_EXACT, "no known format fits their records");
	if (!file->is_whole)
		writer_count_lost(writer, 0, COUNT_AT_LEAST,
				  "the copy of the buffer was cut short");
}

int crash_decode(const CrashFile *file, struct sequence *sequence, struct error *err)
{
	struct decoder_options options = {
		.header_page = span_of_text(file->header_page),
		.compact_sched = true,
		.dense_generic_events = true,
		.symbolize = file->kallsyms,
		.print_filter = file->print_filter,
		.find_format = find_format,
		.context = (void *)file,
	};
	struct decoder *decoder = decoder_new(&options, sequence, err);

	if (!decoder)
		return -err->code;
	decoder_set_time_offset(decoder, file->to_boot_ns);
	AUTO_FREE uint8_t *padded = calloc(1, decoder_page_size(decoder) + DECODER_PAGE_SLACK);
	int result = padded ? add_names(decoder, file, err) ?: decoder_ready(decoder, err)
			    : error_no_memory(err);
	for (size_t at = 0; result == 0 && at < file->n_page;)
		at = decode_cpu(decoder, file, at, padded, sequence->writer);
	if (result == 0 && file->has_relayed_markers)
		result = decode_relayed_markers(decoder, file, padded, sequence, err);
	count_losses(decoder, file, sequence->writer);
	decoder_free(decoder);
	return result;
}

void crash_write_stats(struct sequence *sequence)
{
	FtraceStats stats = FTRACE_STATS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	PROTO_SET(&stats, phase, FTRACE_STATS__PHASE__START_OF_TRACE);
	PROTO_SET(&stats, preserve_ftrace_buffer, true);
	/* The importer must sort this before the events. */
	PROTO_SET(&packet, timestamp, 0);
	packet.ftrace_stats = &stats;
	sequence_write(sequence, &packet);
}
