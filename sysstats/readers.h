/* One reader for each family of counters in a SysStats packet. */
#pragma once

#include "base/map.h"
#include "protos/builder.h"

struct reading {
	int root;		/* holds proc/ and sys/ */
	unsigned stat_counters; /* a bit for each SysStatsConfig.StatCounters */
	struct map meminfo_keys, vmstat_keys;
	bool is_probe;	/* only find out what exists, without waking any device */
	bool has_found; /* the readers set this if the machine has any of their counters */
	struct builder stats;
};

void read_meminfo(struct reading *reading);
void read_vmstat(struct reading *reading);
void read_stat(struct reading *reading);
void read_buddyinfo(struct reading *reading);
void read_diskstats(struct reading *reading);
void read_pressure(struct reading *reading);
void read_slabinfo(struct reading *reading);

void read_cpufreq(struct reading *reading);
void read_cpuidle(struct reading *reading);
void read_devfreq(struct reading *reading);
void read_gpufreq(struct reading *reading);
void read_thermal(struct reading *reading);

/* For linux.sysfs_power: adds a TracePacket.battery field for each battery that is present. */
void read_batteries(struct reading *reading);
bool has_batteries(int root);
