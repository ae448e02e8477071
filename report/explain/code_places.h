/* Where in its code a thread spent the time of each row, by the trace's samples. */
#pragma once

#include "report/explain/own_time.h"
#include "report/json_values.h"

/* For a step whose event is an EVENT_SAMPLE. */
void history_take_sample(struct trace_history *history, const struct step *step);
void history_clear_samples(struct trace_history *history);

/* Gives each of `rows`, which are those of `time`, the member "code": an object, or null. */
void code_places_add(json_t *rows, struct trace_history *history, struct thread_history *thread,
		     struct period period, const struct own_time *time);
