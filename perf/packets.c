#include "perf/packets.h"

#include "base/cleanup.h"
#include "trace/interning.h"
#include "trace/timestamp.h"

#define NUMBER_ROOM (2 + WIRE_MAX_VARINT)
#define SAMPLE_ROOM (TIMESTAMP_ROOM + (12 + MOST_FOLLOWERS) * NUMBER_ROOM)
#define LENGTH_SIZE 2
/* Stacks are most of a profile's bytes, so a frame in this many gets a second, shorter number. */
#define COMMON_FRAME_STACKS 48
/* The outermost frame of a stack that is cut short, so that flame graphs set such stacks apart. */
#define CUT_NAME "[truncated]"

int sample_writer_init(struct sample_writer *writer, const struct sampler_settings *settings,
		       const struct source_env *env, struct error *err)
{
	const PerfEvents__Timebase *asked = settings->config->timebase;
	const struct perf_event_attr *attributes = &settings->timebase.attributes;
	PerfEvents__Timebase timebase = PERF_EVENTS__TIMEBASE__INIT;
	PerfSampleDefaults samples = PERF_SAMPLE_DEFAULTS__INIT;
	StackSample__CounterDescriptor weight = STACK_SAMPLE__COUNTER_DESCRIPTOR__INIT;
	StackSampleDefaults blocks = STACK_SAMPLE_DEFAULTS__INIT;
	TracePacketDefaults defaults = TRACE_PACKET_DEFAULTS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	if (asked)
		timebase = *asked;
	if (attributes->freq)
		PROTO_SET(&timebase, frequency, attributes->sample_freq);
	if (!timebase.counter && !timebase.tracepoint && !timebase.raw_event)
		PROTO_SET(&timebase, counter, PERF_EVENTS__COUNTER__SW_CPU_CLOCK);
	PROTO_SET(&timebase, timestamp_clock, PERF_EVENTS__PERF_CLOCK__PERF_CLOCK_BOOTTIME);
	samples.timebase = &timebase;
	samples.followers = (FollowerEvent **)settings->follower_events;
	samples.n_followers = settings->follower_count;
	if (settings->scope.process_shard_count) {
		PROTO_SET(&samples, process_shard_count, settings->scope.process_shard_count);
		PROTO_SET(&samples, chosen_process_shard, settings->chosen_shard);
	}
	weight.name = blocks.source = BLOCKED_TIMEBASE;
	PROTO_SET(&weight, unit, STACK_SAMPLE__UNIT__UNIT_NANOSECONDS);
	blocks.primary_descriptor = &weight;
	defaults.perf_sample_defaults = &samples;
	defaults.stack_sample_defaults = settings->is_blocked ? &blocks : NULL;
	packet.trace_packet_defaults = &defaults;

	AUTO_FREE uint8_t *first = malloc(trace_packet__get_packed_size(&packet));
	if (!first)
		return error_no_memory(err);
	writer->settings = settings;
	writer->trace_config = env->trace_config;
	sequence_init(&writer->sequence, env->writer, settings->buffer);
	writer->table = intern_table_new(&writer->sequence,
					 span_of(first, trace_packet__pack(&packet, first)), err);
	if (!writer->table)
		return -err->code;
	intern_reserve_short_iids(writer->table, FIELD_InternedData_frames);
	return 0;
}

static struct interned *intern_text(struct intern_table *table, uint32_t field, struct span text)
{
	uint8_t body[SYMBOL_MOST_NAME + NUMBER_ROOM];

	text.size = MIN(text.size, SYMBOL_MOST_NAME);

	struct interned *known = intern_find(table, field, text);
	if (known)
		return known;

	uint8_t *end = wire_put_bytes(body, FIELD_InternedString_str, text.data, text.size);
	return intern_add(table, field, text, span_of(body, end - body), NULL, 0);
}

/* Readers put a slash before each part of a path, so the whole of it serves as one part. */
static struct interned *intern_module(struct intern_table *table, const struct code_module *module)
{
	struct span key = span_of(&module->id, sizeof(module->id));
	struct interned *known = intern_find(table, FIELD_InternedData_mappings, key);
	struct interned *uses[2];
	size_t count = 0;
	uint8_t body[3 * NUMBER_ROOM];

	if (known)
		return known;
	uses[count++] = intern_text(table, FIELD_InternedData_mapping_paths,
				    span_of_text(module->path + (module->path[0] == '/')));
	if (module->build_id.size)
		uses[count++] = intern_text(table, FIELD_InternedData_build_ids,
					    span_of(module->build_id.bytes, module->build_id.size));
	if (!uses[0] || !uses[count - 1])
		return NULL;

	uint8_t *end = wire_put_number(body, FIELD_Mapping_path_string_ids, uses[0]->iid);
	if (count > 1)
		end = wire_put_number(end, FIELD_Mapping_build_id, uses[1]->iid);
	if (module->load_bias)
		end = wire_put_number(end, FIELD_Mapping_load_bias, module->load_bias);
	return intern_add(table, FIELD_InternedData_mappings, key, span_of(body, end - body), uses,
			  count);
}

static struct interned *add_frame(struct intern_table *table, const struct stack_frame *frame,
				  struct span key)
{
	struct interned *uses[2];
	size_t count = 0;
	uint8_t body[3 * NUMBER_ROOM];

	uses[count++] = intern_text(table, FIELD_InternedData_function_names,
				    span_of_text(frame->name ?: "[out of memory]"));
	if (frame->module)
		uses[count++] = intern_module(table, frame->module);
	if (!uses[0] || !uses[count - 1])
		return NULL;

