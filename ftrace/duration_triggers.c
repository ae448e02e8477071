#include "ftrace/duration_triggers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pid_namespace.h"
#include "ftrace/duration_plan.h"
#include "kernel/decode/copy_step.h"
#include "trace/duration_queue.h"
#include "trace/marker_pid.h"

#define SLEEP_STATES 0xff /* of prev_state; a preempted thread has none */

enum watched_form {
	WATCHED_MARKER,
	WATCHED_PROBE_BEGIN,
	WATCHED_PROBE_END,
	WATCHED_ENTER,
	WATCHED_EXIT,
	WATCHED_SWITCH,
	WATCHED_WAKEUP,
};

/* Fields that the event lacks read as 0. */
struct duration_event {
	unsigned id;
	enum watched_form form;
	const char *probe;
	struct copy_step tid, text, number, comm, other_tid;
};

enum nest_kind {
	NEST_THREAD,
	NEST_ASYNC,
	NEST_PROBE,
	NEST_SYSCALL,
	NEST_WAIT,
};

enum edge_action {
	EDGE_BEGIN,
	EDGE_RESTART, /* a beginning of what does not nest */
	EDGE_END,
	EDGE_SWITCH_OUT, /* it begins a wait if it has a rule */
	EDGE_SWITCH_IN,
	EDGE_WAKEUP,
	EDGE_LOSS,
};

struct watched_buffer {
	struct page_sink pages, *next;
	struct duration_triggers *triggers;
	const struct ftrace_buffer *buffer;
	unsigned cpu;
};

struct watched_call {
	const struct duration_rule *rule;
	struct span name;
};

struct duration_triggers {
	struct duration_watch watch;
	struct setup *setup;
	ARRAY(struct duration_event) events;
	struct watched_buffer buffers[MOST_BUFFERS];
	struct duration_queue queue;
	uint64_t to_boot_ns, related_ns;
	struct watched_call calls[MOST_SYSCALLS];
	int32_t running[MOST_CPUS];
};

static void add_edge(struct duration_triggers *triggers, struct queued_edge edge,
		     enum edge_action action, enum duration_kind kind, struct span name)
{
	edge.action = (uint16_t)action;
	if (kind)
		edge.rule = duration_watch_rule(&triggers->watch, kind, name);
	duration_queue_add(&triggers->queue, edge, name);
}

static struct span take_part(struct span *rest)
{
	const uint8_t *bar = memchr(rest->data, '|', rest->size);
	struct span part = span_of(rest->data, bar ? (size_t)(bar - rest->data) : rest->size);

	*rest = span_of(rest->data + part.size + !!bar, rest->size - part.size - !!bar);
	return part;
}

static uint64_t mix(uint64_t hash, struct span text)
{
	for (size_t i = 0; i < text.size; i++)
		hash = (hash ^ text.data[i]) * GOLDEN_RATIO;
	return (hash ^ hash >> 32) * GOLDEN_RATIO + 1;
}

/* "S|pid|name|cookie" and F; "G|pid|track|name|cookie" and H, which may leave the name out. */
static void add_async(struct duration_triggers *triggers, struct queued_edge edge, char phase,
		      struct span rest)
{
	struct span scope = take_part(&rest);
	struct span name = strchr("GH", phase) ? take_part(&rest) : scope;
	struct span cookie = phase == 'H' && !rest.size ? name : take_part(&rest);

	edge.key =
		(struct duration_key){ mix(mix(0, scope), cookie), (uint32_t)edge.pid, NEST_ASYNC };
	edge.tid = 0;
	if (strchr("SG", phase))
		add_edge(triggers, edge, EDGE_RESTART, DURATION_SLICE, name);
	else
		add_edge(triggers, edge, EDGE_END, 0, name);
}

static void add_marker(struct duration_triggers *triggers, struct queued_edge edge,
		       struct span text)
{
	if (text.size && text.data[text.size - 1] == '\n')
		text.size--;

	struct span rest = text;
	struct span phase = take_part(&rest);
	int32_t pid = marker_pid_find(text).pid;

	take_part(&rest);
	if (phase.size != 1 || !strchr("BESFGH", phase.data[0]))
		return;
	edge.pid = pid && pid != edge.tid
			   ? marker_owners_find(&triggers->setup->marker_owners, edge.tid, pid)
			   : pid;
	if (phase.data[0] == 'B')
		add_edge(triggers, edge, EDGE_BEGIN, DURATION_SLICE, rest);
	else if (phase.data[0] == 'E')
		add_edge(triggers, edge, EDGE_END, 0, rest);
	else
		add_async(triggers, edge, (char)phase.data[0], rest);
}

