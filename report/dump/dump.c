#include "report/report.h"

#include <fnmatch.h>
#include <sys/sysmacros.h>

#include "report/dump/filter.h"
#include "report/dump/interrupts.h"
#include "report/dump/line.h"
#include "report/dump/sample.h"
#include "report/read/trigger.h"
#include "report/replay/marker.h"
#include "report/replay/nesting.h"
#include "report/replay/syscall_names.h"
#include "report/replay/task_state.h"
#include "trace/blocked_stack.h"
#include "trace/marker_pid.h"

#define DEVICE_FIELDS 4

struct dump {
	struct reader *reader;
	struct replay *replay;
	struct focus focus;
	struct dump_filter filter;
	struct nesting nesting;
	struct interrupt_nesting interrupts;
	struct syscall_names syscall_names;
	struct state_codes codes;
	struct dump_line line;
	struct sample_fields sample;
	const struct name *call;		    /* of the current step */
	char state[16], devices[DEVICE_FIELDS][32]; /* texts of the current line */
	uint8_t marker[8 * KIB];
};

/* Fields that hold the index of a kernel symbol, where the trace has symbols. */
static const char *const symbol_fields[] = {
	"ip",	     "*_ip", "pc",	"caller*", "*_caller",	"call_site", "callsite", "*func",
	"*function", "fn",   "*_fn",	"fun",	   "*callback", "handler",   "location", "retaddr",
	"shrink",    "cb",   "tasklet", "address", "*ops",	"stack"
};
/* Those that hold a device, in events about a file and in the events of these groups. */
static const char *const device_fields[DEVICE_FIELDS] = { "dev", "s_dev", "old_dev", "rdev" };
static const char *const storage_groups[] = { "block", "bcache", "erofs",     "ext4", "f2fs",
					      "iomap", "jbd2",	 "writeback", "xfs" };

static void add_text(struct dump *dump, const char *name, struct span text)
{
	fields_add(&dump->line.fields,
		   (struct named_value){ span_of_text(name), VALUE_TEXT, 0, text });
}

static void add_name(struct dump *dump, const char *name, const struct name *value)
{
	if (value)
		add_text(dump, name, name_span(value));
}

static void add_number(struct dump *dump, const char *name, int64_t value)
{
	fields_add(&dump->line.fields,
		   (struct named_value){ span_of_text(name), VALUE_SIGNED, (uint64_t)value });
}

static struct span spell_state(struct dump *dump, uint16_t state)
{
	state_spell(dump->codes, state, dump->state);
	return span_of_text(dump->state);
}

static void describe_compact(struct dump *dump, const struct step *step)
{
	const struct event *event = step->event;

	if (step->role == ROLE_WAKING) {
		add_name(dump, "comm", event->compact.comm);
		add_number(dump, "pid", event->compact.tid);
		add_number(dump, "prio", event->compact.priority);
		add_number(dump, "target_cpu", event->compact.state_or_cpu);
		return;
	}
	if (step->thread) {
		add_name(dump, "prev_comm", dump->line.thread_name);
		add_number(dump, "prev_pid", step->thread->tid);
	}
	add_text(dump, "prev_state", spell_state(dump, step->prev_state));
	add_name(dump, "next_comm", event->compact.comm);
	add_number(dump, "next_pid", event->compact.tid);
	add_number(dump, "next_prio", event->compact.priority);
}

static const struct name *symbol_in(const struct dump *dump, const struct named_value *field)
{
	const struct name *symbol = field->kind == VALUE_UNSIGNED
					    ? merge_symbol(&dump->replay->merge, field->number)
					    : NULL;
	char name[64];

	if (symbol)
		snprintf(name, sizeof(name), "%.*s", (int)field->name.size, field->name.data);
	for (size_t i = 0; symbol && i < ARRAY_SIZE(symbol_fields); i++)
		if (fnmatch(symbol_fields[i], name, 0) == 0)
			return symbol;
	return NULL;
}

/* Turns numbers that stand for names into the names. */
static void spell_field(struct dump *dump, const struct step *step, struct named_value *field)
{
	const struct name *symbol = symbol_in(dump, field);

	if (symbol)
		field->text = name_span(symbol);
	else if (step->role == ROLE_SWITCH && span_is(field->name, "prev_state"))
		field->text = spell_state(dump, step->prev_state);
	else if (step->role == ROLE_MARKER && field->kind == VALUE_TEXT)
		field->text = marker_trim(field->text);
	else
		return;
	field->kind = VALUE_TEXT;
}

/* Where the trace has no group, the event's name mostly starts with it. */
static bool is_about_storage(const struct event_type *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(storage_groups); i++)
		if (span_starts_with(name_span(type->group ?: type->name), storage_groups[i]))
			return true;
	return false;
}

