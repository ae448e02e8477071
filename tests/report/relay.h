/* Threads on one CPU that each wake the next and go to sleep, written as simulation.h does. */
#pragma once

#include "tests/report/simulation.h"

/* With two threads it is a game of ping-pong, and with one for each waking a chain. */
static inline void sim_relay(struct simulation *sim)
{
	struct sim_cpu *cpu = sim->cpus = calloc(1, sizeof(*sim->cpus));

	if (!cpu)
		abort();
	sim->time = UINT64_C(86400000000000);
	sim_emit(sim, 0, (struct sim_event){ .to = 1 });
	for (cpu->running = 1; sim->events < sim->event_count;) {
		unsigned next = cpu->running % sim->thread_count + 1;

		sim_emit(sim, 0, (struct sim_event){ .to = next, .is_waking = true });
		sim_emit(sim, 0, (struct sim_event){ .to = next, .state = SIM_ASLEEP });
		cpu->running = next;
	}
	sim_write_bundle(sim, 0);
	free(cpu);
}