	uint8_t *end = wire_put_number(body, FIELD_Frame_function_name_id, uses[0]->iid);
	if (frame->module) {
		end = wire_put_number(end, FIELD_Frame_mapping_id, uses[1]->iid);
		end = wire_put_number(end, FIELD_Frame_rel_pc, frame->address);
	}
	return intern_add(table, FIELD_InternedData_frames, key, span_of(body, end - body), uses,
			  count);
}

static struct interned *intern_frame(struct intern_table *table, const struct stack_frame *frame)
{
	const uint32_t id_twice[] = { frame->id, frame->id };
	struct span key = span_of(id_twice, sizeof(frame->id));
	struct span common_key = span_of(id_twice, sizeof(id_twice));
	struct interned *common = intern_find(table, FIELD_InternedData_frames, common_key);

	if (common)
		return common;

	struct interned *known = intern_find(table, FIELD_InternedData_frames, key);
	if (!known)
		return add_frame(table, frame, key);
	if (known->references < COMMON_FRAME_STACKS ||
	    !intern_has_short_iid(table, FIELD_InternedData_frames) ||
	    !(common = add_frame(table, frame, common_key)))
		return known;
	intern_shorten_iid(common);
	return common;
}

static struct interned *intern_stack(struct intern_table *table, const struct call_stack *stack)
{
	static const struct stack_frame cut_mark = { .name = CUT_NAME };
	uint32_t ids[STACK_MOST_FRAMES + 1];
	struct interned *uses[STACK_MOST_FRAMES + 1];
	uint8_t body[(STACK_MOST_FRAMES + 1) * NUMBER_ROOM];
	uint8_t *end = body;
	size_t count = stack->count + (stack->cut != STACK_WHOLE);

	for (size_t i = 0; i < stack->count; i++)
		ids[i] = stack->frames[i]->id;
	ids[stack->count] = cut_mark.id;

	struct span key = span_of(ids, count * sizeof(*ids));
	struct interned *known = intern_find(table, FIELD_InternedData_callstacks, key);
	if (known)
		return known;
	for (size_t i = count; i-- > 0;) {
		uses[i] = intern_frame(table, i < stack->count ? stack->frames[i] : &cut_mark);
		if (!uses[i])
			return NULL;
		end = wire_put_number(end, FIELD_Callstack_frame_ids, uses[i]->iid);
	}
	return intern_add(table, FIELD_InternedData_callstacks, key, span_of(body, end - body),
			  uses, count);
}

static uint8_t *put_block(uint8_t *out, const struct profile_sample *sample,
			  const struct interned *stack)
{
	uint8_t *body = wire_begin(out, FIELD_TracePacket_stack_sample, 1);
	uint8_t *task = wire_begin(body, FIELD_StackSample_task_context, 1);

	out = wire_put_number(task, FIELD_StackSample_TaskContext_pid, sample->pid);
	out = wire_put_number(out, FIELD_StackSample_TaskContext_tid, sample->tid);
	wire_end(task, out, 1);
	if (stack)
		out = wire_put_number(out, FIELD_StackSample_callstack_iid, stack->iid);
	out = wire_put_number(out, FIELD_StackSample_primary_weight, sample->blocked_ns);
	wire_end(body, out, 1);
	return out;
}

static uint8_t *put_gap(uint8_t *out, const struct profile_sample *sample)
{
	uint8_t *body = wire_begin(out, FIELD_TracePacket_perf_sample, 1);

	out = wire_put_number(body, FIELD_PerfSample_cpu, sample->cpu);
	out = wire_put_number(out, FIELD_PerfSample_kernel_records_lost, sample->records_lost);
	wire_end(body, out, 1);
	return out;
}

static uint8_t *put_sample(uint8_t *out, const struct profile_sample *sample,
			   const struct interned *stack, const uint64_t *counts,
			   size_t follower_count)
{
	uint8_t *body = wire_begin(out, FIELD_TracePacket_perf_sample, LENGTH_SIZE);

	out = wire_put_number(body, FIELD_PerfSample_cpu, sample->cpu);
	out = wire_put_number(out, FIELD_PerfSample_pid, sample->pid);
	out = wire_put_number(out, FIELD_PerfSample_tid, sample->tid);
	if (stack)
		out = wire_put_number(out, FIELD_PerfSample_callstack_iid, stack->iid);
	out = wire_put_number(out, FIELD_PerfSample_cpu_mode, sample->cpu_mode);
	out = wire_put_number(out, FIELD_PerfSample_timebase_count, counts[0]);
	for (size_t i = 1; i <= follower_count; i++)
		out = wire_put_number(out, FIELD_PerfSample_follower_counts, counts[i]);
	if (sample->stack && sample->stack->cut)
		out = wire_put_number(out, FIELD_PerfSample_unwind_error, sample->stack->cut);
	if (sample->is_out_of_scope)
		out = wire_put_number(out, FIELD_PerfSample_sample_skipped_reason,
				      ENUM_PerfSample_PROFILER_SKIP_NOT_IN_SCOPE);
	wire_end(body, out, LENGTH_SIZE);
	return out;
}

bool sample_writer_write(struct sample_writer *writer, const struct profile_sample *sample,
			 const uint64_t *counts)
{
	uint8_t *out = sequence_reserve(&writer->sequence, SAMPLE_ROOM);
	bool has_stack = sample->stack && (sample->stack->count || sample->stack->cut);

	if (!out)
		return false;

	const struct interned *stack =
		has_stack ? intern_stack(writer->table, sample->stack) : NULL;
	out = timestamp_put(out, writer->trace_config, sample->time_ns);
	if (sample->records_lost)
		out = put_gap(out, sample);
	else if (writer->settings->is_blocked)
		out = put_block(out, sample, stack);
	else
		out = put_sample(out, sample, stack, counts, writer->settings->follower_count);
	sequence_commit(&writer->sequence, out, !sample->records_lost);
	return stack || !has_stack;
}
