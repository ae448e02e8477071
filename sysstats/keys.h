/* Matches the lines of /proc/meminfo and /proc/vmstat to Perfetto's enums. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/map.h"

struct counter_key {
	const ProtobufCEnumValue *value;
	bool is_present; /* keys_find has met it */
};

/* Fills a MAP_OF(struct counter_key) with the chosen values, or all if none is chosen. */
bool keys_choose(struct map *keys, const ProtobufCEnumDescriptor *type, const int *chosen,
		 size_t chosen_count);
/* The enum value for a name as the kernel spells it, or 0. */
int keys_find(struct map *keys, const char *kernel_name);
