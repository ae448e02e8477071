/* The named values of one event, whichever way the trace encodes them. */
#pragma once

#include "report/read/event_types.h"

struct named_value {
	struct span name;
	enum value_kind kind;
	uint64_t number; /* for VALUE_REAL, its bits */
	struct span text;
};

struct fields {
	size_t count;
	struct named_value items[LIMIT_FIELDS];
};

/* Two more values of a GenericFtraceEvent.Field, for the arguments of track events. */
#define GENERIC_FIELD_REAL 14
#define GENERIC_FIELD_BOOL 15

void fields_of_event(struct fields *fields, const struct event *event);
void fields_add_generic(struct fields *fields, struct span generic_event);
void fields_add(struct fields *fields, struct named_value field);
const struct named_value *fields_find(const struct fields *fields, const char *name);

struct file_id {
	uint64_t device, inode;
};

bool fields_find_file(const struct fields *fields, struct file_id *file);
