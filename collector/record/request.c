#include "collector/record/request.h"

#include <inttypes.h>

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "collector/commands/cli.h"
#include "collector/config/light.h"
#include "collector/config/message.h"
#include "collector/output/output_name.h"

#define SLICE_FLUSH_PERIOD_MS 200
#define DEFAULT_TIME_MS 10000
/* The light form's buffers take at most this part of the memory that is available. */
#define DEFAULT_BUFFERS_SHARE 8
#define SMALLEST_DEFAULT_KB 256
#define TEST_CONFIG ":test"
#define TEST_TIME_MS 2000

static uint64_t ms_of(uint64_t ns)
{
	return (ns + NS_PER_MS - 1) / NS_PER_MS;
}

static bool rotates(const struct record_options *options)
{
	return options->rotate_size || options->rotate_time_ns;
}

static bool has_config_file(const struct record_options *options)
{
	return options->config_path && strcmp(options->config_path, TEST_CONFIG) != 0;
}

static void print_duration(FILE *out, const struct record_options *options)
{
	bool ends_otherwise = options->command || rotates(options) || options->trigger_on.count;

	if (options->time_ns.is_set)
		fprintf(out, "duration_ms: %" PRIu64 "\n", ms_of(options->time_ns.value));
	else if (!has_config_file(options) && !ends_otherwise)
		fprintf(out, "duration_ms: %d\n",
			options->config_path ? TEST_TIME_MS : DEFAULT_TIME_MS);
}

static void print_streaming(FILE *out, const struct record_options *options)
{
	/* Nobody knows how long a command will take, and a ring would lose its beginning. */
	bool follows_command = options->command && !has_config_file(options) &&
			       !options->buffer_size.is_set && !options->trigger_on.count &&
			       !options->lazy;

	if (options->file_size.value || rotates(options) || options->sync || follows_command)
		fputs("write_into_file: true\n", out);
	if (options->sync)
		fputs("fflush_post_write: FFLUSH_ENABLED\n", out);
	if (options->file_size.is_set)
		fprintf(out, "max_file_size_bytes: %" PRIu64 "\n", options->file_size.value);
}

static bool has_timebase(const TraceConfig *config, bool of_blocks)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		const DataSourceConfig *source = config->data_sources[i]->config;
		const PerfEventConfig *perf = source ? source->perf_event_config : NULL;
		const PerfEvents__Timebase *timebase = perf ? perf->timebase : NULL;

		if (timebase && perf->callstack_sampling &&
		    (of_blocks ? strcmp(timebase->name ?: "", "blocked") == 0
			       : timebase->frequency &&
					 timebase->counter <= PERF_EVENTS__COUNTER__SW_CPU_CLOCK))
			return true;
	}
	return false;
}

static void print_sampler(FILE *out, const char *timebase, bool is_optional)
{
	fprintf(out,
		"data_sources { config { name: 'linux.perf' perf_event_config { timebase { %s }"
		" callstack_sampling { kernel_frames: true } %s } } }\n",
		timebase, is_optional ? "ignore_open_failure: true" : "");
}

/* --explain can do without stacks, so it goes on where perf events are not allowed. */
static void print_stack_sampling(FILE *out, const TraceConfig *config,
				 const struct record_options *options)
{
	char clock[64];

	snprintf(clock, sizeof(clock), "counter: SW_CPU_CLOCK frequency: %u",
		 options->profile_hz ?: DEFAULT_PROFILE_HZ);
	if (options->profile_hz || (options->explain && !has_timebase(config, false)))
		print_sampler(out, clock, !options->profile_hz);
	if ((options->stacks || options->explain) && !has_timebase(config, true))
		print_sampler(out, "counter: SW_CONTEXT_SWITCHES period: 1 name: 'blocked'",
			      !options->stacks);
}

static bool has_source(const TraceConfig *config, const char *name)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		const DataSourceConfig *source = config->data_sources[i]->config;

		if (source && source->name && strcmp(source->name, name) == 0)
			return true;
	}
	return false;
}

