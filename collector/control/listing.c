#include "collector/control/listing.h"

#include <jansson.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"

void listing_print_table(const struct recordings *recordings, FILE *out)
{
	fprintf(out, "%7s  %-16s %-9s %8s %8s %11s %6s %9s  %s\n", "PID", "NAME", "STATE", "TIME",
		"COVERS", "EVENTS", "LOST", "SIZE", "OUTPUT");
	for (size_t i = 0; i < recordings->list.count; i++) {
		const ControlStatus *status = recordings->list.items[i].status;
		AUTO_FREE char *name = text_escape(span_of_text(status->name));

		fprintf(out, "%7d  %-16s %-9s %8s %8s %11s %6s %9s  ",
			recordings->list.items[i].pid, name && *name ? name : "-", status->state,
			units_time(status->elapsed_ns).text,
			status->has_covered_ns ? units_time(status->covered_ns).text : "-",
			units_count(status->events).text, units_count(status->events_lost).text,
			units_size(status->bytes).text);
		text_print_escaped(out, span_of_text(status->output));
		fputc('\n', out);
	}
}

static json_t *json_of(const struct recording *recording)
{
	const ControlStatus *status = recording->status;
	AUTO_FREE char *name = text_escape(span_of_text(status->name));
	AUTO_FREE char *output = text_escape(span_of_text(status->output));

	return json_pack("{si ss ss ss sI sI sI sI si so}", "pid", recording->pid, "name", name,
			 "state", status->state, "output", output, "elapsed_ns",
			 (json_int_t)status->elapsed_ns, "events", (json_int_t)status->events,
			 "events_lost", (json_int_t)status->events_lost, "bytes",
			 (json_int_t)status->bytes, "bugreport_score", status->bugreport_score,
			 "covered_ns",
			 status->has_covered_ns ? json_integer((json_int_t)status->covered_ns)
						: json_null());
}

int listing_print_json(const struct recordings *recordings, FILE *out, struct error *err)
{
	json_auto_t *list = json_array();

	for (size_t i = 0; i < recordings->list.count; i++)
		if (json_array_append_new(list, json_of(&recordings->list.items[i])) < 0)
			return error_no_memory(err);
	if (json_dumpf(list, out, JSON_INDENT(2)) < 0)
		return error_set(err, errno, "write the list");
	fputc('\n', out);
	return 0;
}
