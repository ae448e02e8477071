#include "report/diff/measures.h"

#define KEY_BYTES (2 * LIMIT_NAME_LENGTH + 2)

/* The kind, the name, a NUL and the program. */
static size_t make_key(char *key, enum measure_kind kind, struct span name, struct span program)
{
	int size = snprintf(key, KEY_BYTES, "%c%.*s%c%.*s", 'a' + kind,
			    (int)MIN(name.size, LIMIT_NAME_LENGTH), name.data, '\0',
			    (int)MIN(program.size, LIMIT_NAME_LENGTH - 1), program.data);

	return (size_t)size;
}

static struct measure *put(struct measures *measures, enum measure_kind kind, struct span name,
			   struct span program)
{
	char key[KEY_BYTES];
	struct measure *measure =
		map_put(&measures->by_name, key, make_key(key, kind, name, program), NULL);

	measures->has_failed |= !measure;
	if (measure) {
		measure->kind = kind;
		measure->name = (const char *)map_key(measure).data + 1;
		measure->program = measure->name + strlen(measure->name) + 1;
	}
	return measure;
}

const struct measure *measures_find(const struct measures *measures, enum measure_kind kind,
				    const char *name)
{
	char key[KEY_BYTES];

	return map_find(&measures->by_name, key,
			make_key(key, kind, span_of_text(name), span_of_text("")));
}

static struct measured *add_in(struct measures *measures, enum run_side side,
			       enum measure_kind kind, struct span name, struct span program,
			       struct measured more)
{
	struct measure *measure = name.size ? put(measures, kind, name, program) : NULL;

	if (!measure)
		return NULL;
	measure->sides[side].ns += more.ns;
	measure->sides[side].count += more.count;
	measures->totals[kind][side].ns += more.ns;
	measures->totals[kind][side].count += more.count;
	return &measure->sides[side];
}

static struct measured *add(struct measures *measures, enum run_side side, enum measure_kind kind,
			    struct span name, struct measured more)
{
	return add_in(measures, side, kind, name, span_of_text(""), more);
}

static double member_real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void add_durations(struct measures *measures, enum run_side side, enum measure_kind kind,
			  struct summary *summary, const json_t *figures, bool of_kernel)
{
	const char *key = kind == MEASURE_SLICE ? "slices" : "syscalls";
	const json_t *rows = json_object_get(figures, key);

	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);

		if (json_is_true(json_object_get(row, "kernel")) != of_kernel)
			continue;

		struct durations *durations =
			summary_durations(summary, key, member_span(row, "name"));
		struct measured *measured = add(measures, side, kind, member_span(row, "name"),
						(struct measured){ member_real(row, "total_ns"),
								   member_real(row, "count") });

		if (!measured)
			continue;
		measured->p50_ns = member_real(row, "p50_ns");
		measured->max_ns = member_real(row, "max_ns");
		measured->p25_ns = durations ? (double)durations_percentile(durations, 25) : 0;
		measured->p75_ns =
			durations ? (double)durations_percentile(durations, 75) : measured->max_ns;
	}
}

/* The recorder's own work follows the others', and is no finding. */
static struct span compared_program(struct span name)
{
	struct span program = name_of_program(name);

	return span_starts_with(program, "tracetap") || span_is(program, "traced_probes")
		       ? span_of_text("")
		       : program;
}

static void add_programs(struct measures *measures, enum run_side side,
			 const struct compared_run *run)
{
	const json_t *processes = json_object_get(run->figures, "processes");

	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);

		add(measures, side, MEASURE_PROGRAM, compared_program(member_span(process, "name")),
		    (struct measured){ member_real(process, "cpu_ns") +
					       member_real(process, "unfinished_cpu_ns"),
				       1 });
	}
}

/* Running is in the programs' CPU time, and a wait for a child only repeats what slowed that. */
static void add_waits(struct measures *measures, enum run_side side, const struct compared_run *run)
{
	const char *name, *cause;
	json_t *causes, *ns;

	json_object_foreach(run->causes, name, causes) {
		struct span program = compared_program(span_of_text(name));

		json_object_foreach(causes, cause, ns)
			if (program.size && strcmp(cause, "running") != 0 &&
			    strcmp(cause, "child") != 0)
				add_in(measures, side, MEASURE_WAIT, span_of_text(cause), program,
				       (struct measured){ json_number_value(ns), 1 });
	}
}

static bool waits_for_child(const struct trace_stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (stack->functions[i]->is_kernel &&
		    span_is(name_span(stack->functions[i]->name), "do_wait"))
			return true;
	return false;
}

static void add_functions(struct measures *measures, enum run_side side,
			  const struct profiles *profiles)
{
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries) {
		enum profile_kind kind = entry->timebase->kind;
		struct span program = compared_program(name_span(process_of(entry->thread)->name));

		if (kind == PROFILE_EVENT || !entry->stack || !entry->stack->depth ||
		    !entry->thread->tid || !program.size ||
		    (kind == PROFILE_BLOCKED && waits_for_child(entry->stack)))
			continue;
		add_in(measures, side,
		       kind == PROFILE_CPU ? MEASURE_FUNCTION : MEASURE_BLOCKED_FUNCTION,
		       name_span(entry->stack->functions[trace_stack_place(entry->stack)]->name),
		       program, (struct measured){ (double)entry->ns, (double)entry->samples });
	}
}

