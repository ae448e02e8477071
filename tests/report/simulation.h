/* A scheduler that makes random choices, writes them as a trace, and knows the right answers. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/macros.h"
#include "protos/wire.h"

#define SIM_FIRST_TID 1000
#define SIM_THREADS_PER_PROCESS 4
#define SIM_MOST_BUNDLED 400
#define SIM_COMMS 16

enum sim_state {
	SIM_RUNNABLE = 0,
	SIM_ASLEEP = 1,
	SIM_IN_D = 2,
	SIM_WOKEN,
	SIM_RUNNING
};

struct sim_thread {
	enum sim_state state;
	uint64_t since, cpu, wait, uninterruptible;
};

struct sim_event {
	uint64_t time;
	unsigned from, to; /* threads, counted from 1; 0 is idle */
	enum sim_state state;
	bool is_waking;
};

struct sim_cpu {
	unsigned running;
	size_t count;
	struct sim_event events[SIM_MOST_BUNDLED];
};

struct simulation {
	FILE *out;
	uint64_t seed, event_count;
	unsigned cpu_count, thread_count;
	size_t bundled; /* events in a bundle */
	bool is_compact;
	uint64_t *latencies; /* may be NULL; else has room for event_count */

	uint64_t time, events, wakeups;
	struct sim_thread *threads; /* the caller frees it */
	struct sim_cpu *cpus;
	unsigned *queue, queue_head, queue_size;
	unsigned *sleepers, sleeper_count;
};

static inline uint32_t sim_random(struct simulation *sim, uint32_t limit)
{
	sim->seed = sim->seed * UINT64_C(6364136223846793005) + 1;
	return (uint32_t)((sim->seed >> 32) * limit >> 32);
}

static inline uint64_t sim_tid(unsigned thread)
{
	return thread ? SIM_FIRST_TID + thread - 1 : 0;
}

static inline uint8_t *sim_put_comm(uint8_t *out, uint32_t number, unsigned thread)
{
	char comm[] = "worker-a";

	comm[sizeof(comm) - 2] = (char)('a' + thread % SIM_COMMS);
	return wire_put_bytes(out, number, comm, strlen(comm));
}

static inline uint8_t *sim_put_verbose(uint8_t *out, const struct sim_event *event)
{
	uint8_t *outer = wire_begin(out, FIELD_FtraceEventBundle_event, 1);

	out = wire_put_number(outer, FIELD_FtraceEvent_timestamp, event->time);
	out = wire_put_number(out, FIELD_FtraceEvent_pid, sim_tid(event->from));

	uint8_t *inner = wire_begin(out,
				    event->is_waking ? FIELD_FtraceEvent_sched_waking
						     : FIELD_FtraceEvent_sched_switch,
				    1);
	if (event->is_waking) {
		out = sim_put_comm(inner, FIELD_SchedWakingFtraceEvent_comm, event->to);
		out = wire_put_number(out, FIELD_SchedWakingFtraceEvent_pid, sim_tid(event->to));
	} else {
		out = sim_put_comm(inner, FIELD_SchedSwitchFtraceEvent_prev_comm, event->from);
		out = wire_put_number(out, FIELD_SchedSwitchFtraceEvent_prev_pid,
				      sim_tid(event->from));
		out = wire_put_number(out, FIELD_SchedSwitchFtraceEvent_prev_state, event->state);
		out = sim_put_comm(out, FIELD_SchedSwitchFtraceEvent_next_comm, event->to);
		out = wire_put_number(out, FIELD_SchedSwitchFtraceEvent_next_pid,
				      sim_tid(event->to));
	}
	wire_end(inner, out, 1);
	wire_end(outer, out, 1);
	return out;
}

