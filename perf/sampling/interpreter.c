#include "perf/sampling/interpreter.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "perf/sampling/record_clock.h"
#include "perf/sampling/sleeping_stack.h"

struct record_identity {
	int32_t pid, tid;
	uint64_t time_ns;
};

struct task_record {
	struct perf_event_header header;
	int32_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
	struct perf_event_header header;
	int32_t pid, tid;
	char comm[];
};

struct mmap_record {
	struct perf_event_header header;
	int32_t pid, tid;
	uint64_t start, size, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

bool record_interpreter_init(struct record_interpreter *self, const struct perf_settings *settings)
{
	*self = (struct record_interpreter){
		.settings = settings,
		.own_pid = getpid(),
		.spaces = ADDRESS_SPACES_INIT,
		.sleepers = sleepers_make(&self->batch, settings->blocked_sampler,
					  &self->boot_offset_ns),
	};
	for (size_t i = 0; i < settings->samplers.count; i++)
		self->scopes[i] = (struct process_scope){ &settings->samplers.items[i].scope,
							  settings->samplers.items[i].chosen_shard,
							  MAP_OF(char) };
	for (size_t i = 0; i < settings->pids.count; i++) {
		struct address_space *space =
			address_spaces_get(&self->spaces, settings->pids.items[i]);

		if (!space)
			return false;
		space->is_followed = true;
	}
	return stack_walker_init(&self->walker, unwind_native, &self->spaces, &self->batch);
}

void record_interpreter_release(struct record_interpreter *self)
{
	sleepers_clear(&self->sleepers);
	sample_batch_clear(&self->batch);
	stack_walker_release(&self->walker);
	address_spaces_clear(&self->spaces);
	for (size_t i = 0; i < ARRAY_SIZE(self->scopes); i++)
		map_clear(&self->scopes[i].additional, NULL);
}

static struct record_identity identity_of(const struct perf_event_header *record)
{
	struct record_identity identity;

	memcpy(&identity, (const char *)record + record->size - sizeof(identity), sizeof(identity));
	return identity;
}

static struct span text_in(const struct perf_event_header *record, const char *text)
{
	return span_of(text, strnlen(text, (const char *)record + record->size - text));
}

/* NULL: the command line leaves it out, or it is the idle task or outside our pid namespace. */
static struct address_space *followed_space(struct record_interpreter *self, int32_t pid)
{
	if (pid <= 0)
		return NULL;
	if (!self->settings->pids.count)
		return address_spaces_get(&self->spaces, pid);

	struct address_space *space = address_spaces_find(&self->spaces, pid);
	return space && space->is_followed ? space : NULL;
}

static bool is_in_scope(struct record_interpreter *self, size_t sampler,
			struct address_space *space, bool has_settled)
{
	struct process_scope *scope = &self->scopes[sampler];

	return process_scope_admits(scope, space->pid,
				    process_scope_needs_program(scope)
					    ? address_space_program(space, has_settled)
					    : "");
}

static void take_mapping(struct record_interpreter *self, const struct mmap_record *record)
{
	struct address_space *space = followed_space(self, record->pid);
	struct mapping_report report = {
		record->start,	    record->start + record->size,
		record->offset,	    record->major,
		record->minor,	    record->inode,
		record->generation, text_in(&record->header, record->path),
	};
	bool is_wanted = false;

	if (!space)
		return;
	/* Only a process that is sampled may use up additional_cmdline_count. */
	for (size_t i = 0; i < self->settings->samplers.count; i++)
		is_wanted |= self->settings->samplers.items[i].has_user_frames &&
			     (self->scopes[i].config->additional_cmdline_count ||
			      is_in_scope(self, i, space, false));
	address_spaces_map(&self->spaces, space, record->tid, &report, is_wanted);
}

static void report_change(struct record_interpreter *self, const struct perf_event_header *record,
			  struct task_change change, struct span comm)
{
	if (!self->settings->reports_task_changes)
		return;
	change.time_ns = identity_of(record).time_ns + self->boot_offset_ns;
	memcpy(change.comm, comm.data, MIN(comm.size, sizeof(change.comm) - 1));
	self->batch.losses.mapping_records += !ARRAY_PUSH(&self->batch.changes, change);
}

static void take_comm(struct record_interpreter *self, const struct comm_record *record)
{
	struct address_space *space = followed_space(self, record->pid);
	struct span comm = text_in(&record->header, record->comm);
	struct task_change change = { .kind = TASK_RENAMED, .tid = record->tid };

	if (!space)
		return;
	report_change(self, &record->header, change, comm);
	if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		change.kind = TASK_EXECUTED;
		change.actor = record->tid;
		report_change(self, &record->header, change, comm);
		address_space_exec(space, comm);
		/* Another thread that calls exec takes the first one's number, after its exit. */
		sleepers_note_birth(&self->sleepers, record->tid);
	} else if (record->pid == record->tid) {
		/* Programs that rename themselves tend to rewrite their arguments too. */
		space->is_program_sure = false;
	}
}