static uint64_t number_in(const struct copy_step *step, struct span record)
{
	return step->offset + step->size <= record.size ? step_number(step, record.data) : 0;
}

static void add_wait_edge(struct duration_triggers *triggers, struct queued_edge edge,
			  enum edge_action action, int32_t tid, const struct span *comm)
{
	edge.tid = tid;
	edge.key = (struct duration_key){ (uint32_t)tid, 0, NEST_WAIT };
	if (tid || action == EDGE_SWITCH_IN)
		add_edge(triggers, edge, action, comm ? DURATION_WAIT : 0,
			 comm ? *comm : span_of(NULL, 0));
}

static void add_scheduling(struct duration_triggers *triggers, struct queued_edge edge,
			   const struct duration_event *event, struct span record)
{
	int32_t other = (int32_t)number_in(&event->other_tid, record);
	uint64_t number = number_in(&event->number, record);
	struct span comm = step_text(&event->comm, record);

	if (event->form == WATCHED_SWITCH) {
		add_wait_edge(triggers, edge, EDGE_SWITCH_OUT, edge.tid,
			      number & SLEEP_STATES ? NULL : &comm);
		add_wait_edge(triggers, edge, EDGE_SWITCH_IN, other, NULL);
	} else if (other != edge.tid) {
		edge.cpu = (uint16_t)(number % MOST_CPUS);
		add_wait_edge(triggers, edge, EDGE_WAKEUP, other, &comm);
	}
}

static void add_syscall(struct duration_triggers *triggers, struct queued_edge edge, bool is_exit,
			uint64_t number)
{
	if (number >= MOST_SYSCALLS || !triggers->calls[number].rule)
		return;
	edge.key.kind = NEST_SYSCALL;
	edge.rule = is_exit ? NULL : triggers->calls[number].rule;
	add_edge(triggers, edge, is_exit ? EDGE_END : EDGE_RESTART, 0,
		 triggers->calls[number].name);
}

static void take_record(void *context, struct span record, uint64_t time_ns)
{
	const struct watched_buffer *watched = context;
	struct duration_triggers *triggers = watched->triggers;
	const struct duration_event *event = triggers->events.items;
	const struct duration_event *end = event + triggers->events.count;

	while (event < end && event->id != load16(record.data))
		event++;
	/* The buffer that has the markers may hold the recording's own copies of the rest. */
	if (event == end || (event->form == WATCHED_MARKER) != watched->buffer->has_markers)
		return;

	int32_t tid = (int32_t)number_in(&event->tid, record);
	struct queued_edge edge = { time_ns + triggers->to_boot_ns, .cpu = (uint16_t)watched->cpu,
				    .key = { (uint32_t)tid, 0, NEST_THREAD }, .tid = tid };

	if (event->form == WATCHED_MARKER) {
		add_marker(triggers, edge, step_text(&event->text, record));
	} else if (event->form >= WATCHED_SWITCH) {
		add_scheduling(triggers, edge, event, record);
	} else if (event->form >= WATCHED_ENTER) {
		add_syscall(triggers, edge, event->form == WATCHED_EXIT,
			    number_in(&event->number, record));
	} else {
		bool begins = event->form == WATCHED_PROBE_BEGIN;

		edge.key = (struct duration_key){ mix(0, span_of_text(event->probe)), (uint32_t)tid,
						  NEST_PROBE };
		add_edge(triggers, edge, begins ? EDGE_BEGIN : EDGE_END,
			 begins ? DURATION_SLICE : 0, span_of_text(event->probe));
	}
}

static void begin_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct watched_buffer *watched = CONTAINER_OF(pages, struct watched_buffer, pages);

	watched->cpu = pipe->cpu % MOST_CPUS;
	watched->next->begin(watched->next, pipe);
}

static uint64_t take_page(struct page_sink *pages, uint8_t *page)
{
	struct watched_buffer *watched = CONTAINER_OF(pages, struct watched_buffer, pages);
	struct duration_triggers *triggers = watched->triggers;
	struct page_walker *walker = &triggers->setup->walker;

	if (raw_page_follows_loss(walker, page))
		add_edge(triggers,
			 (struct queued_edge){ raw_page_time(walker, page) + triggers->to_boot_ns },
			 EDGE_LOSS, 0, span_of(NULL, 0));
	raw_page_each_record(walker, page, take_record, watched);
	return watched->next->page(watched->next, page);
}

