/* tracing_cpumask: the CPUs on which a buffer records. */
#pragma once

#include "kernel/tracefs/instance.h"

/* `words` has CPU 0 in the lowest bit of the first. */
int cpumask_set(struct held_instance *instance, const uint32_t *words, size_t count,
		struct error *err);
int cpumask_set_all(struct held_instance *instance, struct error *err);
/* True too if the mask cannot be read. */
bool cpumask_has_all(struct tracefs_instance *dir);