static void add_files(struct measures *measures, enum run_side side, const struct compared_run *run)
{
	for (size_t i = 0; i < json_array_size(json_object_get(run->figures, "files")); i++) {
		json_t *file = summary_file_json(run->own ?: run->whole, i);
		const json_t *syncs = json_object_get(file, "sync");

		measures->has_failed |= !file;
		add(measures, side, MEASURE_FILE, member_span(file, "path"),
		    (struct measured){ 0, member_real(file, "events") });
		if (json_is_object(syncs))
			add(measures, side, MEASURE_SYNC, member_span(file, "path"),
			    (struct measured){ member_real(syncs, "total_ns"),
					       member_real(syncs, "count") });
		json_decref(file);
	}
}

static bool is_in_one_run(const struct measure *measure)
{
	return (measure->kind == MEASURE_FILE || measure->kind == MEASURE_SYNC) &&
	       (!measure->sides[GOOD].count || !measure->sides[BAD].count);
}

/* The folder and "*", with any part of the path that the other run lacks taken for a made-up name.
 */
static struct span pooled_name(const struct map *folders, const char *path, char *room)
{
	size_t size = strlen(path);

	for (const char *slash; (slash = memrchr(path, '/', size));) {
		size = (size_t)(slash - path);

		const unsigned *sides = map_find(folders, path, size);
		if (!size || (sides && *sides == (1U << SIDES) - 1))
			break;
	}
	return span_of(room,
		       (size_t)snprintf(room, LIMIT_NAME_LENGTH + 3, "%.*s/*", (int)size, path));
}

static void mark_folders(struct measures *measures, struct map *folders)
{
	MAP_FOR_EACH(struct measure, file, &measures->by_name) {
		for (const char *slash = file->name;
		     file->kind == MEASURE_FILE && (slash = strchr(slash + 1, '/'));) {
			unsigned *sides =
				map_put(folders, file->name, (size_t)(slash - file->name), NULL);

			measures->has_failed |= !sides;
			if (sides)
				*sides |= (file->sides[GOOD].count > 0) << GOOD |
					  (file->sides[BAD].count > 0) << BAD;
		}
	}
}

/* Temporary files have new names in each run, so where both runs have some, they count as one. */
static void pool_temporary_files(struct measures *measures)
{
	struct measures pools = { MAP_OF(struct measure) };
	struct map folders = MAP_OF(unsigned);
	char name[LIMIT_NAME_LENGTH + 3];

	mark_folders(measures, &folders);
	MAP_FOR_EACH(struct measure, file, &measures->by_name)
		for (enum run_side side = 0; side < SIDES && is_in_one_run(file); side++)
			add(&pools, side, file->kind, pooled_name(&folders, file->name, name),
			    file->sides[side]);
	MAP_FOR_EACH(struct measure, file, &measures->by_name) {
		const struct measure *pool =
			is_in_one_run(file) ? measures_find(&pools, file->kind,
							    (const char *)pooled_name(
								    &folders, file->name, name)
								    .data)
					    : NULL;

		if (pool && !is_in_one_run(pool))
			map_remove(&measures->by_name, file);
	}
	MAP_FOR_EACH(struct measure, pool, &pools.by_name) {
		struct measure *kept = is_in_one_run(pool)
					       ? NULL
					       : put(measures, pool->kind, span_of_text(pool->name),
						     span_of_text(""));

		if (kept)
			memcpy(kept->sides, pool->sides, sizeof(pool->sides));
	}
	measures->has_failed |= pools.has_failed;
	measures_clear(&pools);
	map_clear(&folders, NULL);
}

void measures_gather(struct measures *measures, struct compared_run runs[SIDES])
{
	*measures = (struct measures){ MAP_OF(struct measure) };
	for (enum run_side side = 0; side < SIDES; side++) {
		struct compared_run *run = &runs[side];
		struct summary *summary = run->own ?: run->whole;

		if (run->own)
			add(measures, side, MEASURE_COMMAND,
			    name_of_program(member_span(runs[BAD].command, "name")),
			    (struct measured){ run->length_ns, 1 });
		add_durations(measures, side, MEASURE_SLICE, run->whole, run->whole_figures, false);
		add_durations(measures, side, MEASURE_SLICE, summary, run->figures, true);
		add_durations(measures, side, MEASURE_SYSCALL, summary, run->figures, false);
		add_programs(measures, side, run);
		add_waits(measures, side, run);
		add_functions(measures, side, summary_profiles(summary));
		add_files(measures, side, run);
	}
	pool_temporary_files(measures);
}

void measures_clear(struct measures *measures)
{
	map_clear(&measures->by_name, NULL);
}