static void end_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct page_sink *next = CONTAINER_OF(pages, struct watched_buffer, pages)->next;

	if (next->end)
		next->end(next, pipe);
}

bool duration_triggers_read(const struct duration_triggers *triggers,
			    const struct ftrace_buffer *buffer)
{
	return triggers &&
	       (buffer->has_live_events ||
		(buffer->has_markers && duration_watch_has(&triggers->watch, DURATION_SLICE)));
}

struct page_sink *duration_triggers_sink(struct duration_triggers *triggers,
					 const struct ftrace_buffer *buffer, struct page_sink *next)
{
	if (!next || !duration_triggers_read(triggers, buffer))
		return next;

	struct watched_buffer *watched = &triggers->buffers[buffer - triggers->setup->buffers];
	*watched = (struct watched_buffer){
		{ begin_pages, take_page, end_pages }, next, triggers, buffer
	};
	return &watched->pages;
}

void duration_triggers_forget(struct duration_triggers *triggers)
{
	if (!triggers)
		return;
	duration_watch_forget_all(&triggers->watch);
	memset(triggers->running, 0, sizeof(triggers->running));
}

/* A kernel may leave a switch out, so any sign that the thread ran voids the wait before it. */
static void apply(struct duration_queue *queue, const struct queued_edge *edge, struct span name)
{
	struct duration_triggers *triggers = CONTAINER_OF(queue, struct duration_triggers, queue);
	struct duration_watch *watch = &triggers->watch;

	if (edge->action == EDGE_LOSS) {
		duration_triggers_forget(triggers);
		return;
	}
	if (edge->action == EDGE_SWITCH_IN)
		triggers->running[edge->cpu] = edge->tid;
	if (edge->action == EDGE_END || edge->action == EDGE_SWITCH_IN) {
		duration_watch_end(watch, edge->key, edge->time_ns);
		return;
	}
	if (edge->action != EDGE_BEGIN)
		duration_watch_forget(watch, edge->key);
	/* One that is woken before it has left its CPU goes on running. */
	if (edge->action != EDGE_WAKEUP || triggers->running[edge->cpu] != edge->tid)
		duration_watch_begin(watch, edge->key, queued_edge_start(edge, name));
}

static void relate_clock(struct duration_triggers *triggers)
{
	if (setup_clock_id(triggers->setup) != CLOCK_BOOTTIME)
		triggers->to_boot_ns = setup_relate_clock(triggers->setup).to_boot_ns;
}

void duration_triggers_judge(struct duration_triggers *triggers, uint64_t complete_ns)
{
	if (!triggers)
		return;
	duration_queue_advance(&triggers->queue, complete_ns);
	duration_watch_check(&triggers->watch, complete_ns);
	if (complete_ns > triggers->related_ns + NS_PER_S) {
		triggers->related_ns = complete_ns;
		relate_clock(triggers);
	}
}

/* A pid filter also lets through the switches of other threads, but only some of them. */
static bool is_traced(const struct setup *setup, int32_t tid)
{
	AUTO_FREE char *list = NULL;

	for (size_t i = 0; i < setup->buffer_count && !list; i++)
		if (setup->buffers[i].has_live_events)
			tracefs_read(setup->buffers[i].instance.dir, "set_event_pid", &list);
	for (char *at = list; at && *at; at += *at != '\0')
		if (strtol(at, &at, 10) == tid)
			return true;
	return false;
}

static bool confirm(struct duration_watch *watch, const struct slow_subject *subject)
{
	const struct setup *setup = CONTAINER_OF(watch, struct duration_triggers, watch)->setup;
	bool is_filtered = setup->env->options->pid_count || setup->plan->tids.count;
	char status[256];

	if (subject->kind == DURATION_WAIT && is_filtered && !is_traced(setup, subject->tid))
		return false;
	if (subject->kind == DURATION_SLICE || !subject->is_unfinished ||
	    !pid_namespace_is_initial())
		return true;
	/* Its end may have gone unseen: a call such as exit has none. */
	if (file_read_into(AT_FDCWD, tracefs_path("/proc/%d/status", subject->tid).text, status,
			   sizeof(status)) < 0)
		return false;
	return subject->kind == DURATION_WAIT ? strstr(status, "\nState:\tR") != NULL
					      : !strstr(status, "\nState:\tZ");
}

