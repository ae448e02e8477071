#include "collector/config/light.h"

#include "base/cleanup.h"
#include "trace/atrace.h"

static const char *const default_events[] = {
	"sched/sched_switch",	    "sched/sched_waking",	"sched/sched_wakeup_new",
	"sched/sched_migrate_task", "sched/sched_process_exit", "sched/sched_process_free",
	"task/task_newtask",	    "task/task_rename",
};

/* Words that start like these give events with inode numbers, which are no use without paths. */
static const char *const file_words[] = { "disk",      "pagecache", "filemap/", "mm_filemap",
					  "ext4",      "f2fs",	    "xfs",	"btrfs",
					  "erofs",     "writeback", "iomap",	"readahead/",
					  "filelock/", "fsnotify" };

void config_print_string(FILE *out, const char *field, struct span text)
{
	fprintf(out, " %s: \"", field);
	for (size_t i = 0; i < text.size; i++)
		fprintf(out, "\\%03o", text.data[i]);
	fputs("\" ", out);
}

static bool has_word(const struct light_request *request, const char *word, bool as_prefix)
{
	for (size_t i = 0; i < request->word_count; i++)
		if ((as_prefix ? span_starts_with : span_is)(span_of_text(request->words[i]), word))
			return true;
	return false;
}

static void print_ftrace(FILE *out, const struct light_request *request)
{
	bool names_kernel_events = false;

	fputs("data_sources { config { name: 'linux.ftrace' ftrace_config { symbolize_ksyms: true",
	      out);
	for (size_t i = 0; i < request->word_count; i++) {
		const char *word = request->words[i];
		struct atrace_category category;

		if (strcmp(word, "track_event") == 0)
			continue;
		names_kernel_events = true;
		config_print_string(out,
				    atrace_find_category(word, &category) ? "atrace_categories"
									  : "ftrace_events",
				    span_of_text(word));
	}
	for (size_t i = 0; i < request->app_count; i++)
		config_print_string(out, "atrace_apps", span_of_text(request->apps[i]));
	for (size_t i = 0; !names_kernel_events && i < ARRAY_SIZE(default_events); i++)
		config_print_string(out, "ftrace_events", span_of_text(default_events[i]));
	if (!names_kernel_events)
		fputs("markers_if_free: true", out);
	fputs("} } }", out);
}

static void print_config(FILE *out, const struct light_request *request)
{
	bool wants_paths = false;

	fputs("buffers { size_kb: 32768 }", out);
	print_ftrace(out, request);
	fputs("data_sources { config { name: 'linux.process_stats' } }"
	      "data_sources { config { name: 'linux.system_info' } }",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(file_words); i++)
		wants_paths |= has_word(request, file_words[i], true);
	if (wants_paths)
		fputs("data_sources { config { name: 'linux.inode_file_map' } }", out);
	if (has_word(request, "disk", false))
		fputs("data_sources { config { name: 'linux.sys_stats'"
		      "  sys_stats_config { diskstat_period_ms: 1000 } } }",
		      out);
	/* A ring of their own, so that a chatty program cannot push the kernel's events out. */
	if (has_word(request, "track_event", false))
		fputs("buffers { size_kb: 32768 }"
		      "data_sources { config { name: 'track_event' target_buffer: 1 } }",
		      out);
}

static TraceConfig *parse_own(struct span input, enum config_syntax syntax, struct error *err)
{
	AUTO(notes_clear) struct notes unheard = NOTES_INIT;

	return config_parse(input, syntax, "the command line", &unheard, err);
}

TraceConfig *light_config(const struct light_request *request, struct error *err)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (out)
		print_config(out, request);
	if (!out || fclose(out) != 0 || !text) {
		error_no_memory(err);
		return NULL;
	}
	return parse_own(span_of(text, size), CONFIG_TEXT, err);
}

/* In protobuf, two messages one after the other read as their merge. */
int config_amend(TraceConfig **config, const char *text, struct error *err)
{
	TraceConfig *amendment = parse_own(span_of_text(text), CONFIG_TEXT, err);

	if (!amendment)
		return -err->code;
	size_t size =
		trace_config__get_packed_size(*config) + trace_config__get_packed_size(amendment);
	AUTO_FREE uint8_t *both = malloc(size + 1);
	if (both)
		trace_config__pack(amendment, both + trace_config__pack(*config, both));
	config_free(amendment);
	if (!both)
		return error_no_memory(err);

	TraceConfig *merged = parse_own(span_of(both, size), CONFIG_BINARY, err);
	if (!merged)
		return -err->code;
	config_free(*config);
	*config = merged;
	return 0;
}