static inline uint8_t *sim_put_columns(uint8_t *out, const struct sim_cpu *cpu, bool of_wakings)
{
#define COLUMN(name) FIELD_FtraceEventBundle_CompactSched_##name
	static const uint32_t numbers[2][5] = {
		{ COLUMN(switch_timestamp), COLUMN(switch_next_pid), COLUMN(switch_next_prio),
		  COLUMN(switch_prev_state), COLUMN(switch_next_comm_index) },
		{ COLUMN(waking_timestamp), COLUMN(waking_pid), COLUMN(waking_prio),
		  COLUMN(waking_target_cpu), COLUMN(waking_comm_index) },
	};
#undef COLUMN

	for (size_t column = 0; column < ARRAY_SIZE(numbers[0]); column++) {
		uint8_t *body = out = wire_begin(out, numbers[of_wakings][column], 3);
		uint64_t last = 0;

		for (const struct sim_event *at = cpu->events; at < cpu->events + cpu->count;
		     at++) {
			const uint64_t values[] = { at->time - last, sim_tid(at->to), 120,
						    at->state, at->to % SIM_COMMS };

			if (at->is_waking != of_wakings)
				continue;
			out = wire_put_varint(out, values[column]);
			last = at->time;
		}
		wire_end(body, out, 3);
	}
	return out;
}

static inline void sim_write_packet(struct simulation *sim, uint32_t number, struct span payload)
{
	uint8_t head[32];
	uint8_t *packet = wire_begin(head, FIELD_Trace_packet, 4);
	uint8_t *end = wire_put_number(packet, FIELD_TracePacket_trusted_packet_sequence_id, 2);

	end = wire_put_varint(wire_put_tag(end, number, WIRE_BYTES), payload.size);
	wire_put_padded(packet - 4, (size_t)(end - packet) + payload.size, 4);
	fwrite(head, 1, (size_t)(end - head), sim->out);
	fwrite(payload.data, 1, payload.size, sim->out);
}

static inline void sim_write_bundle(struct simulation *sim, unsigned number)
{
	static uint8_t bundle[SIM_MOST_BUNDLED * 128];
	struct sim_cpu *cpu = &sim->cpus[number];
	uint8_t *out = wire_put_number(bundle, FIELD_FtraceEventBundle_cpu, number);

	if (sim->is_compact) {
		uint8_t *body = out = wire_begin(out, FIELD_FtraceEventBundle_compact_sched, 3);

		for (unsigned i = 0; i < SIM_COMMS; i++)
			out = sim_put_comm(out, FIELD_FtraceEventBundle_CompactSched_intern_table,
					   i);
		out = sim_put_columns(sim_put_columns(out, cpu, false), cpu, true);
		wire_end(body, out, 3);
	}
	for (size_t i = 0; !sim->is_compact && i < cpu->count; i++)
		out = sim_put_verbose(out, &cpu->events[i]);
	sim_write_packet(sim, FIELD_TracePacket_ftrace_events,
			 span_of(bundle, (size_t)(out - bundle)));
	cpu->count = 0;
}

static inline void sim_emit(struct simulation *sim, unsigned number, struct sim_event event)
{
	struct sim_cpu *cpu = &sim->cpus[number];

	event.time = sim->time;
	event.from = cpu->running;
	cpu->events[cpu->count++] = event;
	if (cpu->count == sim->bundled)
		sim_write_bundle(sim, number);
	sim->events++;
	sim->time += 1 + sim_random(sim, 1U << (4 + sim_random(sim, 12)));
}

static inline void sim_change(struct simulation *sim, unsigned number, enum sim_state state)
{
	struct sim_thread *thread = &sim->threads[number];
	uint64_t ns = sim->time - thread->since;

	thread->cpu += thread->state == SIM_RUNNING ? ns : 0;
	thread->wait += thread->state == SIM_RUNNABLE || thread->state == SIM_WOKEN ? ns : 0;
	thread->uninterruptible += thread->state == SIM_IN_D ? ns : 0;
	if (thread->state == SIM_WOKEN && sim->latencies)
		sim->latencies[sim->wakeups] = ns;
	sim->wakeups += thread->state == SIM_WOKEN;
	thread->state = state;
	thread->since = sim->time;
	if (state == SIM_RUNNABLE || state == SIM_WOKEN)
		sim->queue[(sim->queue_head + sim->queue_size++) % (sim->thread_count + 1)] =
			number;
	else if (state != SIM_RUNNING)
		sim->sleepers[sim->sleeper_count++] = number;
}

