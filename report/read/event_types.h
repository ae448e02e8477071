/* The kinds of event in a trace: their names, their fields, and what the report makes of them. */
#pragma once

#include "base/array.h"
#include "report/read/event.h"

#define INODE_FIELD "ino"
#define OTHER_INODE_FIELD "i_ino"

enum replay_role {
	ROLE_NONE,
	ROLE_SWITCH,
	ROLE_WAKING,
	ROLE_WAKEUP, /* these three put a thread into a CPU's queue */
	ROLE_FIRST_WAKEUP,
	ROLE_MIGRATE,
	ROLE_CGROUP_MOVE,
	ROLE_NEW_TASK,
	ROLE_RENAME,
	ROLE_EXEC,
	ROLE_FREE,
	ROLE_MARKER,
	ROLE_SYSCALL_ENTER, /* raw_syscalls: the call is a field */
	ROLE_SYSCALL_EXIT,
	ROLE_NAMED_SYSCALL_ENTER, /* syscalls: the call is in the event's name */
	ROLE_NAMED_SYSCALL_EXIT,
};

enum value_kind {
	VALUE_UNSIGNED,
	VALUE_SIGNED,
	VALUE_REAL,
	VALUE_BOOL,
	VALUE_TEXT,
	VALUE_BYTES
};

struct field_type {
	const struct name *name;
	uint32_t number;
	enum value_kind kind;
};

struct event_type {
	const struct name *group; /* NULL if the trace does not say */
	const struct name *name;
	enum replay_role role;
	ARRAY(struct field_type) fields;
	bool names_own_fields; /* its payload is a GenericFtraceEvent */
	bool may_name_file;
	bool is_extended;
	uint64_t count, bytes; /* kept by the summary */
};

struct event_types {
	struct name_pool *names;
	struct map by_key;
	struct event_type *typed[1024];
};

void event_types_init(struct event_types *types, struct name_pool *names);
void event_types_clear(struct event_types *types);
/* Takes a bundle's GenericEventDescriptor. The first for a number stands. */
void event_types_describe(struct event_types *types, struct span descriptor);
/* The same for the extra fields of a typed event. */
void event_types_extend(struct event_types *types, struct span descriptor);
/* These give NULL only when the table is full. */
struct event_type *event_types_find_kernel(struct event_types *types, uint32_t number,
					   struct span payload);
struct event_type *event_types_of_name(struct event_types *types, const struct name *group,
				       const struct name *name);

static inline struct event_type *event_types_of_kernel(struct event_types *types, uint32_t number,
						       struct span payload)
{
	struct event_type *known = number < ARRAY_SIZE(types->typed) ? types->typed[number] : NULL;

	return known ? known : event_types_find_kernel(types, number, payload);
}
