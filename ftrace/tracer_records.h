/* The records of the ftrace group have no `enable` file. Each comes by some other means. */
#pragma once

#include "ftrace/event_name.h"
#include "ftrace/selection.h"

bool tracer_record_exists(struct tracefs_instance *top, const struct event_name *event);
/* Adds it to the plan's records, and plans what makes the kernel write it. */
int tracer_record_select(struct selection *selection, const FtraceConfig *config, const char *name,
			 const char *instance);