static inline void sim_wake(struct simulation *sim, unsigned cpu)
{
	unsigned *slot = &sim->sleepers[sim_random(sim, sim->sleeper_count)];
	unsigned thread = *slot;

	*slot = sim->sleepers[--sim->sleeper_count];
	sim_change(sim, thread, SIM_WOKEN);
	sim_emit(sim, cpu, (struct sim_event){ .to = thread, .is_waking = true });
}

static inline void sim_switch(struct simulation *sim, unsigned cpu)
{
	unsigned old = sim->cpus[cpu].running;
	unsigned next = sim->queue_size ? sim->queue[sim->queue_head] : 0;
	enum sim_state state = old ? sim_random(sim, SIM_IN_D + 1) : SIM_RUNNABLE;

	if (next) {
		sim->queue_head = (sim->queue_head + 1) % (sim->thread_count + 1);
		sim->queue_size--;
		sim_change(sim, next, SIM_RUNNING);
	}
	if (old)
		sim_change(sim, old, state);
	sim_emit(sim, cpu, (struct sim_event){ .to = next, .state = state });
	sim->cpus[cpu].running = next;
}

/* Last in the file, as tracetap writes them. */
static inline void sim_write_names(struct simulation *sim)
{
	for (unsigned thread = 1; thread <= sim->thread_count; thread++) {
		uint64_t tid = sim_tid(thread);
		uint64_t pid = tid - (thread - 1) % SIM_THREADS_PER_PROCESS;
		uint8_t tree[64];
		uint8_t *body = wire_begin(
			tree, tid == pid ? FIELD_ProcessTree_processes : FIELD_ProcessTree_threads,
			1);
		uint8_t *out = wire_put_number(body, FIELD_ProcessTree_Thread_tid, tid);

		out = tid == pid ? sim_put_comm(out, FIELD_ProcessTree_Process_cmdline, thread)
				 : wire_put_number(out, FIELD_ProcessTree_Thread_tgid, pid);
		wire_end(body, out, 1);
		sim_write_packet(sim, FIELD_TracePacket_process_tree,
				 span_of(tree, (size_t)(out - tree)));
	}
}

static inline void sim_run(struct simulation *sim)
{
	sim->threads = calloc(sim->thread_count + 1, sizeof(*sim->threads));
	sim->cpus = calloc(sim->cpu_count, sizeof(*sim->cpus));
	sim->queue = calloc(sim->thread_count + 1, sizeof(unsigned));
	sim->sleepers = calloc(sim->thread_count, sizeof(unsigned));
	if (!sim->threads || !sim->cpus || !sim->queue || !sim->sleepers)
		abort();
	sim->time = UINT64_C(86400000000000);
	for (unsigned cpu = 0; cpu < sim->cpu_count; cpu++)
		sim_switch(sim, cpu);
	for (unsigned thread = 1; thread <= sim->thread_count; thread++) {
		sim->threads[thread].state = SIM_ASLEEP;
		sim->sleepers[sim->sleeper_count++] = thread;
	}
	while (sim->events < sim->event_count) {
		unsigned cpu = sim_random(sim, sim->cpu_count);

		if (sim->sleeper_count && sim_random(sim, 3 + sim->queue_size) < 2)
			sim_wake(sim, cpu);
		else if (sim->queue_size || sim->cpus[cpu].running)
			sim_switch(sim, cpu);
	}
	for (unsigned cpu = 0; cpu < sim->cpu_count; cpu++)
		sim_write_bundle(sim, cpu);
	sim_write_names(sim);
	free(sim->cpus);
	free(sim->queue);
	free(sim->sleepers);
}