static void take_fork(struct record_interpreter *self, const struct task_record *record)
{
	bool is_thread = record->pid == record->parent_pid;
	bool is_followed = followed_space(self, record->parent_pid);
	struct task_change change = { .kind = is_thread ? TASK_NEW_THREAD : TASK_NEW_PROCESS,
				      .tid = record->tid,
				      .actor = record->parent_tid };

	sleepers_note_birth(&self->sleepers, record->tid);
	if (is_followed)
		report_change(self, &record->header, change, span_of_text(""));
	if (is_thread)
		return;
	if (is_followed)
		address_spaces_fork(&self->spaces, record->parent_pid, record->parent_tid,
				    record->pid);
	else
		address_spaces_forget(&self->spaces, record->pid);
}

static void take_exit(struct record_interpreter *self, const struct task_record *record)
{
	struct address_space *space = followed_space(self, record->pid);
	uint64_t time_ns = identity_of(&record->header).time_ns;

	if (space)
		report_change(self, &record->header,
			      (struct task_change){ .kind = TASK_FREED, .tid = record->tid },
			      span_of_text(""));
	if (space && record->pid == record->tid)
		space->exited_ns = time_ns;
	if (space && self->settings->blocked_sampler >= 0)
		sleepers_note_exit(&self->sleepers, record->tid, time_ns);
}

