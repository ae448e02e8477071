#include "ftrace/crash/decode.h"

#include "base/cleanup.h"
#include "kernel/decode/decoder.h"

static enum record_role role_of(const CrashFile__Event *event)
{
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
							span_of_text(event->format), role_of(event),
							event->probe },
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
		cpu.last_event_ns = load64(file->page[first]->data.data);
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
	AUTO_FREE uint8_t *padded = calloc(1, decoder_page_size(decoder) + DECODER_PAGE_SLACK);
	int result = padded ? add_names(decoder, file, err) ?: decoder_ready(decoder, err)
			    : error_no_memory(err);
	for (size_t at = 0; result == 0 && at < file->n_page;)
		at = decode_cpu(decoder, file, at, padded, sequence->writer);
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
