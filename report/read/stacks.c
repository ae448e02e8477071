#include "report/read/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "protos/perf.pb-c.h"

#define INTERNED(field) FIELD_InternedData_##field
#define CUT_NAME "[truncated]"
#define MOST_FOLLOWERS 32
#define MOST_PATH_PARTS 64

/* What an iid stands for: a name, a function with an offset, or a stack with its offsets. */
struct stack_part {
	const void *thing;
	union {
		uint64_t offset;
		const uint64_t *offsets;
	};
};

void stack_table_init(struct stack_table *table, struct batches *batches, struct name_pool *names)
{
	*table = (struct stack_table){
		.batches = batches,
		.names = names,
		.group = name_format(names, "perf"),
		.sample = name_format(names, "sample"),
		.blocked = name_format(names, "blocked"),
		.functions = MAP_OF(struct trace_function),
		.stacks = MAP_OF(struct trace_stack),
		.offset_lists = MAP_OF(uint64_t),
		.timebases = MAP_OF(struct trace_timebase),
	};
}

void stack_table_clear(struct stack_table *table)
{
	map_clear(&table->functions, NULL);
	map_clear(&table->stacks, NULL);
	map_clear(&table->offset_lists, NULL);
	map_clear(&table->timebases, NULL);
}

static struct stack_part find_part(const struct sequence_state *sequence, uint32_t kind,
				   uint64_t id)
{
	uint64_t key[] = { kind, id };
	const struct stack_part *part = map_find(&sequence->stack_parts, key, sizeof(key));

	return part ? *part : (struct stack_part){ 0 };
}

static struct stack_part read_text(struct stack_table *table, const struct sequence_state *sequence,
				   struct span entry)
{
	(void)sequence;
	return (struct stack_part){ name_of(table->names,
					    wire_find(entry, FIELD_InternedString_str).bytes) };
}

static struct stack_part read_mapping(struct stack_table *table,
				      const struct sequence_state *sequence, struct span entry)
{
	uint64_t ids[MOST_PATH_PARTS];
	size_t count = repeated_numbers(entry, FIELD_Mapping_path_string_ids, WIRE_VARINT, ids,
					ARRAY_SIZE(ids));
	char path[LIMIT_NAME_LENGTH] = "";
	size_t size = 0;

	for (size_t i = 0; i < count && size < sizeof(path); i++) {
		const char *part =
			name_text(find_part(sequence, INTERNED(mapping_paths), ids[i]).thing);
		bool is_no_file = count == 1 && (*part == '[' || strcmp(part, "kernel") == 0);

		size += snprintf(path + size, sizeof(path) - size, "%s%s",
				 is_no_file || *part == '/' ? "" : "/", part);
	}
	return (struct stack_part){ name_of(table->names, span_of_text(path)) };
}