static void print_source(FILE *out, const TraceConfig *config, const char *name)
{
	if (!has_source(config, name))
		fprintf(out, "data_sources { config { name: '%s' } }\n", name);
}

/* With the settings in apply_ftrace_flags, this is configs/explain.pbtxt. */
static void print_explain(FILE *out, const TraceConfig *config)
{
	print_source(out, config, "linux.process_stats");
	print_source(out, config, "linux.inode_file_map");
	print_source(out, config, "track_event");
}

static void print_id(FILE *out, const char *field, struct optional_number id)
{
	if (id.is_set)
		fprintf(out, "triggering_%s: %" PRId64 "\n", field, (int64_t)id.value);
}

static void print_labels(FILE *out, const struct record_options *options)
{
	if (options->name)
		config_print_string(out, "unique_session_name", span_of_text(options->name));
	if (options->alert_id.is_set || options->config_id.is_set || options->config_uid.is_set ||
	    options->subscription_id.is_set) {
		fputs("statsd_metadata {\n", out);
		print_id(out, "alert_id", options->alert_id);
		print_id(out, "config_id", options->config_id);
		print_id(out, "config_uid", options->config_uid);
		print_id(out, "subscription_id", options->subscription_id);
		fputs("}\n", out);
	}
	if (!options->attributes.count)
		return;
	fputs("trace_attributes {\n", out);
	for (size_t i = 0; i < options->attributes.count; i++) {
		const char *pair = options->attributes.items[i];
		size_t key_size = strcspn(pair, "=");

		fputs("attribute {", out);
		config_print_string(out, "key", span_of(pair, key_size));
		config_print_string(out, "string_value",
				    span_of_text(pair + key_size + !!pair[key_size]));
		fputs("}\n", out);
	}
	fputs("}\n", out);
}

static int print_compression(FILE *out, TraceConfig *config, const char *codec, struct error *err)
{
	if (!codec)
		return 0;
	if (strcmp(codec, "zstd") != 0 && strcmp(codec, "deflate") != 0 &&
	    strcmp(codec, "none") != 0)
		return error_say(err, EINVAL, "--compress takes zstd, deflate or none, not '%s'",
				 codec);
	config->has_compression_type = false;
	config->compression_type = 0;
	protobuf_c_message_free_unpacked((ProtobufCMessage *)TAKE(config->compression), NULL);
	if (strcmp(codec, "none") != 0)
		fprintf(out, "compression { %s {} }\n", codec);
	return 0;
}

static const ProtobufCFieldDescriptor *field_of(const ProtobufCMessage *message, const char *name)
{
	return protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
}

static bool append_all(FtraceConfig *ftrace, const char *field, char *const *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!message_put_bytes(&ftrace->base, field_of(&ftrace->base, field),
				       span_of_text(values[i])))
			return false;
	return true;
}

/* They go into the first block: a new one would bring its own buffer and size to the merge. */
static int apply_ftrace_flags(TraceConfig *config, const struct record_options *options,
			      struct notes *notes, struct error *err)
{
	DataSourceConfig *block = config_find_ftrace(config);

	if (!options->lazy && !options->explain && !options->persistent &&
	    !options->filters.count && !options->exclusions.count && !options->functions.count)
		return 0;
	if (!block) {
		notes_add(notes, NOTE_WARNING, "%s has no effect without linux.ftrace",
			  options->lazy		? "--lazy"
			  : options->persistent ? "--persistent"
						: "--exclude");
		return 0;
	}
	FtraceConfig *ftrace = (FtraceConfig *)message_put_message(
		&block->base, field_of(&block->base, "ftrace_config"));
	if (!ftrace ||
	    !append_all(ftrace, "atrace_categories", (char *[]){ "waits" }, options->explain) ||
	    !append_all(ftrace, "persistent_instance", (char *const *)&options->persistent,
			!!options->persistent) ||
	    !append_all(ftrace, "event_filters", options->filters.items, options->filters.count) ||
	    !append_all(ftrace, "exclude_events", options->exclusions.items,
			options->exclusions.count) ||
	    !append_all(ftrace, "function_graph_roots", options->functions.items,
			options->functions.count))
		return error_no_memory(err);
	if (options->explain)
		PROTO_SET(ftrace, blocked_stacks, true);
	if (options->lazy)
		PROTO_SET(ftrace, lazy, true);
	if (options->functions.count)
		PROTO_SET(ftrace, enable_function_graph, true);
	return 0;
}