static void spell_devices(struct dump *dump)
{
	struct fields *fields = &dump->line.fields;

	for (size_t i = 0; i < DEVICE_FIELDS; i++) {
		const struct named_value *field = fields_find(fields, device_fields[i]);

		if (!field || field->kind > VALUE_SIGNED)
			continue;
		snprintf(dump->devices[i], sizeof(dump->devices[i]), "%u:%u", major(field->number),
			 minor(field->number));
		fields->items[field - fields->items] =
			(struct named_value){ field->name, VALUE_TEXT, 0,
					      span_of_text(dump->devices[i]) };
	}
}

static void add_file(struct dump *dump, struct file_id file)
{
	struct fields *fields = &dump->line.fields;

	path_table_learn(&dump->reader->paths, file, fields);

	const struct inode_paths *paths = path_table_find(&dump->reader->paths, file);
	add_name(dump, "path", inode_paths_latest(paths));
	if (paths && paths->others.count)
		add_number(dump, "other_paths", (int64_t)paths->others.count);
}

static void add_blocked_stack(struct dump *dump)
{
	const struct named_value *caller = fields_find(&dump->line.fields, "caller");

	if (caller)
		add_name(dump, "stack",
			 merge_symbol(&dump->replay->merge, caller->number + BLOCKED_STACK_OFFSET));
}

/* A container's marker is shown as its program wrote it. */
static void restore_written_pid(struct dump *dump)
{
	struct fields *fields = &dump->line.fields;
	struct named_value *text = (struct named_value *)fields_find(fields, "buf");
	struct named_value *written = (struct named_value *)fields_find(fields, "written_pid");

	if (!text || !written || written->number > INT32_MAX ||
	    text->text.size > sizeof(dump->marker) - MARKER_PID_GROWTH)
		return;

	struct marker_pid host = marker_pid_find(text->text);
	if (!host.pid)
		return;
	text->text = span_of(dump->marker,
			     (size_t)(marker_pid_replace(text->text, host, (int32_t)written->number,
							 dump->marker) -
				      dump->marker));
	*written =
		(struct named_value){ span_of_text("host_pid"), VALUE_SIGNED, (uint64_t)host.pid };
}

static void describe_kernel_event(struct dump *dump, const struct step *step)
{
	struct fields *fields = &dump->line.fields;
	struct file_id file;

	fields_of_event(fields, step->event);
	if (span_is(name_span(step->event->type->name), "sched_blocked_reason"))
		add_blocked_stack(dump);
	if (step->role == ROLE_MARKER)
		restore_written_pid(dump);
	for (size_t i = 0; i < fields->count; i++)
		spell_field(dump, step, &fields->items[i]);
	add_name(dump, "call", dump->call);

	bool names_file = step->event->type->may_name_file && fields_find_file(fields, &file);
	if (names_file)
		add_file(dump, file);
	if (names_file || is_about_storage(step->event->type))
		spell_devices(dump);
}

static void describe_trigger(struct dump *dump, struct trigger_event trigger)
{
	add_text(dump, "name", trigger.name);
	if (!trigger.kind)
		return;
	add_text(dump, trigger.kind == SLOW_WAIT ? "comm" : slow_kind_name(trigger.kind),
		 trigger.subject);
	if (trigger.pid)
		add_number(dump, "pid", trigger.pid);
	if (trigger.tid)
		add_number(dump, "tid", trigger.tid);
	add_number(dump, "duration_ns", trigger.duration);
	if (trigger.is_unfinished)
		add_number(dump, "unfinished", 1);
}

static void describe_mark(struct dump *dump, const struct step *step)
{
	const struct mark *mark = &step->mark;
	struct span payload = step->event->payload;

	if (mark->kind != MARK_END)
		add_name(dump, "name", mark->name);
	add_name(dump, "category", mark->category);
	if (mark->kind == MARK_COUNTER && mark->is_whole) {
		add_number(dump, "value", mark->whole_value);
	} else if (mark->kind == MARK_COUNTER) {
		struct named_value value = { span_of_text("value"), VALUE_REAL };

		memcpy(&value.number, &mark->value, sizeof(value.number));
		fields_add(&dump->line.fields, value);
	} else if (mark->track) {
		add_name(dump, "track", mark->track->name);
	}
	if (mark->kind == MARK_COMPLETE)
		add_number(dump, "duration_ns", mark->duration);
	if (mark->has_thread_time)
		add_number(dump, "thread_time_ns", (int64_t)mark->thread_time);
	if (mark->has_instructions)
		add_number(dump, "instructions", (int64_t)mark->instructions);
	fields_add_generic(&dump->line.fields,
			   span_of(payload.data + sizeof(*mark), payload.size - sizeof(*mark)));
}

static const struct name *short_name(const struct dump *dump, const struct process *process)
{
	return name_of(&dump->reader->names, name_without_folder(name_span(process->name)));
}

static void describe_thread(struct dump *dump, const struct thread *thread)
{
	const struct thread *later = replay_hindsight(dump->replay, thread);
	struct dump_line *line = &dump->line;

	line->tid = thread->tid;
	line->pid = process_of(later)->pid;
	line->thread_name = thread->name ? thread->name : later->name;
	if (!line->thread_name && line->pid == line->tid)
		line->thread_name = short_name(dump, process_of(later));
}

