#include "report/show/charts.h"

#include "base/units.h"
#include "report/show/cells.h"

#define LABEL_WIDTH 10
#define BAR_WIDTH 48

/* The mean over some CPUs at one step. Negative if it is not known for any. */
static double mean_load(const json_t *cpus, size_t first, size_t end, size_t step)
{
	double sum = 0;
	unsigned count = 0;

	for (size_t i = first; i < end; i++) {
		const json_t *load =
			json_array_get(json_object_get(json_array_get(cpus, i), "load"), step);

		sum += json_number_value(load);
		count += json_is_number(load);
	}
	return count ? sum / count : -1;
}

static const char *glyph_of(double load)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

	if (load < 0)
		return " ";
	return load < 0.01 ? "·" : blocks[MIN((size_t)(load * 8), 7)];
}

static size_t step_count(const json_t *cpus)
{
	return json_array_size(json_object_get(json_array_get(cpus, 0), "load"));
}

static void print_strip(const struct terminal *terminal, const json_t *cpus, size_t first,
			size_t end)
{
	char label[48];
	double busy = 0;
	double known = 0;

	if (end - first > 1)
		snprintf(label, sizeof(label), "%zu-%zu", first, end - 1);
	else
		snprintf(label, sizeof(label), "cpu %zu", first);
	fprintf(terminal->out, "  %-*s", LABEL_WIDTH, label);
	terminal_ink(terminal, INK_CYAN);
	for (size_t step = 0; step < step_count(cpus); step++)
		fputs(glyph_of(mean_load(cpus, first, end, step)), terminal->out);
	terminal_ink(terminal, INK_PLAIN);
	for (size_t i = first; i < end; i++) {
		busy += (double)member_integer(json_array_get(cpus, i), "busy_ns");
		known += (double)member_integer(json_array_get(cpus, i), "known_ns");
	}
	if (known > 0)
		fprintf(terminal->out, "  %3.0f%%\n", 100 * busy / known);
	else
		fputs("     -\n", terminal->out);
}

/* A full block is the longest queue, or one thread for each CPU if that is more. */
static void print_queue(const struct terminal *terminal, const json_t *waiting, size_t cpu_count)
{
	double most = 0;

	for (size_t i = 0; i < json_array_size(waiting); i++)
		most = MAX(most, json_number_value(json_array_get(waiting, i)));
	if (most < 0.05)
		return;
	fprintf(terminal->out, "  %-*s", LABEL_WIDTH, "waiting");
	terminal_ink(terminal, INK_YELLOW);
	for (size_t i = 0; i < json_array_size(waiting); i++)
		fputs(glyph_of(json_number_value(json_array_get(waiting, i)) /
			       MAX(most, (double)cpu_count)),
		      terminal->out);
	terminal_ink(terminal, INK_PLAIN);
	fprintf(terminal->out, " max %.*f\n", most < 9.95, MIN(most, 999));
}

/* Labels the start, the middle and the end, with enough digits to tell them apart. */
static void print_axis(const struct terminal *terminal, double from, double to, int width)
{
	char labels[3][48];
	int decimals = 1;

	for (double span = to - from; span < 10 && decimals < 6; decimals++)
		span *= 10;
	for (int i = 0; i < 3; i++)
		snprintf(labels[i], sizeof(labels[i]), "%.*fs", decimals,
			 from + (to - from) * i / 2);

	int left = (width - (int)strlen(labels[1])) / 2;
	terminal_ink(terminal, INK_DIM);
	fprintf(terminal->out, "  %*s%-*s%s%*s", LABEL_WIDTH, "", left, labels[0], labels[1],
		width - left - (int)strlen(labels[1]), labels[2]);
	terminal_ink(terminal, INK_PLAIN);
	fputc('\n', terminal->out);
}

void chart_load(const struct terminal *terminal, const json_t *load, size_t most_rows)
{
	const json_t *cpus = json_object_get(load, "cpus");
	size_t count = json_array_size(cpus);
	size_t per_row = (count - 1) / most_rows + 1;

	for (size_t first = 0; first < count; first += per_row)
		print_strip(terminal, cpus, first, MIN(first + per_row, count));
	print_queue(terminal, json_object_get(load, "waiting"), count);
	print_axis(terminal, (double)member_integer(load, "from_ns") / 1e9,
		   (double)member_integer(load, "to_ns") / 1e9, (int)step_count(cpus));
}

static void print_bar(const struct terminal *terminal, double share)
{
	static const char *const parts[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
	size_t eighths = MAX((size_t)(share * BAR_WIDTH * 8), 1);

	fputs("  ", terminal->out);
	terminal_ink(terminal, INK_CYAN);
	for (size_t i = 0; i < eighths / 8; i++)
		fputs("█", terminal->out);
	fputs(parts[eighths % 8], terminal->out);
	terminal_ink(terminal, INK_PLAIN);
}

static void print_class_label(const struct terminal *terminal, const json_t *row)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	json_int_t limit = member_integer(row, "to_ns");
	json_int_t value = limit ? limit : member_integer(row, "from_ns");
	size_t unit = 0;

	for (; value >= 1000 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	fprintf(terminal->out, "  %-2s%3d %-2s", limit ? "<" : ">=", (int)value, units[unit]);
}

void chart_histogram(const struct terminal *terminal, const json_t *wakeups)
{
	const json_t *rows = json_object_get(wakeups, "histogram");
	json_int_t most = 1;

	for (size_t i = 0; i < json_array_size(rows); i++)
		most = MAX(most, member_integer(json_array_get(rows, i), "count"));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_int_t count = member_integer(json_array_get(rows, i), "count");

		print_class_label(terminal, json_array_get(rows, i));
		fprintf(terminal->out, "  %*s", (int)strlen(units_count((uint64_t)most).text),
			units_count((uint64_t)count).text);
		if (count)
			print_bar(terminal, (double)count / (double)most);
		fputc('\n', terminal->out);
	}
}
