/*
 * The kernel events that have a message of their own in a trace. Entries are read from one block
 * of text when asked for, so a caller on a hot path keeps what it found.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum typed_field_type {
	TYPED_INT32,
	TYPED_INT64,
	TYPED_UINT32,
	TYPED_UINT64,
	TYPED_STRING,
	TYPED_BYTES,
};

struct typed_event {
	char group[24];
	char name[56];
	uint32_t number;    /* of its payload in FtraceEvent */
	const char *fields; /* the table's position; NULL before the first event */
};

struct typed_field {
	char name[32]; /* as the kernel spells it */
	uint32_t number;
	enum typed_field_type type;
	const char *rest; /* the table's position; NULL before the first field */
};

/* These return false if there is no such event, and then leave nothing useful in `event`. */
bool event_table_find(const char *group, const char *name, struct typed_event *event);
/* A few names are in several groups: this gives the first, and event_table_next reaches all. */
bool event_table_find_name(const char *name, struct typed_event *event);
bool event_table_find_number(uint32_t number, struct typed_event *event);

/* Step from an all-zero struct through the events, by group and name, or the fields, by number. */
bool event_table_next(struct typed_event *event);
bool typed_event_next_field(const struct typed_event *event, struct typed_field *field);

bool typed_event_find_field(const struct typed_event *event, const char *name,
			    struct typed_field *field);