static void fit_default_buffers(TraceConfig *config)
{
	uint64_t most_kb =
		memory_measure("").available / DEFAULT_BUFFERS_SHARE / KIB / config->n_buffers;

	for (size_t i = 0; i < config->n_buffers; i++)
		config->buffers[i]->size_kb =
			MIN(config->buffers[i]->size_kb, MAX(most_kb, SMALLEST_DEFAULT_KB));
}

/* Programs keep their events until a flush, so a trigger on their slices needs frequent ones. */
static void print_flush_period(FILE *out, const TraceConfig *config,
			       const struct record_options *options)
{
	bool has_slice_rule = false;

	for (size_t i = 0; i < options->trigger_on.count; i++)
		has_slice_rule |=
			duration_rule_kind(options->trigger_on.items[i]) == DURATION_SLICE;
	if (has_slice_rule &&
	    (!config->flush_period_ms || config->flush_period_ms > SLICE_FLUSH_PERIOD_MS))
		fprintf(out, "flush_period_ms: %d\n", SLICE_FLUSH_PERIOD_MS);
}

static int apply_flags(TraceConfig **config, const struct record_options *options,
		       struct error *err)
{
	uint64_t buffer_kb = (options->buffer_size.value + KIB - 1) / KIB;
	AUTO_FREE char *text = NULL;
	size_t size;
	AUTO_FILE FILE *out = open_memstream(&text, &size);

	if (!out)
		return error_no_memory(err);
	if (ms_of(options->time_ns.value) > UINT32_MAX)
		return error_say(err, ERANGE,
				 "--time is limited to 49 days; 0 records until stopped");
	if (options->buffer_size.is_set && (buffer_kb == 0 || buffer_kb >= 4 * MIB))
		return error_say(err, ERANGE, "--buffer must be at least 1kb and under 4gb");
	for (size_t i = 0; options->buffer_size.is_set && i < (*config)->n_buffers; i++)
		if (i == 0 || !has_config_file(options))
			PROTO_SET((*config)->buffers[i], size_kb, buffer_kb);
	if (!options->buffer_size.is_set && !has_config_file(options))
		fit_default_buffers(*config);
	print_duration(out, options);
	print_streaming(out, options);
	print_labels(out, options);
	print_flush_period(out, *config, options);
	print_stack_sampling(out, *config, options);
	if ((options->explain || options->trigger_on.count || options->filters.count ||
	     options->functions.count) &&
	    !config_has_ftrace(*config))
		fputs("data_sources { config { name: 'linux.ftrace' } }\n", out);
	if (options->explain)
		print_explain(out, *config);
	if (options->explain || options->cgroup)
		print_source(out, *config, "tracetap.cgroups");
	if (print_compression(out, *config, options->compress, err) < 0)
		return -err->code;
	if (fflush(out) != 0 || ferror(out))
		return error_no_memory(err);
	return size ? config_amend(config, text, err) : 0;
}

/* The kernel's functions are a matter for the config. Slices need their threads' names. */
static int apply_probes(struct record_request *request, const struct record_options *options,
			struct notes *notes, struct error *err)
{
	AUTO_FREE char *text = NULL;
	size_t size;

	if (!options->probes.count)
		return 0;
	for (size_t i = 0; i < options->probes.count; i++)
		if (probe_targets_add(&request->probes, options->probes.items[i], notes, err) < 0)
			return error_wrap(err, "--probe");