static const char *event_name(const struct step *step)
{
	static const char *const kinds[] = {
		[MARK_BEGIN] = "slice_begin", [MARK_END] = "slice_end",
		[MARK_INSTANT] = "instant",   [MARK_COMPLETE] = "slice",
		[MARK_COUNTER] = "counter",   [MARK_OTHER] = "track_event",
	};

	switch (step->event->kind) {
	case EVENT_LOST:
		return "lost_events";
	case EVENT_MARK:
		return kinds[step->mark.kind];
	case EVENT_PROCESS:
		return "process";
	case EVENT_TRIGGER:
		return "trigger";
	default:
		return name_text(step->event->type ? step->event->type->name : NULL);
	}
}

static void describe_origin(struct dump *dump, const struct step *step)
{
	const struct event *event = step->event;
	struct dump_line *line = &dump->line;

	line->timestamp = event->time;
	line->time = event->time - dump->focus.origin;
	line->cpu = event_is_from_kernel(event) ? event->cpu : LINE_UNKNOWN;
	if (step->thread) {
		describe_thread(dump, step->thread);
	} else {
		line->tid = LINE_UNKNOWN;
		line->pid = step->process ? step->process->pid : LINE_UNKNOWN;
		line->thread_name = step->process ? short_name(dump, step->process) : NULL;
	}
	line->event = span_of_text(event_name(step));
	line->fields.count = 0;
}

static void describe(struct dump *dump, const struct step *step)
{
	describe_origin(dump, step);
	switch (step->event->kind) {
	case EVENT_KERNEL:
		describe_kernel_event(dump, step);
		break;
	case EVENT_LOST:
		break;
	case EVENT_MARK:
		describe_mark(dump, step);
		break;
	case EVENT_PROCESS:
		add_number(dump, "ppid", step->process->parent_pid);
		add_name(dump, "cmdline", step->process->command_line);
		break;
	case EVENT_SAMPLE:
		sample_fields_add(&dump->sample, &dump->line, step->event);
		break;
	case EVENT_TRIGGER:
		describe_trigger(dump, trigger_event_read(step->event));
		break;
	default:
		describe_compact(dump, step);
		break;
	}
}

static bool is_wanted(struct dump *dump, const struct step *step)
{
	const struct focus *focus = &dump->focus;
	int64_t time = step->event->time;

	/* Descriptions and triggers can be from before the first event, or after the last. */
	return step->event->kind != EVENT_THREAD && step->event->kind != EVENT_CGROUPS &&
	       !(step->event->kind == EVENT_MARK && step->mark.is_hidden) &&
	       (!focus->options->from.is_set || time >= focus->period.first) &&
	       (!focus->options->to.is_set || time <= focus->period.last) &&
	       (step->event->kind == EVENT_LOST ||
		(focus_has_step(focus, step) &&
		 dump_filter_passes(&dump->filter, step, event_name(step))));
}

static void print_steps(struct dump *dump, bool as_json, FILE *out)
{
	for (const struct step *step; !ferror(out) && (step = replay_next(dump->replay));) {
		struct slice slice;
		bool ends_slice =
			nesting_take(&dump->nesting, step, &slice) && step->mark.kind == MARK_END;

		dump->line.context = interrupt_nesting_take(&dump->interrupts, step);
		dump->call = step->role == ROLE_SYSCALL_ENTER || step->role == ROLE_SYSCALL_EXIT
				     ? syscall_names_find(&dump->syscall_names, step)
				     : NULL;
		if (!is_wanted(dump, step))
			continue;
		describe(dump, step);
		if (ends_slice) {
			add_name(dump, "name", slice.name);
			add_number(dump, "duration_ns", slice.duration);
		}
		if (as_json)
			diagnostics_check_memory(&dump->reader->diagnostics,
						 dump_line_print_json(&dump->line, out));
		else
			dump_line_print(&dump->line, out);
	}
}

int dump_print(struct reader *reader, const struct report_options *options, FILE *out,
	       struct error *err)
{
	struct dump dump = { .reader = reader,
			     .replay = replay_new(reader, true),
			     .syscall_names = { reader },
			     .codes = state_codes_of(&reader->facts) };

	sample_fields_init(&dump.sample, &reader->diagnostics, options->as_json);
	nesting_init(&dump.nesting, &reader->diagnostics);
	interrupt_nesting_init(&dump.interrupts, &reader->types);
	dump_filter_init(&dump.filter, options, dump.replay);
	reader->diagnostics.progress.show = NULL; /* it would garble the lines */
	if (dump.replay && focus_init(&dump.focus, &options->focus, dump.replay)) {
		print_steps(&dump, options->as_json, out);
		if (!ferror(out) && !reader->diagnostics.failure.code)
			dump_filter_warn(&dump.filter);
	}
	dump_filter_clear(&dump.filter);
	interrupt_nesting_clear(&dump.interrupts);
	sample_fields_clear(&dump.sample);
	nesting_clear(&dump.nesting);
	replay_free(dump.replay);
	*err = reader->diagnostics.failure;
	return -err->code;
}
