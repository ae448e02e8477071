/* A battery's values come over a slow bus, or from firmware. */
#include "base/macros.h"
#include "protos/numbers.h"
#include "sysstats/files.h"
#include "sysstats/readers.h"

#define SUPPLIES "sys/class/power_supply"
#define BATTERY(name) FIELD_BatteryCounters_##name

struct battery_walk {
	struct builder *out; /* NULL while they are only counted */
	unsigned count;
};

static bool is_battery(int dir)
{
	int64_t present = 1; /* one that cannot be removed may lack the file */
	char type[16];

	if (!files_read_line(dir, "type", type, sizeof(type)) || strcmp(type, "Battery") != 0)
		return false;
	files_read_number(dir, "present", &present);
	return present;
}

static void add_battery(const struct battery_walk *walk, int dir, const char *name)
{
	static const struct {
		const char *file;
		uint32_t field;
	} counters[] = {
		{ "charge_now", BATTERY(charge_counter_uah) },
		{ "current_now", BATTERY(current_ua) },
		{ "current_avg", BATTERY(current_avg_ua) },
		{ "energy_now", BATTERY(energy_counter_uwh) },
		{ "voltage_now", BATTERY(voltage_uv) },
	};
	size_t battery = builder_open(walk->out, FIELD_TracePacket_battery);
	int64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (files_read_number(dir, counters[i].file, &value))
			builder_add_number(walk->out, counters[i].field, (uint64_t)value);
	if (files_read_number(dir, "capacity", &value))
		builder_add_float(walk->out, BATTERY(capacity_percent), (float)value);
	/* Perfetto's queries expect a lone battery's tracks to have no name in them. */
	if (walk->count > 1)
		builder_add_text(walk->out, BATTERY(name), name);
	builder_close(walk->out, battery);
}

static void visit_supply(void *context, int dir, const char *name)
{
	struct battery_walk *walk = context;

	if (!is_battery(dir))
		return;
	if (walk->out)
		add_battery(walk, dir, name);
	else
		walk->count++;
}

static unsigned count_batteries(int root)
{
	struct battery_walk walk = { 0 };

	files_for_each(root, SUPPLIES, "*", visit_supply, &walk);
	return walk.count;
}

bool has_batteries(int root)
{
	return count_batteries(root);
}

void read_batteries(struct reading *reading)
{
	struct battery_walk walk = { &reading->stats, count_batteries(reading->root) };

	files_for_each(reading->root, SUPPLIES, "*", visit_supply, &walk);
}