	AUTO_FILE FILE *out = open_memstream(&text, &size);
	if (!out)
		return error_no_memory(err);
	fputs("data_sources { config { name: 'linux.ftrace' ftrace_config {"
	      " ftrace_events: ['task/task_newtask', 'task/task_rename']",
	      out);
	for (size_t i = 0; i < request->probes.count; i++) {
		if (request->probes.items[i].file)
			continue;
		fputs(" kprobe_events { type: KPROBE_TYPE_BOTH", out);
		config_print_string(out, "probe", span_of_text(request->probes.items[i].name));
		fputs("}", out);
	}
	fputs("} } }", out);
	if (fflush(out) != 0 || ferror(out))
		return error_no_memory(err);
	return config_amend(&request->config, text, err);
}

int request_load(struct record_request *request, const struct record_options *options,
		 struct notes *notes, struct error *err)
{
	struct light_request light = { options->words.items, options->words.count,
				       options->apps.items, options->apps.count };
	enum config_syntax syntax = options->syntax;

	*request = (struct record_request){ 0 };
	if (has_config_file(options)) {
		if (syntax == CONFIG_BINARY)
			syntax = config_syntax_of_path(options->config_path);
		request->config = config_load(options->config_path, syntax, notes, err);
	} else {
		request->config = light_config(&light, err);
	}
	if (!request->config ||
	    (options->cgroup && !(request->cgroup = cgroup_find(options->cgroup, err))))
		return -err->code;
	request->track_event_is_optional =
		options->explain && !has_source(request->config, "track_event");
	if (apply_probes(request, options, notes, err) < 0 ||
	    apply_flags(&request->config, options, err) < 0)
		return -err->code;
	return apply_ftrace_flags(request->config, options, notes, err);
}

int request_check(struct record_request *request, const struct record_options *options,
		  struct notes *notes, struct error *err)
{
	const TraceConfig *config = request->config;
	bool has_path = config->output_path && *config->output_path;

	/* These flags ask for a stream, however long the period. */
	if (rotates(options) || options->sync)
		request->config->file_write_period_ms =
			MIN(config->file_write_period_ms, PLAN_RING_PERIOD_MS - 1);
	if (plan_make(&request->plan, request->config, options->no_guardrails, notes, err) < 0)
		return -err->code;
	if (rotates(options) && config->max_file_size_bytes)
		return error_say(err, EINVAL,
				 "max_file_size_bytes would end a rotating recording; "
				 "pass -s 0, and bound it with --keep");
	if (rotates(options) && request->plan.trigger_mode == TRIGGERS_SNAPSHOT)
		return error_say(err, EINVAL,
				 "CLONE_SNAPSHOT takes snapshots of a ring, which a "
				 "rotating recording does not have");
	output_name_check(options->output_path ?: config->output_path, notes);
	if (has_path && options->output_path)
		notes_add(notes, NOTE_WARNING, "output_path has no effect beside -o");

	request->session = (struct session_options){
		.plan = &request->plan,
		.notes = notes,
		.files = {
			.path = options->output_path ?: (has_path ? config->output_path : NULL),
			/* A config may come from anywhere, so its path never replaces a file. */
			.no_clobber = options->no_clobber || !options->output_path,
			.rotate_size = options->rotate_size,
			.rotate_time_ms = ms_of(options->rotate_time_ns),
			.keep = options->keep,
			.needs_series = options->trigger_on.count ||
					request->plan.trigger_mode == TRIGGERS_SNAPSHOT,
		},
		.sources = {
			.rotates = rotates(options),
			.pids = options->pids.items,
			.pid_count = options->pids.count,
			.cgroup = request->cgroup,
			.track_event_is_optional = request->track_event_is_optional,
			.trigger_on = options->trigger_on.items,
			.trigger_on_count = options->trigger_on.count,
			.probes = request->probes.items,
			.probe_count = request->probes.count,
			.wait_for_producers_ms = ms_of(options->wait_for_producers_ns),
		},
		.say = options->quiet ? cli_say_nothing : cli_say,
		.is_verbose = options->verbose,
	};
	return 0;
}

void request_release(struct record_request *request)
{
	probe_targets_release(&request->probes);
	plan_release(&request->plan);
	free(TAKE(request->cgroup));
	config_free(TAKE(request->config));
}
