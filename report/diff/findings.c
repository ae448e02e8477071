#include "report/diff/findings.h"

#include "base/clock.h"

#define LEAST_SHARE 0.05 /* of the run's length */
#define LEAST_NS (10.0 * NS_PER_MS)
#define LEAST_FOR_MEDIAN 5
#define LEAST_FILE_EVENTS 50
#define LEAST_CALLS 500

static const struct {
	const char *kind, *quantity;
	double least_ratio; /* of totals */
} rules[MEASURE_KINDS] = {
	[MEASURE_COMMAND] = { "command", "duration", 1.2 },
	[MEASURE_SLICE] = { "slice", "total", 1.5 },
	[MEASURE_WAIT] = { "wait", "total", 1.5 },
	[MEASURE_PROGRAM] = { "program", "cpu", 1.3 },
	[MEASURE_FUNCTION] = { "function", "cpu", 1.5 },
	[MEASURE_BLOCKED_FUNCTION] = { "function", "blocked", 1.5 },
	[MEASURE_FILE] = { "file", "events", 2 },
	[MEASURE_SYNC] = { "file", "sync", 2 },
	[MEASURE_SYSCALL] = { "syscall", "total", 2 },
};

struct change {
	const char *quantity; /* NULL: there is no change */
	double good, bad;
	double effect_ns; /* the time that it adds to the bad run */
	bool is_count;
};

static double size_of(double value)
{
	return value < 0 ? -value : value;
}

static bool differs_by(double a, double b, double ratio)
{
	return a != b && MAX(a, b) >= ratio * MIN(a, b);
}

/* By more than chance would make two counts of independent events differ: four standard deviations.
 */
static bool counts_differ(double good, double bad, double scale)
{
	double difference = bad - scale * good;

	return difference * difference > 16 * (scale * scale * good + bad);
}

static double ratio_for(const struct comparison *comparison, double usual)
{
	return comparison->wanted_ratio ? MIN(comparison->wanted_ratio, usual) : usual;
}

static bool matters(const struct comparison *comparison, double effect_ns, double share)
{
	return size_of(effect_ns) >= MAX(LEAST_NS, share * comparison->length_ns);
}

/* The square of a median's standard error. It is about the interquartile range over the root of the
 * count. */
static double median_variance(const struct measured *measured)
{
	double range = measured->p75_ns - measured->p25_ns;

	return range * range / measured->count;
}

static struct change judge_median(const struct comparison *comparison,
				  const struct measure *measure)
{
	const struct measured *good = &measure->sides[GOOD];
	const struct measured *bad = &measure->sides[BAD];
	double difference = bad->p50_ns - good->p50_ns;
	double effect = difference * MIN(bad->count, comparison->scale * good->count);
	bool is_slice = measure->kind == MEASURE_SLICE;
	/* Caches and clock speeds alone move short ones a good deal. */
	double ratio = size_of(difference) < NS_PER_MS ? 2 : 1.2;

	if (!differs_by(good->p50_ns, bad->p50_ns, is_slice ? ratio_for(comparison, ratio) : 2) ||
	    difference * difference <= 16 * (median_variance(good) + median_variance(bad)) ||
	    !(is_slice ? size_of(effect) >= MAX(NS_PER_MS, comparison->length_ns / 500)
		       : matters(comparison, effect, LEAST_SHARE)))
		return (struct change){ 0 };
	return (struct change){ "median", good->p50_ns, bad->p50_ns, difference * bad->count };
}

/* For those that are few, and for stalls, which leave the median alone. */
static struct change judge_mean(const struct comparison *comparison, const struct measure *measure,
				bool are_few)
{
	const struct measured *good = &measure->sides[GOOD];
	const struct measured *bad = &measure->sides[BAD];
	struct change mean = { "mean", good->ns / good->count, bad->ns / bad->count };

	mean.effect_ns = (mean.bad - mean.good) * bad->count;
	if (!matters(comparison, mean.effect_ns, are_few ? LEAST_SHARE : 2 * LEAST_SHARE))
		return (struct change){ 0 };
	if (differs_by(mean.good, mean.bad,
		       are_few && measure->kind == MEASURE_SLICE ? ratio_for(comparison, 1.3) : 2))
		return mean;
	if (differs_by(good->max_ns, bad->max_ns, 4) &&
	    size_of(bad->max_ns - good->max_ns) >= 5 * LEAST_NS &&
	    (bad->max_ns > good->max_ns) == (mean.effect_ns > 0))
		return mean;
	return (struct change){ 0 };
}

static struct change judge_count(const struct comparison *comparison, const struct measure *measure,
				 const char *quantity, double least)
{
	const struct measured *good = &measure->sides[GOOD];
	const struct measured *bad = &measure->sides[BAD];
	const struct measured *totals = comparison->measures->totals[measure->kind];
	struct change change = { quantity, comparison->scale * good->count, bad->count, 0, true };
	double difference = change.bad - change.good;

	if (!differs_by(change.good, change.bad, 2) ||
	    !counts_differ(good->count, bad->count, comparison->scale) ||
	    size_of(difference) <
		    MAX(least, LEAST_SHARE * MAX(comparison->scale * totals[GOOD].count,
						 totals[BAD].count)))
		return (struct change){ 0 };
	change.effect_ns = difference * (good->ns + bad->ns) / (good->count + bad->count);
	return change;
}

/* Most threads on a machine do nothing but wait, and come and go. */
static bool is_at_work(const struct comparison *comparison, const char *name)
{
	const struct measure *program = measures_find(comparison->measures, MEASURE_PROGRAM, name);

	return program && program->sides[GOOD].count && program->sides[BAD].count &&
	       strcmp(name, "kworker") != 0 &&
	       MAX(comparison->scale * program->sides[GOOD].ns, program->sides[BAD].ns) >=
		       comparison->length_ns / 200;
}

