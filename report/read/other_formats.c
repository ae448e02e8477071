#include "report/read/other_formats.h"

#include "base/macros.h"

#define SEARCHED (4 * KIB)
#define SYSTRACE "it is systrace or ftrace text, which Perfetto's UI and trace_processor read"
#define PERF_DATA "it is a perf.data, which `perf report` and Perfetto's UI read"
#define JSON                                                                          \
	"it looks like JSON, such as Chrome's trace format, which Perfetto's UI and " \
	"trace_processor read"

static const struct {
	const char *mark;
	bool is_anywhere; /* among the first lines */
	const char *explanation;
} formats[] = {
	{ "PERFILE2", false, PERF_DATA },
	{ "2ELIFREP", false, PERF_DATA },
	{ "SIMPLEPERF", false, "it is a simpleperf profile, which Perfetto's UI reads" },
	{ "PK\3\4", false, "it is a ZIP archive; unpack it, or open it in Perfetto's UI" },
	{ "\xc1\x1f\xfc\xc1", false, "it is a CTF trace, which babeltrace2 reads" },
	{ "\x57\x1d\xd1\x75", false, "it is a CTF trace, which babeltrace2 reads" },
	{ "\xfd"
	  "7zXZ",
	  false, "it is packed with xz; unpack it first" },
	{ "Ftrace!", false, "it is uftrace's data, which `uftrace replay` reads" },
	{ "<!DOCTYPE html", false,
	  "it is an HTML page, which a browser shows; Perfetto's UI reads systrace's" },
	{ "<!doctype html", false,
	  "it is an HTML page, which a browser shows; Perfetto's UI reads systrace's" },
	{ "{", false, JSON },
	{ "[", false, JSON },
	{ "TRACE:", false, SYSTRACE },
	{ "capturing trace", false, SYSTRACE },
	{ "cpus=", false, "it is the text of `trace-cmd report`; give the trace.dat itself" },
	{ "# tracer: ", true, SYSTRACE },
	{ ": sched_switch: ", true, SYSTRACE },
	{ ": tracing_mark_write: ", true, SYSTRACE },
};

/* A trace starts with a newline too, so its bytes must not be taken for text. */
static bool is_text(struct span start)
{
	for (size_t i = 0; i < start.size; i++)
		if (start.data[i] < ' ' && !byte_is_any_of(start.data[i], "\t\n\r"))
			return false;
	return true;
}

const char *other_format_explain(struct span start)
{
	start.size = MIN(start.size, SEARCHED);
	if (span_starts_with(start, "\xef\xbb\xbf"))
		start = span_of(start.data + 3, start.size - 3);
	if (span_starts_with(start, "\n") && !is_text(start))
		return NULL;
	while (start.size && byte_is_any_of(start.data[0], " \t\n\r"))
		start = span_of(start.data + 1, start.size - 1);
	for (size_t i = 0; start.size && i < ARRAY_SIZE(formats); i++)
		if (formats[i].is_anywhere ? memmem(start.data, start.size, formats[i].mark,
						    strlen(formats[i].mark)) != NULL
					   : span_starts_with(start, formats[i].mark))
			return formats[i].explanation;
	return NULL;
}
