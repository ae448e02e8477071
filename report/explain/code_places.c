#include "report/explain/code_places.h"

#include "base/cleanup.h"
#include "report/summary/functions.h"

struct timed_stack {
	int64_t start, end; /* equal for a sample on the CPU */
	const struct trace_stack *stack;
};

typedef ARRAY(struct timed_stack) timed_stack_list;

struct thread_samples {
	timed_stack_list running, blocked;
};

struct place_key {
	size_t row;
	const void *function, *caller, *stack; /* the later ones are NULL in sums over them */
};

struct place_gathering {
	struct piece_sink sink;
	struct trace_history *history;
	const struct thread_samples *samples;
	struct map rows;    /* of size_t, by struct time_part_key */
	struct map weights; /* of int64_t, by struct place_key */
	uint64_t period_ns; /* what a sample on the CPU weighs */
};

void history_take_sample(struct trace_history *history, const struct step *step)
{
	struct trace_sample sample = trace_sample_of(step->event);
	int64_t time = step->event->time;
	bool is_block = sample.timebase->kind == PROFILE_BLOCKED;

	if (!step->thread || !sample.stack || sample.timebase->kind == PROFILE_EVENT)
		return;
	history->samples.value_size = sizeof(struct thread_samples);

	struct thread_samples *samples =
		map_put(&history->samples, &step->thread, sizeof(void *), NULL);
	timed_stack_list *list = !samples ? NULL : is_block ? &samples->blocked : &samples->running;
	diagnostics_check_memory(
		history->diagnostics,
		list && ARRAY_PUSH(list, (struct timed_stack){ time - (int64_t)sample.blocked_ns,
							       time, sample.stack }));
}

static void release_samples(void *value)
{
	struct thread_samples *samples = value;

	free(samples->running.items);
	free(samples->blocked.items);
}

void history_clear_samples(struct trace_history *history)
{
	map_clear(&history->samples, release_samples);
}

/* In a stripped program, the library function that it called says more than its own offset. */
static struct place_key place_of(size_t row, const struct trace_stack *stack)
{
	const struct trace_function *const *functions = stack->functions;
	uint32_t depth = trace_stack_place(stack);

	if (!functions[depth]->is_named && depth + 1 < stack->depth &&
	    functions[depth + 1]->is_runtime && functions[depth + 1]->is_named)
		depth++;

	struct place_key key = { row, functions[depth], NULL, stack };
	while (!key.caller && depth-- > stack->is_cut)
		if (!functions[depth]->is_runtime && functions[depth] != key.function &&
		    !span_is(name_span(functions[depth]->name), "_start"))
			key.caller = functions[depth];
	return key;
}

static void add_weight(struct place_gathering *gathering, struct place_key key, int64_t weight)
{
	const struct place_key keys[] = { { key.row },
					  { key.row, key.function },
					  { key.row, key.function, key.caller ?: key.function },
					  { key.row, key.function, key.caller ?: key.function,
					    key.stack } };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		int64_t *sum = map_put(&gathering->weights, &keys[i], sizeof(key), NULL);

		if (sum)
			*sum += weight;
		else
			diagnostics_check_memory(gathering->history->diagnostics, false);
	}
}

static size_t first_ending_after(const timed_stack_list *list, int64_t time)
{
	return PARTITION_POINT(list->count, i, list->items[i].end <= time);
}

static void take_piece(struct piece_sink *sink, const struct time_piece *piece)
{
	struct place_gathering *gathering = CONTAINER_OF(sink, struct place_gathering, sink);
	struct time_part_key part = { piece->by, piece->via, piece->detail, piece->path,
				      piece->kind };
	const size_t *row = map_find(&gathering->rows, &part, sizeof(part));
	const timed_stack_list *lists[] = { &gathering->samples->blocked,
					    &gathering->samples->running };
	bool has_any = false;

	/* No sample is taken of a thread that waits for a CPU. */
	if (!row || piece->kind == CAUSE_CPU_WAIT || piece->kind == CAUSE_THROTTLED)
		return;
	for (size_t i = piece->kind == CAUSE_RUNNING; i < ARRAY_SIZE(lists) && !has_any; i++) {
		for (size_t at = first_ending_after(lists[i], piece->start);
		     at < lists[i]->count && lists[i]->items[at].start < piece->end; at++) {
			const struct timed_stack *sample = &lists[i]->items[at];

			has_any = true;
			add_weight(gathering, place_of(*row, sample->stack),
				   sample->start == sample->end
					   ? (int64_t)gathering->period_ns
					   : MIN(sample->end, piece->end) -
						     MAX(sample->start, piece->start));
		}
	}
}

