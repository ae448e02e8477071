/* Writes the scheduler's events into a history, and marks the places where some are missing. */
#pragma once

#include "report/explain/history.h"

/* For a step with the role that each is named for. */
void schedule_switch(struct trace_history *history, struct cpu_history *cpu,
		     const struct step *step);
void schedule_waking(struct trace_history *history, struct cpu_history *cpu,
		     const struct step *step);
void schedule_new_task(struct trace_history *history, struct cpu_history *cpu,
		       const struct step *step);
void schedule_enqueue(struct trace_history *history, struct cpu_history *cpu,
		      const struct step *step);

void schedule_loss(struct trace_history *history, struct cpu_history *cpu, int64_t time);
/* An event shows that this thread is the one on the CPU. Returns its history. */
struct thread_history *schedule_confirm(struct trace_history *history, struct cpu_history *cpu,
					const struct step *step);
/* After a change of the CPU's interrupts, and of a thread's reclaim_depth. */
void schedule_update_cpu(struct trace_history *history, struct cpu_history *cpu, int64_t time);
void schedule_update_running(struct trace_history *history, struct thread_history *thread,
			     int64_t time);
/* What the stack of the CPU's last waking says. `thread` is the one that it was taken in. */
void schedule_waking_stack(struct trace_history *history, struct cpu_history *cpu,
			   struct thread_history *thread, struct waking_stack stack);
void schedule_finish(struct trace_history *history);