static void take_switch(struct record_interpreter *self, const struct perf_event_header *record)
{
	struct record_identity thread = identity_of(record);

	if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		sleepers_wake(&self->sleepers, thread.tid, thread.time_ns);
	else if (record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
		sleepers_cancel(&self->sleepers, thread.tid);
}

static void take_waking(struct record_interpreter *self, const struct sample_record *sample)
{
	uint32_t offset = self->settings->waking_tid_offset;

	if (sample->raw.size >= offset + sizeof(int32_t))
		sleepers_wake(&self->sleepers, (int32_t)load32(sample->raw.data + offset),
			      sample->time_ns);
}

static bool has_room(struct record_interpreter *self)
{
	bool has = self->batch.samples.count < self->room;

	self->batch.losses.in_queue += !has;
	return has;
}

static void take_block(struct record_interpreter *self, struct perf_ring *ring,
		       const struct sample_record *sample)
{
	/* The record of the same switch comes next, and can spare a preemption's unwinding. */
	struct perf_event_header next = perf_ring_peek(ring->switches);
	struct unwind_cursor cursor;

	if ((next.type == PERF_RECORD_SWITCH || next.type == PERF_RECORD_SWITCH_CPU_WIDE) &&
	    (next.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
		return;
	if (sample->pid == self->own_pid || sample->tid <= 0 ||
	    !sleepers_expect_return(&self->sleepers, sample->tid, sample->time_ns))
		return;

	struct address_space *space = followed_space(self, sample->pid);
	if (space && is_in_scope(self, ring->sampler, space, true) && has_room(self))
		sleepers_add(&self->sleepers, sample,
			     stack_walker_walk(
				     &self->walker, sample,
				     self->settings->samplers.items[ring->sampler].ignores_rules,
				     &cursor),
			     &cursor);
}

static void add_sample(struct record_interpreter *self, struct profile_sample sample,
		       const uint64_t *counts, size_t count)
{
	struct sample_batch *batch = &self->batch;

	sample.time_ns += self->boot_offset_ns;
	sample.first_count = batch->counts.count;
	if (!ARRAY_RESERVE(&batch->counts, count) || !ARRAY_PUSH(&batch->samples, sample)) {
		call_stack_release(sample.stack);
		batch->losses.in_queue++;
		return;
	}
	for (size_t i = 0; i < count; i++)
		batch->counts.items[batch->counts.count++] = counts[i];
}

static void take_sample(struct record_interpreter *self, const struct perf_ring *ring,
			const struct sample_record *record, uint16_t misc)
{
	const struct sampler_settings *sampler = &self->settings->samplers.items[ring->sampler];
	struct profile_sample sample = {
		.time_ns = record->time_ns,
		.pid = MAX(record->pid, 0),
		.tid = MAX(record->tid, 0),
		.cpu = ring->cpu,
		.sampler = ring->sampler,
		.cpu_mode = misc & PERF_RECORD_MISC_CPUMODE_MASK,
	};
	struct unwind_cursor cursor;

	if (sampler_has_stacks(sampler)) {
		struct address_space *space = followed_space(self, record->pid);

		sample.is_out_of_scope = !space || !is_in_scope(self, ring->sampler, space, true);
	}
	/* Followers count on, and the next sample would be blamed for what they counted here. */
	if ((sample.is_out_of_scope && !sampler->follower_count) ||
	    record->count_count != 1 + sampler->follower_count || !has_room(self))
		return;
	if (sampler_has_stacks(sampler) && !sample.is_out_of_scope) {
		sample.stack =
			stack_walker_walk(&self->walker, record, sampler->ignores_rules, &cursor);
		self->batch.losses.in_queue += !sample.stack;
	}
	add_sample(self, sample, record->counts, record->count_count);
}

static void take_loss(struct record_interpreter *self, const struct perf_ring *ring,
		      const struct lost_record *record)
{
	struct profile_sample gap = { .time_ns = identity_of(&record->header).time_ns,
				      .records_lost = record->count,
				      .cpu = ring->cpu,
				      .sampler = ring->sampler };

	if (ring->role == RING_OF_TASKS) {
		self->batch.losses.mapping_records += record->count;
		address_spaces_distrust(&self->spaces, gap.time_ns);
	} else if (ring->role == RING_OF_SWITCHES) {
		sleepers_abandon(&self->sleepers);
	} else if (record->count) {
		self->batch.losses.in_kernel += record->count;
		add_sample(self, gap, NULL, 0);
	}
}

void record_interpreter_take(void *interpreter, struct perf_ring *ring,
			     const struct perf_event_header *record)
{
	struct record_interpreter *self = interpreter;
	struct sample_record sample;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		if (!sample_record_parse(record, ring->attributes, &sample))
			self->batch.losses.in_kernel++;
		else if (ring->role == RING_OF_SWITCHES)
			take_waking(self, &sample);
		else if (ring->switches)
			take_block(self, ring, &sample);
		else
			take_sample(self, ring, &sample, record->misc);
		break;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		take_switch(self, record);
		break;
	case PERF_RECORD_MMAP2:
		take_mapping(self, (const void *)record);
		break;
	case PERF_RECORD_COMM:
		take_comm(self, (const void *)record);
		break;
	case PERF_RECORD_FORK:
		take_fork(self, (const void *)record);
		break;
	case PERF_RECORD_EXIT:
		take_exit(self, (const void *)record);
		break;
	case PERF_RECORD_LOST:
		take_loss(self, ring, (const void *)record);
		break;
	case PERF_RECORD_THROTTLE:
		self->batch.losses.throttles++;
		break;
	default:
		break;
	}
}

void record_interpreter_poll(struct record_interpreter *self, uint8_t sampler, int cpu, int fd)
{
	uint64_t reading[2 + MOST_FOLLOWERS]; /* how many there are, and each */
	size_t count = 1 + self->settings->samplers.items[sampler].follower_count;

	if (read(fd, reading, sizeof(reading)) == (ssize_t)((1 + count) * sizeof(uint64_t)) &&
	    has_room(self))
		add_sample(self,
			   (struct profile_sample){
				   .time_ns = record_clock_ns(), .cpu = cpu, .sampler = sampler },
			   reading + 1, count);
}

void record_interpreter_visit_sleeper(struct record_interpreter *self, int32_t pid, int32_t tid,
				      uint64_t since_ns)
{
	size_t index = self->settings->blocked_sampler;
	const struct sampler_settings *sampler = &self->settings->samplers.items[index];
	struct address_space *space = followed_space(self, pid);
	struct sample_record thread = { pid, tid, since_ns };
	struct call_stack *stack =
		space && is_in_scope(self, index, space, true)
			? sleeping_stack_read(&self->walker, &thread, sampler->has_kernel_frames,
					      sampler->has_user_frames)
			: NULL;

	if (stack)
		sleepers_add_found(&self->sleepers, &thread, stack, record_clock_ns());
}
