#include "report/dump/sample.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "report/read/stacks.h"

void sample_fields_init(struct sample_fields *sample, struct diagnostics *diagnostics,
			bool wants_offsets)
{
	*sample = (struct sample_fields){ diagnostics, wants_offsets };
}

void sample_fields_clear(struct sample_fields *sample)
{
	free(TAKE(sample->text));
}

static void add_number(struct dump_line *line, const char *name, uint64_t number)
{
	fields_add(&line->fields,
		   (struct named_value){ span_of_text(name), VALUE_UNSIGNED, number });
}

static void add_text(struct dump_line *line, const char *name, struct span text)
{
	fields_add(&line->fields, (struct named_value){ span_of_text(name), VALUE_TEXT, 0, text });
}

static void print_names(FILE *out, const struct trace_stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		fputs(i ? ";" : "", out);
		for (const char *at = name_text(stack->functions[i]->name); *at; at++)
			putc_unlocked(*at == ';' ? ':' : *at, out);
	}
}

static void print_offsets(FILE *out, const struct trace_sample *sample)
{
	for (uint32_t i = 0; i < sample->stack->depth; i++)
		fprintf(out, "%s%s+0x%" PRIx64, i ? ";" : "",
			name_text(sample->stack->functions[i]->file), sample->offsets[i]);
}

/* A stack is one text, as it can have more frames than a line has fields. */
static void add_stack(struct sample_fields *fields, struct dump_line *line,
		      const struct trace_sample *sample)
{
	size_t size = 0;

	sample_fields_clear(fields);

	FILE *out = open_memstream(&fields->text, &size);
	if (!diagnostics_check_memory(fields->diagnostics, out))
		return;
	print_names(out, sample->stack);

	size_t names_size = ftell(out);
	if (fields->wants_offsets && sample->offsets)
		print_offsets(out, sample);
	if (!diagnostics_check_memory(fields->diagnostics, fclose(out) == 0 && fields->text))
		return;
	add_text(line, "stack", span_of(fields->text, names_size));
	if (size > names_size)
		add_text(line, "offsets", span_of(fields->text + names_size, size - names_size));
}

void sample_fields_add(struct sample_fields *sample, struct dump_line *line,
		       const struct event *event)
{
	struct trace_sample taken = trace_sample_of(event);

	line->cpu = taken.cpu;
	if (taken.timebase->kind == PROFILE_BLOCKED) {
		add_number(line, "duration_ns", taken.blocked_ns);
	} else {
		add_text(line, "timebase", name_span(taken.timebase->name));
		add_number(line, "count", taken.count);
	}
	for (size_t at = sizeof(taken); at < event->payload.size; at += sizeof(uint64_t))
		add_number(line, "followers", load64(event->payload.data + at));
	if (taken.stack)
		add_stack(sample, line, &taken);
}
