#include "report/report.h"

#include "report/explain/explanation.h"
#include "report/html/report_page.h"
#include "report/show/explanation.h"
#include "report/show/folded.h"
#include "report/show/sections.h"
#include "report/summary/functions.h"
#include "report/summary/summary.h"

#define USUAL_ROWS 10

/* "processes" stays whole: scripts look a pid up in it. */
static void cut_lists(json_t *summary, size_t top)
{
	const char *key;
	json_t *list;

	json_object_foreach(summary, key, list)
		if (strcmp(key, "processes") != 0)
			json_list_cut(list, top);
	functions_json_cut(json_object_get(summary, "functions"), top);
}

struct indented_output {
	FILE *out;
	int spaces;
};

static int write_indented(const char *text, size_t size, void *context)
{
	const struct indented_output *output = context;

	fwrite(text, 1, size, output->out);
	/* jansson hands over each newline by itself. */
	if (size == 1 && *text == '\n')
		fprintf(output->out, "%*s", output->spaces, "");
	return 0;
}

static bool print_value(const json_t *value, int spaces, FILE *out)
{
	return value &&
	       json_dump_callback(value, write_indented, &(struct indented_output){ out, spaces },
				  JSON_OUTPUT_FLAGS | JSON_INDENT(2) | JSON_ENCODE_ANY) == 0;
}

static bool print_files(const struct summary *summary, size_t count, FILE *out)
{
	bool has_memory = true;

	for (size_t i = 0; has_memory && i < count && !ferror(out); i++) {
		json_t *file = summary_file_json(summary, i);

		fputs(i ? ",\n    " : "[\n    ", out);
		has_memory = print_value(file, 4, out);
		json_decref(file);
	}
	fputs(count ? "\n  ]" : "[]", out);
	return has_memory;
}

/* False: out of memory. */
static bool print_json(struct summary *summary, size_t top, FILE *out)
{
	json_t *object = summary_json(summary, 0);
	const char *separator = "{";
	const char *key;
	json_t *value;

	if (top)
		cut_lists(object, top);
	json_object_foreach(object, key, value) {
		fprintf(out, "%s\n  \"%s\": ", separator, key);
		separator = ",";
		if (strcmp(key, "files") == 0 ? !print_files(summary, json_array_size(value), out)
					      : !print_value(value, 2, out))
			return false;
	}
	fputs("\n}\n", out);
	return object;
}

int report_print(struct reader *reader, const struct report_options *options, FILE *out,
		 struct error *err)
{
	if (options->as_html)
		return report_page_print(reader, options, false, out, err);

	size_t rows = options->top ?: USUAL_ROWS;
	struct summary *summary =
		options->folded ? NULL
				: summary_new(reader, &options->focus, MIN(rows, LIMIT_WORST));
	const json_t *shown = summary && !options->as_json ? summary_json(summary, rows) : NULL;

	if (options->folded)
		folded_print(reader, &options->focus, options->folded, out);
	else if (shown)
		sections_print(&(struct terminal){ out, options->width, options->has_colour },
			       shown, options->top);
	else if (summary && options->as_json)
		diagnostics_check_memory(&reader->diagnostics,
					 print_json(summary, options->top, out));
	summary_free(summary);
	*err = reader->diagnostics.failure;
	return -err->code;
}

int explain_print(struct reader *reader, const struct report_options *options, FILE *out,
		  struct error *err)
{
	if (options->as_html)
		return report_page_print(reader, options, true, out, err);

	json_t *explanation = explanation_make(reader, options);

	if (explanation && options->as_json) {
		diagnostics_check_memory(&reader->diagnostics, print_value(explanation, 0, out));
		fputc('\n', out);
	} else if (explanation) {
		explanation_show(&(struct terminal){ out, options->width, options->has_colour },
				 explanation, options->path);
	}
	json_decref(explanation);
	*err = reader->diagnostics.failure;
	return -err->code;
}