static int add_event(struct duration_triggers *triggers, const char *path, enum watched_form form,
		     const char *probe, struct error *err)
{
	AUTO(format_clear) struct event_format format = { 0 };
	AUTO_FREE char *text = NULL;
	ssize_t size = tracefs_read(triggers->setup->top,
				    tracefs_path("events/%s/format", path).text, &text);
	bool is_switch = form == WATCHED_SWITCH;

	if (size < 0)
		return error_set(err, (int)-size, "read the format of %s", path);
	if (format_parse(&format, span_of(text, (size_t)size), &triggers->setup->walker.layout,
			 err) < 0)
		return error_wrap(err, "%s", path);

	struct duration_event event = {
		.id = format.id,
		.form = form,
		.probe = probe,
		.tid = step_reading(format_find(&format, "common_pid")),
		.text = step_reading(format_find(&format, "buf")),
		.number = step_reading(format_find(&format, is_switch		     ? "prev_state"
							    : form == WATCHED_WAKEUP ? "target_cpu"
										     : "id")),
		.comm = step_reading(format_find(&format, is_switch ? "prev_comm" : "comm")),
		.other_tid = step_reading(format_find(&format, is_switch ? "next_pid" : "pid")),
	};
	return ARRAY_PUSH(&triggers->events, event) ? 0 : error_no_memory(err);
}

static int add_events(struct duration_triggers *triggers, struct error *err)
{
	static const struct {
		const char *path;
		enum duration_kind kind;
		enum watched_form form;
	} fixed[] = {
		{ SWITCH_EVENT, DURATION_WAIT, WATCHED_SWITCH },
		{ WAKEUP_EVENT, DURATION_WAIT, WATCHED_WAKEUP },
		{ WAKEUP_NEW_EVENT, DURATION_WAIT, WATCHED_WAKEUP },
		{ ENTER_EVENT, DURATION_SYSCALL, WATCHED_ENTER },
		{ EXIT_EVENT, DURATION_SYSCALL, WATCHED_EXIT },
		{ MARKER_EVENT, DURATION_SLICE, WATCHED_MARKER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (duration_watch_has(&triggers->watch, fixed[i].kind) &&
		    add_event(triggers, fixed[i].path, fixed[i].form, NULL, err) < 0)
			return -err->code;
	MAP_FOR_EACH(struct planned_event, event, &triggers->setup->plan->events)
		if ((event->role == EVENT_KPROBE_BEGIN || event->role == EVENT_KPROBE_END) &&
		    duration_watch_rule(&triggers->watch, DURATION_SLICE,
					span_of_text(event->probe)) &&
		    add_event(triggers, plan_key(event),
			      event->role == EVENT_KPROBE_BEGIN ? WATCHED_PROBE_BEGIN
								: WATCHED_PROBE_END,
			      event->probe, err) < 0)
			return -err->code;
	return 0;
}

static void add_calls(struct duration_triggers *triggers, const struct duration_rule *rule)
{
	for (unsigned number = 0; number < MOST_SYSCALLS; number++) {
		struct watched_call *call = &triggers->calls[number];

		call->name = duration_syscall_name(number);
		if (duration_rule_matches_syscall(rule, call->name) &&
		    (!call->rule || rule->limit_ns < call->rule->limit_ns))
			call->rule = rule;
	}
}

struct duration_triggers *duration_triggers_new(struct setup *setup, struct error *err)
{
	struct duration_triggers *triggers = calloc(1, sizeof(*triggers));

	if (!triggers)
		return error_no_memory(err), NULL;
	triggers->setup = setup;
	if (duration_watch_init(&triggers->watch, setup->env, err) < 0 ||
	    add_events(triggers, err) < 0) {
		duration_triggers_free(triggers);
		return NULL;
	}
	triggers->queue.apply = apply;
	triggers->watch.confirm = confirm;
	for (size_t i = 0; i < triggers->watch.rules.count; i++)
		if (triggers->watch.rules.items[i].kind == DURATION_SYSCALL)
			add_calls(triggers, &triggers->watch.rules.items[i]);
	relate_clock(triggers);
	return triggers;
}

void duration_triggers_free(struct duration_triggers *triggers)
{
	if (!triggers)
		return;
	duration_watch_release(&triggers->watch);
	free(triggers->events.items);
	duration_queue_release(&triggers->queue);
	free(triggers);
}
