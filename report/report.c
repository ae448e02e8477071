#include "report/report.h"

#include "report/show/sections.h"
#include "report/summary/summary.h"

#define USUAL_WORST 10

/* "processes" stays whole: scripts look a pid up in it. */
static void cut_lists(json_t *summary, size_t top)
{
	const char *key;
	json_t *list;

	json_object_foreach(summary, key, list)
		if (strcmp(key, "processes") != 0)
			json_list_cut(list, top);
}

int report_print(struct reader *reader, const struct report_options *options, FILE *out,
		 struct error *err)
{
	size_t worst = options->top ? MIN(options->top, LIMIT_WORST) : USUAL_WORST;
	json_t *summary = summary_make(reader, &options->focus, worst);

	if (summary && options->as_json) {
		if (options->top)
			cut_lists(summary, options->top);
		diagnostics_check_memory(
			&reader->diagnostics,
			json_dumpf(summary, out, JSON_OUTPUT_FLAGS | JSON_INDENT(2)) == 0 ||
				ferror(out));
		fputc('\n', out);
	} else if (summary) {
		sections_print(&(struct terminal){ out, options->width, options->has_colour },
			       summary, options->top);
	}
	json_decref(summary);
	*err = reader->diagnostics.failure;
	return -err->code;
}
