/* An event's format, compiled: all that is done for each of its records. */
#pragma once

#include "kernel/decode/mentions.h"
#include "kernel/decode/sched_stacks.h"

/* The event's and the payload's tags and lengths, the time and the pid */
#define EVENT_FRAME_ROOM 40

enum plan_shape {
	SHAPE_SWITCH, /* these two go into the compact columns */
	SHAPE_WAKING,
	SHAPE_SYSCALL, /* numbers, and a run of them may follow */
	SHAPE_NUMBERS, /* nothing but fixed integers with one-byte tags */
	SHAPE_STEPS,
	SHAPE_OBSERVED,
};

/* Offsets in a sched_switch or sched_waking record. */
struct sched_fields {
	uint32_t task; /* a struct task_fields */
	uint32_t flags;
	struct copy_step detail;
};

struct event_plan {
	enum plan_shape shape;
	uint32_t fixed_size; /* a shorter record lacks fields */
	uint32_t pid_offset;
	uint32_t payload_tag;
	uint32_t payload_tag_size;
	/* A record never makes more than room + growth * its size bytes. */
	size_t room, growth;
	ARRAY(struct copy_step) steps;
	mention_rules mentions;
	struct span opening;	/* the constant start of the payload */
	struct span descriptor; /* a field of the bundle, for the dense generic form */
	uint64_t described_in;	/* the serial of the last bundle that had it */
	bool is_marker;
	struct copy_step marker_text, marker_ip;
	enum plan_shape compact_shape; /* SHAPE_STEPS if it has none */
	struct sched_fields sched;
	struct stack_fields stack;
	bool is_sched_stack; /* if it follows a scheduling event */
	/* The fields that a typed message lacks, as a plan with only steps, room and a descriptor.
	 */
	struct event_plan *extra;
	const struct copy_step *only_flags; /* of such a plan, if it has nothing else to say */
	unsigned odd_fields;
	bool has_functions, has_text_pointers;
};

/* `id` receives the number by which records name the event. */
struct event_plan *event_plan_new(const struct event_spec *spec,
				  const struct decoder_options *options,
				  const struct page_layout *layout, unsigned *id,
				  struct error *err);
void event_plan_free(struct event_plan *plan); /* NULL is fine */