static bool is_telling_wait(const struct comparison *comparison, const struct measure *wait)
{
	const struct measure *program =
		measures_find(comparison->measures, MEASURE_PROGRAM, wait->program);

	if (comparison->is_job)
		return true;
	return strcmp(wait->name, "unknown") != 0 && is_at_work(comparison, wait->program) &&
	       !differs_by(program->sides[GOOD].count, program->sides[BAD].count, 1.5);
}

static struct change judge_total(const struct comparison *comparison, const struct measure *measure)
{
	const struct measured *good = &measure->sides[GOOD];
	const struct measured *bad = &measure->sides[BAD];
	struct change change = { rules[measure->kind].quantity, comparison->scale * good->ns,
				 bad->ns };
	bool is_headline = measure->kind == MEASURE_COMMAND || measure->kind == MEASURE_PROGRAM;
	bool is_wait = measure->kind == MEASURE_WAIT || measure->kind == MEASURE_BLOCKED_FUNCTION;
	double ratio = is_headline ? ratio_for(comparison, rules[measure->kind].least_ratio)
				   : rules[measure->kind].least_ratio;
	double share = is_wait ? 2 * LEAST_SHARE : MIN(LEAST_SHARE, ratio - 1);

	change.effect_ns = change.bad - change.good;
	if (!differs_by(change.good, change.bad, ratio) ||
	    !matters(comparison, change.effect_ns, share) ||
	    (is_wait && !is_telling_wait(comparison, measure)) ||
	    (measure->kind == MEASURE_FUNCTION &&
	     !counts_differ(good->count, bad->count, comparison->scale)))
		return (struct change){ 0 };
	return change;
}

static struct change judge_durations(const struct comparison *comparison,
				     const struct measure *measure)
{
	double fewer = MIN(measure->sides[GOOD].count, measure->sides[BAD].count);
	struct change change = fewer >= LEAST_FOR_MEDIAN ? judge_median(comparison, measure)
							 : (struct change){ 0 };

	if (!change.quantity && fewer)
		change = judge_mean(comparison, measure, fewer < LEAST_FOR_MEDIAN);
	if (!change.quantity && measure->kind == MEASURE_SYSCALL)
		change = judge_count(comparison, measure, "count", LEAST_CALLS);
	/* A few that a trace's ends cut off are no change in how often they run. */
	if (!change.quantity &&
	    (comparison->is_job || !fewer ||
	     counts_differ(measure->sides[GOOD].count, measure->sides[BAD].count,
			   comparison->scale)) &&
	    differs_by(comparison->scale * measure->sides[GOOD].count, measure->sides[BAD].count,
		       1.5))
		change = judge_total(comparison, measure);
	return change;
}

static struct change judge(const struct comparison *comparison, const struct measure *measure)
{
	if (!comparison->is_comparable[measure->kind])
		return (struct change){ 0 };
	if (measure->kind == MEASURE_SLICE || measure->kind == MEASURE_SYSCALL)
		return judge_durations(comparison, measure);
	if (measure->kind == MEASURE_FILE)
		return judge_count(comparison, measure, "events", LEAST_FILE_EVENTS);
	return judge_total(comparison, measure);
}

/* A part that grows from nearly nothing is not thereby a thousandfold regression of the whole. */
static double regression_of(const struct comparison *comparison, const struct measure *measure,
			    const struct change *change)
{
	bool stands_alone =
		measure->kind == MEASURE_COMMAND ||
		(measure->kind == MEASURE_SLICE && strcmp(change->quantity, "total") != 0) ||
		(measure->kind == MEASURE_PROGRAM &&
		 change->good >= LEAST_SHARE * comparison->good_length_ns);

	if (stands_alone && change->good > 0)
		return (change->bad - change->good) / change->good;
	return change->effect_ns /
	       MAX(comparison->good_length_ns, comparison->scale * measure->sides[GOOD].ns);
}

static json_t *whole_json(double value)
{
	double bounded = MIN(MAX(value, -(double)LIMIT_TIME), (double)LIMIT_TIME);

	return json_integer((json_int_t)(bounded + (bounded < 0 ? -0.5 : 0.5)));
}

static json_t *percent_json(double ratio)
{
	return json_of_real((double)(int64_t)(1000 * MIN(MAX(ratio, -1e12), 1e12)) / 10);
}

static json_t *finding_json(const struct comparison *comparison, const struct measure *measure,
			    const struct change *change)
{
	return json_pack(
		"{ss so so ss ss so so so so so so}", "kind", rules[measure->kind].kind, "name",
		json_of_text(span_of_text(measure->name)), "program",
		*measure->program ? json_of_text(span_of_text(measure->program)) : json_null(),
		"quantity", change->quantity, "unit", change->is_count ? "count" : "ns", "good",
		whole_json(change->good), "bad", whole_json(change->bad), "change_percent",
		change->good > 0 ? percent_json(change->bad / change->good - 1) : json_null(),
		"effect_ns", whole_json(change->effect_ns), "regression_percent",
		percent_json(regression_of(comparison, measure, change)), "size",
		whole_json(size_of(change->effect_ns) ?: size_of(change->bad - change->good)));
}

json_t *findings_json(const struct comparison *comparison)
{
	json_t *findings = json_array();

	MAP_FOR_EACH(struct measure, measure, &comparison->measures->by_name) {
		struct change change = judge(comparison, measure);

		if (change.quantity)
			json_list_add(&findings, finding_json(comparison, measure, &change));
	}
	findings = json_list_sorted(findings, "size");
	for (size_t i = 0; i < json_array_size(findings); i++)
		json_object_del(json_array_get(findings, i), "size");
	return findings;
}