/* For each row, the heaviest function; then its heaviest caller; then their heaviest stack. */
struct chosen_place {
	struct place_key key;
	int64_t weights[4];
};

static size_t level_of(const struct place_key *key)
{
	return !!key->function + !!key->caller + !!key->stack;
}

static void choose_places(const struct map *weights, struct chosen_place *places)
{
	for (size_t level = 0; level < ARRAY_SIZE(places->weights); level++) {
		MAP_FOR_EACH(int64_t, weight, weights) {
			struct place_key key;

			memcpy(&key, map_key(weight).data, sizeof(key));

			struct chosen_place *place = &places[key.row];
			if (level_of(&key) != level || *weight <= place->weights[level] ||
			    (level > 1 && key.function != place->key.function) ||
			    (level > 2 && key.caller != place->key.caller))
				continue;
			place->key = key;
			place->weights[level] = *weight;
		}
	}
}

static json_t *place_json(const struct chosen_place *place, const struct time_row *row)
{
	const struct trace_function *function = place->key.function;
	const struct trace_function *caller = place->key.caller;

	/* The two sources date a block's ends microseconds apart, so neighbours overlap a little.
	 */
	if (!place->key.stack || (row->kind != CAUSE_RUNNING && place->weights[0] < row->ns / 4))
		return json_null();
	return json_pack("{so so so sf so}", "function", json_of_name(function->name), "file",
			 json_of_name(function->file), "caller",
			 json_of_name(caller == function ? NULL : caller->name), "share",
			 (double)place->weights[1] / (double)place->weights[0], "stack",
			 trace_stack_json(place->key.stack));
}

static void gather(struct place_gathering *gathering, struct thread_history *thread,
		   struct period period, const struct own_time *time)
{
	for (size_t i = 0; i < time->rows.count; i++) {
		for (size_t j = 0; j < time->rows.items[i].part_count; j++) {
			const struct time_part_key *key = &time->rows.items[i].parts[j].key;
			size_t *row = map_put(&gathering->rows, key, sizeof(*key), NULL);

			if (!diagnostics_check_memory(gathering->history->diagnostics, row))
				return;
			*row = i;
		}
	}
	for (int64_t end = period.last; end > period.first;) {
		struct stretch stretch =
			stretch_before(gathering->history, thread, period.first, end);

		/* A sample is taken in an interrupt, and yet tells of the code that it interrupted.
		 */
		if (stretch.state == STRETCH_RUNNING)
			take_piece(
				&gathering->sink,
				&(struct time_piece){ stretch.start, stretch.end, CAUSE_RUNNING });
		else if (stretch.state != STRETCH_RUNNABLE)
			stretch_divide(gathering->history, &stretch, &gathering->sink);
		end = stretch.start;
	}
}

void code_places_add(json_t *rows, struct trace_history *history, struct thread_history *thread,
		     struct period period, const struct own_time *time)
{
	const struct trace_timebase *clock = profiles_find_timebase(history->replay->reader, "cpu");
	struct place_gathering gathering = {
		{ take_piece },
		history,
		map_find(&history->samples, &thread->thread, sizeof(void *)),
		MAP_OF(size_t),
		MAP_OF(int64_t),
		clock ? clock->period_ns : 1
	};
	AUTO_FREE struct chosen_place *places = calloc(time->rows.count + 1, sizeof(*places));

	if (!diagnostics_check_memory(history->diagnostics, places))
		return;
	if (gathering.samples)
		gather(&gathering, thread, period, time);
	choose_places(&gathering.weights, places);
	for (size_t i = 0; i < MIN(time->rows.count, json_array_size(rows)); i++)
		diagnostics_check_memory(
			history->diagnostics,
			json_object_set_new(json_array_get(rows, i), "code",
					    place_json(&places[i], &time->rows.items[i])) == 0);
	map_clear(&gathering.rows, NULL);
	map_clear(&gathering.weights, NULL);
}
