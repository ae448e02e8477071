#include "report/show/folded.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/summary/profiles.h"

struct folded_job {
	const struct trace_timebase *timebase;
	FILE *out;
};

static void print_name(FILE *out, const struct name *name)
{
	struct span rest = name_span(name);

	for (const uint8_t *at; (at = memchr(rest.data, ';', rest.size));) {
		text_print_escaped(out, span_of(rest.data, at - rest.data));
		fputc(':', out);
		rest = span_of(at + 1, rest.data + rest.size - (at + 1));
	}
	text_print_escaped(out, rest);
}

static void print_frames(FILE *out, const struct trace_stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		fputc(';', out);
		print_name(out, stack->functions[i]->name);
	}
}

static int compare_names(const struct name *left, const struct name *right)
{
	return left == right ? 0 : strcmp(name_text(left), name_text(right));
}

static int compare_entries(const void *a, const void *b)
{
	const struct profile_entry *left = *(const struct profile_entry *const *)a;
	const struct profile_entry *right = *(const struct profile_entry *const *)b;
	int order = compare_names(left->thread_name, right->thread_name);

	for (uint32_t i = 0; !order && i < MIN(left->stack->depth, right->stack->depth); i++)
		order = compare_names(left->stack->functions[i]->name,
				      right->stack->functions[i]->name);
	return order ?: (int)left->stack->depth - (int)right->stack->depth;
}

static void print_lines(void *context, const struct profiles *profiles)
{
	const struct folded_job *job = context;
	AUTO_FREE const struct profile_entry **order =
		calloc(map_count(&profiles->entries) + 1, sizeof(void *));
	bool is_blocked = job->timebase->kind == PROFILE_BLOCKED;
	uint64_t weight = 0;
	size_t count = 0;

	if (!diagnostics_check_memory(&profiles->focus->replay->reader->diagnostics, order))
		return;
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries)
		if (entry->timebase == job->timebase)
			order[count++] = entry;
	qsort(order, count, sizeof(void *), compare_entries);
	for (size_t i = 0; i < count && !ferror(job->out); i++) {
		weight += is_blocked ? order[i]->ns : order[i]->samples;
		if (i + 1 < count && compare_entries(&order[i], &order[i + 1]) == 0)
			continue;
		print_name(job->out, order[i]->thread_name);
		print_frames(job->out, order[i]->stack);
		fprintf(job->out, " %" PRIu64 "\n",
			is_blocked ? MAX((weight + NS_PER_US / 2) / NS_PER_US, 1) : weight);
		weight = 0;
	}
}

static void refuse_absent(struct reader *reader, const char *profile)
{
	const struct trace_timebase *other = NULL;
	const char *remedy = strcmp(profile, "cpu") == 0       ? "record with --profile"
			     : strcmp(profile, "blocked") == 0 ? "record with --stacks"
							       : "--folded takes cpu or blocked";

	MAP_FOR_EACH(struct trace_timebase, timebase, &reader->stacks.timebases)
		if (timebase->kind == PROFILE_EVENT && timebase->has_stacks)
			other = timebase;
	diagnostics_refuse(&reader->diagnostics, ENODATA,
			   "it has no stacks of the kind '%s'; %s%s%s", profile, remedy,
			   other ? ", or try --folded " : "", other ? name_text(other->name) : "");
}

void folded_print(struct reader *reader, const struct focus_options *options, const char *profile,
		  FILE *out)
{
	struct folded_job job = { profiles_find_timebase(reader, profile), out };

	if (!job.timebase)
		refuse_absent(reader, profile);
	else if (profiles_read(reader, options, print_lines, &job) &&
		 (reader->stacks.records_lost || reader->facts.recorder_counts[RECORDER_LOST] ||
		  reader->facts.recorder_counts[RECORDER_REFUSED]))
		notes_add(&reader->diagnostics.warnings, NOTE_WARNING,
			  "the recording lost events, so weights may be too low; 'tracetap report' "
			  "says more");
}
