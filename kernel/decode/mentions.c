#include "kernel/decode/mentions.h"

#include <sched.h>
#include <stdlib.h>

#define FIRST_SLOT_BITS 10
#define MAX_TID (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define MAX_BATCH 65536	  /* of changes, and of inodes */

static bool add_task_rule(mention_rules *rules, const struct event_format *format,
			  const struct event_spec *spec)
{
	static const struct {
		char group[8], name[24], other[16], text[16];
		enum mention_kind kind;
	} events[] = {
		{ "task", "task_newtask", "clone_flags", "comm", MENTION_NEWTASK },
		{ "task", "task_rename", "", "newcomm", MENTION_RENAME },
		{ "sched", "sched_process_exec", "old_pid", "filename", MENTION_EXEC },
		{ "sched", "sched_process_free", "", "comm", MENTION_FREE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		if (strcmp(spec->group, events[i].group) != 0 ||
		    strcmp(spec->name, events[i].name) != 0)
			continue;
		const struct format_field *subject = format_find_number(format, "pid", 4);
		if (!subject && events[i].kind == MENTION_RENAME)
			subject = format_find_number(format, "common_pid", 4);
		struct mention_rule rule = {
			.kind = events[i].kind,
			.subject = step_reading(subject),
			.other = step_reading(format_find(format, events[i].other)),
			.text = step_reading(format_find(format, events[i].text)),
		};
		return !subject || ARRAY_PUSH(rules, rule);
	}
	return true;
}

bool mention_rules_compile(mention_rules *rules, const struct event_format *format,
			   const struct event_spec *spec, const struct decoder_options *options)
{
	/* The arguments of a system call are whatever a program passed, in its own namespace. */
	if (strcmp(spec->group, "syscalls") == 0)
		return true;
	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];
		struct mention_rule rule = { .kind = MENTION_THREAD,
					     .subject = step_reading(field) };

		if (options->report_inodes && field_is_inode(field)) {
			rule.kind = MENTION_INODE;
			rule.subject.sign_bit = 0;
			rule.other = step_reading(format_find_device(format));
		} else if (!field_is_thread_id(field)) {
			continue;
		}
		if (!ARRAY_PUSH(rules, rule))
			return false;
	}
	return !options->report_task_changes || add_task_rule(rules, format, spec);
}

static size_t slot_count(const struct mentions *mentions)
{
	return (size_t)1 << (32 - mentions->shift);
}

/* Where `tid` is, or else where it would go. */
static int32_t *find_slot(const struct mentions *mentions, int32_t tid)
{
	size_t at = mentions_slot_of(mentions, tid);

	while (mentions->slots[at] && mentions->slots[at] != tid)
		at = (at + 1) & (slot_count(mentions) - 1);
	return &mentions->slots[at];
}

static bool resize_slots(struct mentions *mentions, unsigned shift)
{
	int32_t *slots = calloc((size_t)1 << (32 - shift), sizeof(*slots));

	if (!slots)
		return false;
	free(mentions->slots);
	mentions->slots = slots;
	mentions->shift = shift;
	for (size_t i = 0; i < mentions->tids.count; i++)
		*find_slot(mentions, mentions->tids.items[i]) = mentions->tids.items[i];
	return true;
}

bool mentions_init(struct mentions *mentions)
{
	return resize_slots(mentions, 32 - FIRST_SLOT_BITS);
}

void mentions_forget(struct mentions *mentions)
{
	/* Last in, first out, so that no search meets a gap that was not there when it was added.
	 */
	while (mentions->tids.count)
		*find_slot(mentions, mentions->tids.items[--mentions->tids.count]) = 0;
	while (mentions->changes.count)
		free((char *)mentions->changes.items[--mentions->changes.count].path);
	mentions->inodes.count = 0;
}

void mentions_clear(struct mentions *mentions)
{
	mentions_forget(mentions);
	free(mentions->slots);
	free(mentions->tids.items);
	free(mentions->changes.items);
	free(mentions->inodes.items);
}

void mentions_add_new_tid(struct mentions *mentions, int32_t tid)
{
	if (tid <= 0 || tid > MAX_TID || *find_slot(mentions, tid))
		return;
	bool has_room = mentions->tids.count < slot_count(mentions) / 4 ||
			resize_slots(mentions, mentions->shift - 1);
	if (has_room && ARRAY_PUSH(&mentions->tids, tid))
		*find_slot(mentions, tid) = tid;
	else
		mentions->dropped++;
}

/* 0 if the field is absent or lies outside the record. */
static uint64_t number_in(const struct copy_step *step, struct span record)
{
	return step->offset + step->size <= record.size ? step_number(step, record.data) : 0;
}

static void add_inode(struct mentions *mentions, struct seen_inode inode)
{
	uint32_t *recent = &mentions->recent_inodes[inode.inode % MENTIONS_RECENT_INODES];

	if (*recent < mentions->inodes.count) {
		const struct seen_inode *known = &mentions->inodes.items[*recent];

		if (known->inode == inode.inode && known->device == inode.device &&
		    known->tid == inode.tid)
			return;
	}
	*recent = (uint32_t)mentions->inodes.count;
	if (mentions->inodes.count >= MAX_BATCH || !ARRAY_PUSH(&mentions->inodes, inode))
		mentions->dropped++;
}

static void add_change(struct mentions *mentions, const struct mention_rule *rule,
		       struct span record, struct task_change change)
{
	uint64_t other = number_in(&rule->other, record);
	struct span text = step_text(&rule->text, record);

	if (mentions->changes.count >= MAX_BATCH || !ARRAY_RESERVE(&mentions->changes, 1)) {
		mentions->dropped++;
		return;
	}
	if (rule->kind == MENTION_EXEC) {
		change.kind = TASK_EXECUTED;
		change.actor = other ? (int32_t)other : change.tid;
		change.path = strndup((const char *)text.data, text.size);
		if (!change.path) {
			mentions->dropped++;
			return;
		}
	} else {
		memcpy(change.comm, text.data, MIN(text.size, sizeof(change.comm) - 1));
		if (rule->kind == MENTION_NEWTASK)
			change.kind = other & CLONE_THREAD ? TASK_NEW_THREAD : TASK_NEW_PROCESS;
		else
			change.kind = rule->kind == MENTION_RENAME ? TASK_RENAMED : TASK_FREED;
	}
	mentions->changes.items[mentions->changes.count++] = change;
}

void mentions_add_record(struct mentions *mentions, const mention_rules *rules, struct span record,
			 int32_t tid, uint64_t time_ns)
{
	for (size_t i = 0; i < rules->count; i++) {
		const struct mention_rule *rule = &rules->items[i];
		uint64_t subject = number_in(&rule->subject, record);

		if (subject == 0)
			continue;
		if (rule->kind == MENTION_THREAD) {
			mentions_add_tid(mentions, (int32_t)subject);
		} else if (rule->kind == MENTION_INODE) {
			uint64_t device = device_from_kernel(number_in(&rule->other, record));

			add_inode(mentions, (struct seen_inode){ device, subject, tid });
		} else {
			struct task_change change = { .time_ns = time_ns + mentions->to_boot_ns,
						      .tid = (int32_t)subject,
						      .actor = tid };

			add_change(mentions, rule, record, change);
		}
	}
}
