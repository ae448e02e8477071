#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct unit {
	const char *name;
	uint64_t scale;
};

static const struct unit typed_times[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ "d", 86400 * NS_PER_S },
	{ 0 },
};
static const struct unit typed_sizes[] = {
	{ "b", 1 },	      { "k", KIB },	     { "kb", KIB },  { "kib", KIB },
	{ "m", MIB },	      { "mb", MIB },	     { "mib", MIB }, { "g", 1024 * MIB },
	{ "gb", 1024 * MIB }, { "gib", 1024 * MIB }, { 0 },
};
static const struct unit shown_times[] = {
	{ "ns", 1 }, { "us", NS_PER_US }, { "ms", NS_PER_MS }, { "s", NS_PER_S }, { 0 },
};
static const struct unit shown_sizes[] = {
	{ "B", 1 }, { "KiB", KIB }, { "MiB", MIB }, { "GiB", 1024 * MIB }, { 0 },
};

static int parse(const char *text, const struct unit *units, const char *examples, uint64_t *value,
		 struct error *err)
{
	size_t digits = strspn(text, "0123456789.");
	const char *suffix = text + digits + strspn(text + digits, " ");
	char *end;
	double number = strtod(text, &end);

	*value = 0;
	if (strcmp(text, "0") == 0)
		return 0;
	while (units->name && strcasecmp(suffix, units->name) != 0)
		units++;
	if (!digits || end != text + digits || !units->name)
		return error_say(err, EINVAL, "'%s' is not a number with a unit, such as %s", text,
				 examples);
	number *= (double)units->scale;
	if (number >= 0x1p63)
		return error_say(err, ERANGE, "'%s' is too large", text);
	*value = (uint64_t)(number + 0.5); /* NOLINT(bugprone-incorrect-roundings): not negative */
	return 0;
}

int units_parse_time(const char *text, uint64_t *ns, struct error *err)
{
	return parse(text, typed_times, "500ms, 10s, 5m or 1h", ns, err);
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
	return parse(text, typed_sizes, "512kb, 32mb or 1gb", bytes, err);
}

static struct units_text show(uint64_t value, const struct unit *units)
{
	struct units_text shown;

	while (units[1].name && value >= units[1].scale)
		units++;
	double scaled = (double)value / (double)units->scale;
	int decimals = units->scale == 1 || scaled >= 99.95 ? 0 : 1 + (scaled < 9.995);
	snprintf(shown.text, sizeof(shown.text), "%.*f %s", decimals, scaled, units->name);
	return shown;
}

struct units_text units_size(uint64_t bytes)
{
	return show(bytes, shown_sizes);
}

struct units_text units_time(uint64_t ns)
{
	return show(ns, shown_times);
}

struct units_text units_count(uint64_t count)
{
	struct units_text shown = { 0 };
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	char *out = shown.text;

	for (int i = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return shown;
}