static bool is_runtime(struct span file)
{
	static const char *const starts[] = { "libc.so",     "libc-2.",	   "libpthread", "ld-linux",
					      "ld-musl",     "libstdc++",  "libc++",	 "librt",
					      "libgcc_s.so", "libasan.so", "[vdso]" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (span_starts_with(file, starts[i]))
			return true;
	return false;
}

static struct stack_part read_frame(struct stack_table *table,
				    const struct sequence_state *sequence, struct span entry)
{
	struct message frame;

	message_read(&frame, entry);

	uint64_t offset = message_number(&frame, FIELD_Frame_rel_pc);
	const struct name *key[] = {
		find_part(sequence, INTERNED(function_names),
			  message_number(&frame, FIELD_Frame_function_name_id))
			.thing,
		find_part(sequence, INTERNED(mappings),
			  message_number(&frame, FIELD_Frame_mapping_id))
			.thing,
	};
	struct span file = name_without_folder(name_span(key[1]));

	if (!key[0])
		key[0] = name_format(table->names, "%.*s+0x%" PRIx64, (int)file.size, file.data,
				     offset);

	size_t count = map_count(&table->functions);
	struct trace_function *function =
		key[0] ? diagnostics_put(table->names->diagnostics, &table->functions, KEY_OF(key),
					 LIMIT_FUNCTIONS, "functions")
		       : NULL;
	if (function && !function->name)
		*function = (struct trace_function){
			.name = key[0],
			.file = key[1],
			.index = count,
			.is_kernel = span_is(file, "kernel"),
			.is_runtime = is_runtime(file),
			.is_named =
				!strstr(name_text(key[0]), "+0x") && name_text(key[0])[0] != '[',
		};
	return (struct stack_part){ function, { offset } };
}

/* The map's copy of a list is its key, which follows a value that keeps it aligned. */
static void *put_list(struct stack_table *table, struct map *map, struct span list)
{
	void *value = map_find(map, list.data, list.size);

	if (value || !diagnostics_has_room(table->names->diagnostics, table->frame_count,
					   LIMIT_STACK_FRAMES, "frames of call stacks"))
		return value;
	table->frame_count += list.size / sizeof(void *) + 8;
	value = map_put(map, list.data, list.size, NULL);
	diagnostics_check_memory(table->names->diagnostics, value);
	return value;
}

static struct stack_part read_stack(struct stack_table *table,
				    const struct sequence_state *sequence, struct span entry)
{
	const struct trace_function *functions[LIMIT_STACK_DEPTH];
	uint64_t numbers[LIMIT_STACK_DEPTH + 1]; /* the frames' ids, and then their offsets */
	size_t depth = repeated_numbers(entry, FIELD_Callstack_frame_ids, WIRE_VARINT, numbers,
					ARRAY_SIZE(numbers));

	if (!depth || depth > LIMIT_STACK_DEPTH)
		return (struct stack_part){ 0 };
	for (size_t i = 0; i < depth; i++) {
		struct stack_part frame = find_part(sequence, INTERNED(frames), numbers[i]);

		if (!frame.thing)
			return frame;
		functions[i] = frame.thing;
		numbers[i] = frame.offset;
	}

	struct trace_stack *stack =
		put_list(table, &table->stacks, span_of(functions, depth * sizeof(void *)));
	const void *offsets = stack && sequence->all->wants_details
				      ? put_list(table, &table->offset_lists,
						 span_of(numbers, depth * sizeof(*numbers)))
				      : NULL;
	if (stack)
		*stack = (struct trace_stack){ (const void *)map_key(stack).data, depth,
					       span_is(name_span(functions[0]->name), CUT_NAME) };
	return (struct stack_part){ stack, .offsets = offsets ? (const void *)map_key(offsets).data
							      : NULL };
}

/* In the order in which they refer to each other, which a packet need not keep to. */
static const struct {
	uint32_t field;
	struct stack_part (*read)(struct stack_table *table, const struct sequence_state *sequence,
				  struct span entry);
} part_kinds[] = {
	{ INTERNED(mapping_paths), read_text }, { INTERNED(function_names), read_text },
	{ INTERNED(mappings), read_mapping },	{ INTERNED(frames), read_frame },
	{ INTERNED(callstacks), read_stack },
};

static void learn_part(struct stack_table *table, struct sequence_state *sequence, size_t kind,
		       struct span entry)
{
	uint64_t key[] = { part_kinds[kind].field,
			   wire_find(entry, FIELD_InternedString_iid).value };
	struct stack_part *part =
		diagnostics_put(table->names->diagnostics, &sequence->stack_parts, KEY_OF(key),
				LIMIT_STACK_PARTS, "interned stacks and frames");

	if (part)
		*part = part_kinds[kind].read(table, sequence, entry);
}

static void learn_parts(struct stack_table *table, struct sequence_state *sequence,
			struct span packet)
{
	struct wire_field data;
	struct wire_field entry;

	sequence->stack_parts.value_size = sizeof(struct stack_part);
	for (size_t kind = 0; kind < ARRAY_SIZE(part_kinds); kind++)
		WIRE_FOR_EACH(data, packet)
			if (data.number == FIELD_TracePacket_interned_data)
				WIRE_FOR_EACH(entry, data.bytes)
					if (entry.number == part_kinds[kind].field)
						learn_part(table, sequence, kind, entry.bytes);
}

static struct trace_timebase *put_timebase(struct stack_table *table, struct span name,
					   enum profile_kind kind, uint64_t period_ns)
{
	const struct name *own = name_of(table->names, name.size ? name : span_of_text("samples"));
	uint64_t key[] = { (uintptr_t)own, kind, period_ns };
	size_t count = map_count(&table->timebases);
	struct trace_timebase *timebase =
		diagnostics_put(table->names->diagnostics, &table->timebases, KEY_OF(key),
				LIMIT_TIMEBASES, "timebases");

	if (timebase && map_count(&table->timebases) > count)
		*timebase = (struct trace_timebase){ own, count, kind, period_ns };
	return timebase;
}

static struct trace_timebase *read_perf_timebase(struct stack_table *table, struct span bytes)
{
	struct message fields;

	message_read(&fields, bytes);

	struct span name = message_bytes(&fields, FIELD_PerfEvents_Timebase_name);
	uint64_t frequency = message_number(&fields, FIELD_PerfEvents_Timebase_frequency);
	uint64_t period = message_number(&fields, FIELD_PerfEvents_Timebase_period);
	int counter = message_int(&fields, FIELD_PerfEvents_Timebase_counter);

	if (message_has(&fields, FIELD_PerfEvents_Timebase_tracepoint) && !name.size)
		name = wire_find(message_bytes(&fields, FIELD_PerfEvents_Timebase_tracepoint),
				 FIELD_PerfEvents_Tracepoint_name)
			       .bytes;
	if (!counter && !message_has(&fields, FIELD_PerfEvents_Timebase_tracepoint) &&
	    !message_has(&fields, FIELD_PerfEvents_Timebase_raw_event))
		counter = ENUM_PerfEvents_SW_CPU_CLOCK;

	const ProtobufCEnumValue *known =
		protobuf_c_enum_descriptor_get_value(&perf_events__counter__descriptor, counter);
	bool is_clock =
		counter == ENUM_PerfEvents_SW_CPU_CLOCK || counter == ENUM_PerfEvents_SW_TASK_CLOCK;
	uint64_t period_ns = is_clock ? MIN(period, 3600 * NS_PER_S) : 0;

	if (frequency && (is_clock || counter == ENUM_PerfEvents_HW_CPU_CYCLES))
		period_ns = NS_PER_S / frequency;
	return put_timebase(table,
			    name.size || !known || !counter ? name : span_of_text(known->name),
			    period_ns ? PROFILE_CPU : PROFILE_EVENT, period_ns);
}

static void learn_timebase(struct stack_table *table, struct sequence_state *sequence,
			   struct span defaults)
{
	struct wire_field of_stacks =
		wire_find(defaults, FIELD_TracePacketDefaults_stack_sample_defaults);
	struct wire_field of_perf =
		wire_find(defaults, FIELD_TracePacketDefaults_perf_sample_defaults);
	struct span source = wire_find(of_stacks.bytes, FIELD_StackSampleDefaults_source).bytes;

	if (of_stacks.number)
		sequence->timebase = put_timebase(
			table, source, span_is(source, "blocked") ? PROFILE_BLOCKED : PROFILE_EVENT,
			0);
	else if (of_perf.number)
		sequence->timebase = read_perf_timebase(
			table, wire_find(of_perf.bytes, FIELD_PerfSampleDefaults_timebase).bytes);
}

void stack_table_learn(struct stack_table *table, struct sequence_state *sequence,
		       const struct message *packet)
{
	if (message_has(packet, FIELD_TracePacket_trace_packet_defaults))
		learn_timebase(table, sequence,
			       message_bytes(packet, FIELD_TracePacket_trace_packet_defaults));
	if (sequence->timebase && sequence->is_valid &&
	    message_has(packet, FIELD_TracePacket_interned_data))
		learn_parts(table, sequence, packet->whole);
}

/* These two return the stack's iid. */
static uint64_t read_perf_sample(const struct message *fields, struct trace_sample *sample)
{
	sample->pid = message_int(fields, FIELD_PerfSample_pid);
	sample->tid = message_int(fields, FIELD_PerfSample_tid);
	sample->cpu = (int32_t)MIN(message_number(fields, FIELD_PerfSample_cpu), LIMIT_CPUS);
	sample->count = message_number(fields, FIELD_PerfSample_timebase_count);
	return message_number(fields, FIELD_PerfSample_callstack_iid);
}

static uint64_t read_stack_sample(const struct message *fields, int64_t time,
				  struct trace_sample *sample)
{
	struct span task = message_bytes(fields, FIELD_StackSample_task_context);
	uint64_t weight = message_number(fields, FIELD_StackSample_primary_weight);

	sample->pid = (int32_t)wire_find(task, FIELD_StackSample_TaskContext_pid).value;
	sample->tid = (int32_t)wire_find(task, FIELD_StackSample_TaskContext_tid).value;
	sample->cpu = -1;
	if (sample->timebase->kind == PROFILE_BLOCKED)
		sample->blocked_ns = MIN(weight, (uint64_t)MAX(time, 0));
	else
		sample->count = weight;
	return message_number(fields, FIELD_StackSample_callstack_iid);
}

static void add_sample(struct stack_table *table, const struct trace_sample *sample,
		       struct span followers, struct clock_time time, size_t packet_size)
{
	struct event event = {
		.time = time.time,
		.payload = span_of(sample, sizeof(*sample)),
		.type = event_types_of_name(
			table->batches->types, table->group,
			sample->timebase->kind == PROFILE_BLOCKED ? table->blocked : table->sample),
		.size = (uint32_t)packet_size,
		.kind = EVENT_SAMPLE,
	};
	int64_t start = time.time - (int64_t)sample->blocked_ns;

	if (sample->blocked_ns &&
	    (!table->earliest_block.time || start < table->earliest_block.time))
		table->earliest_block = (struct clock_time){ time.clock, start };
	coverage_add(&table->batches->coverage, time.clock, (struct period){ time.time, time.time },
		     false);
	batches_add_event(table->batches, time.clock, &event, followers);
}

void stack_table_read_sample(struct stack_table *table, const struct sequence_state *sequence,
			     const struct wire_field *payload, struct clock_time time,
			     size_t packet_size)
{
	struct trace_sample sample = {
		sequence->timebase ?: put_timebase(table, span_of(NULL, 0), PROFILE_EVENT, 0)
	};
	bool is_perf = payload->number == FIELD_TracePacket_perf_sample;
	uint64_t followers[MOST_FOLLOWERS];
	size_t follower_count = 0;
	struct message fields;

	message_read(&fields, payload->bytes);
	if (is_perf) {
		table->records_lost +=
			message_number(&fields, FIELD_PerfSample_kernel_records_lost);
		if (message_has(&fields, FIELD_PerfSample_follower_counts))
			follower_count =
				repeated_numbers(payload->bytes, FIELD_PerfSample_follower_counts,
						 WIRE_VARINT, followers, ARRAY_SIZE(followers));
	}
	/* A PerfSample without a count only tells of a loss or of the producer. */
	if (!sample.timebase ||
	    (is_perf && !message_has(&fields, FIELD_PerfSample_timebase_count) &&
	     !message_has(&fields, FIELD_PerfSample_tid)))
		return;

	uint64_t id = is_perf ? read_perf_sample(&fields, &sample)
			      : read_stack_sample(&fields, time.time, &sample);
	struct stack_part part = find_part(sequence, INTERNED(callstacks), id);
	table->undefined += id && !part.thing;
	sample.stack = part.thing;
	sample.timebase->has_stacks |= sample.stack != NULL;
	sample.offsets = part.thing ? part.offsets : NULL;
	add_sample(table, &sample,
		   span_of(follower_count ? followers : NULL, follower_count * sizeof(*followers)),
		   time, packet_size);
}

static bool is_scheduler(const struct trace_function *function)
{
	return function->is_kernel && strstr(name_text(function->name), "schedule");
}

uint32_t trace_stack_place(const struct trace_stack *stack)
{
	uint32_t leaf = stack->depth - 1;
	uint32_t outermost = stack->is_cut && leaf;

	for (uint32_t at = leaf + 1; at-- > outermost;)
		if (!stack->functions[at]->is_kernel && !stack->functions[at]->is_runtime)
			return at;
	for (uint32_t at = leaf + 1; at-- > outermost;)
		if (!is_scheduler(stack->functions[at]))
			return at;
	return leaf;
}
