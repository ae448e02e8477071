#include "perf/settings.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pid_namespace.h"
#include "base/units.h"
#include "kernel/tracefs/tracefs.h"
#include "perf/sampling/task_status.h"

#define DEFAULT_FREQUENCY 10
#define DEFAULT_READ_PERIOD_MS 100
#define MOST_QUEUED 65536
#define QUEUED_SAMPLE_SIZE 256
#define SMALLEST_RING (256 * KIB)
#define LARGEST_RING (1024 * MIB)
#define MOST_IN_DEFAULT_RINGS (128 * MIB)
#define USER_FRAMES(mode) PERF_EVENT_CONFIG__UNWIND_MODE__UNWIND_##mode

bool sampler_wants_cpu(const struct sampler_settings *sampler, int cpu)
{
	for (size_t i = 0; i < sampler->config->n_target_cpu; i++)
		if (sampler->config->target_cpu[i] == (uint32_t)cpu)
			return true;
	return !sampler->config->n_target_cpu;
}

static void note_idle_fields(const PerfEventConfig *config, struct notes *notes)
{
	const struct {
		bool is_set;
		const char *field, *reason;
	} fields[] = {
		{ config->n_cpuid, "cpuid", "use target_cpu" },
		{ config->n_target_installed_by, "target_installed_by",
		  "it is for Android's apps" },
		{ config->max_daemon_memory_kb, "max_daemon_memory_kb", "the caches are bounded" },
		{ config->unwind_state_clear_period_ms, "unwind_state_clear_period_ms",
		  "the caches are bounded" },
		{ config->remote_descriptor_timeout_ms, "remote_descriptor_timeout_ms",
		  "no process is asked for anything" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].is_set)
			notes_add(notes, NOTE_WARNING, "%s has no effect here: %s", fields[i].field,
				  fields[i].reason);
}

static uint64_t highest_frequency(void)
{
	char text[32];

	return file_read_into(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", text,
			      sizeof(text)) > 0
		       ? strtoull(text, NULL, 10)
		       : UINT64_MAX;
}

static int plan_interval(struct sampler_settings *sampler, const PerfEvents__Timebase *timebase,
			 struct notes *notes, struct error *err)
{
	struct perf_event_attr *attributes = &sampler->timebase.attributes;

	if (!!timebase->frequency + !!timebase->period + !!timebase->poll_period_ms > 1)
		return error_say(err, EINVAL,
				 "give only one of frequency, period and poll_period_ms");
	if (timebase->period > INT64_MAX)
		return error_say(err, EINVAL, "the period is too long");
	sampler->poll_period_ms = timebase->poll_period_ms;
	attributes->sample_period = timebase->period;
	if (timebase->period || timebase->poll_period_ms)
		return 0;

	uint64_t wanted =
		timebase->frequency ?: sampler->config->sampling_frequency ?: DEFAULT_FREQUENCY;
	uint64_t highest = highest_frequency();
	attributes->freq = true;
	attributes->sample_freq = MIN(wanted, highest);
	if (wanted > highest)
		notes_add(notes, NOTE_SHORTFALL,
			  "%s is sampled at %" PRIu64 " Hz, not %" PRIu64
			  "; raise the sysctl kernel.perf_event_max_sample_rate",
			  sampler->timebase.name, highest, wanted);
	return 0;
}

/* The kernel takes as much of a ring for every sample as was asked for, used or not. */
static uint32_t copy_size_for(const struct perf_event_attr *attributes)
{
	bool is_clock = attributes->type == PERF_TYPE_SOFTWARE &&
			attributes->config <= PERF_COUNT_SW_TASK_CLOCK;
	uint64_t frequency = attributes->freq ? attributes->sample_freq
			     : is_clock	      ? NS_PER_S / attributes->sample_period
					      : UINT64_MAX;

	return frequency <= 250 ? 32 * KIB : frequency <= 4000 ? 16 * KIB : 8 * KIB;
}

static PerfEventConfig__Scope legacy_scope(const PerfEventConfig *config)
{
	return (PerfEventConfig__Scope){
		.n_target_pid = config->n_target_pid,
		.target_pid = config->target_pid,
		.n_target_cmdline = config->n_target_cmdline,
		.target_cmdline = config->target_cmdline,
		.n_exclude_pid = config->n_exclude_pid,
		.exclude_pid = config->exclude_pid,
		.n_exclude_cmdline = config->n_exclude_cmdline,
		.exclude_cmdline = config->exclude_cmdline,
		.additional_cmdline_count = config->additional_cmdline_count,
	};
}

static int plan_stacks(struct sampler_settings *sampler, struct error *err)
{
	const PerfEventConfig *config = sampler->config;
	const PerfEventConfig__CallstackSampling *stacks = config->callstack_sampling;
	struct perf_event_attr *attributes = &sampler->timebase.attributes;
	PerfEventConfig__UnwindMode mode = stacks ? stacks->user_frames : USER_FRAMES(DWARF);

	if (!config_samples_stacks(config))
		return 0;
	if (sampler->poll_period_ms)
		return error_say(err, EINVAL, "poll_period_ms reads counters, and takes no stacks");
	sampler->scope = stacks && stacks->scope ? *stacks->scope : legacy_scope(config);
	sampler->has_kernel_frames = (stacks && stacks->kernel_frames) || config->kernel_frames;
	sampler->has_user_frames = mode != USER_FRAMES(SKIP);
	sampler->ignores_rules = mode == USER_FRAMES(FRAME_POINTER);

	bool kernel_walks = sampler->has_user_frames &&
			    (mode == USER_FRAMES(KERNEL_FRAME_POINTER) || !unwind_native);
	attributes->exclude_callchain_kernel = !sampler->has_kernel_frames;
	attributes->exclude_callchain_user = !kernel_walks;
	attributes->exclude_idle = attributes->type == PERF_TYPE_SOFTWARE &&
				   attributes->config == PERF_COUNT_SW_CPU_CLOCK;
	if (sampler->has_kernel_frames || kernel_walks)
		attributes->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (sampler->has_user_frames && !kernel_walks) {
		attributes->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attributes->sample_regs_user = unwind_native->perf_mask;
		attributes->sample_stack_user = copy_size_for(attributes);
	}
	return 0;
}

static int plan_ring(struct sampler_settings *sampler, int cpu_count, struct error *err)
{
	uint64_t asked = (uint64_t)sampler->config->ring_buffer_pages * 4 * KIB;
	size_t copy = sampler->timebase.attributes.sample_stack_user;

	if ((asked & (asked - 1)) || asked > LARGEST_RING)
		return error_say(err, EINVAL, "ring_buffer_pages must be a power of two, up to %zu",
				 LARGEST_RING / (4 * KIB));
	sampler->ring_size = copy == 8 * KIB ? 4 * MIB : copy ? 2 * MIB : MIB;
	while (sampler->ring_size > SMALLEST_RING &&
	       sampler->ring_size > MOST_IN_DEFAULT_RINGS / cpu_count)
		sampler->ring_size /= 2;
	if (asked)
		sampler->ring_size = MAX(asked, MAX(4 * copy, (size_t)sysconf(_SC_PAGESIZE)));
	return 0;
}

static int plan_blocked(struct sampler_settings *sampler, const PerfEvents__Timebase *timebase,
			struct error *err)
{
	struct perf_event_attr *attributes = &sampler->timebase.attributes;

	sampler->is_blocked = timebase->counter == PERF_EVENTS__COUNTER__SW_CONTEXT_SWITCHES &&
			      timebase->name && strcmp(timebase->name, BLOCKED_TIMEBASE) == 0;
	if (!sampler->is_blocked) {
		attributes->sample_type |= PERF_SAMPLE_READ;
		attributes->read_format = PERF_FORMAT_GROUP;
	} else if (timebase->period != 1 || !sampler_has_stacks(sampler) ||
		   sampler->config->n_followers) {
		return error_say(
			err, EINVAL,
			"the timebase '" BLOCKED_TIMEBASE
			"' needs period: 1 and callstack_sampling, and takes no followers");
	}
	return 0;
}

/* Returns an fd for the first CPU that has the counter: a machine may have several kinds. */
static int try_timebase(const struct sampler_settings *sampler, int cpu_count, int *cpu,
			struct error *err)
{
	int fd = error_say(err, ENODEV, "this machine has none of the CPUs of target_cpu");

	for (*cpu = 0; *cpu < cpu_count; ++*cpu) {
		if (sampler_wants_cpu(sampler, *cpu))
			fd = perf_counter_open(&sampler->timebase, -1, *cpu, -1, err);
		if (fd != -ENODEV)
			break;
	}
	return fd;
}

static bool is_excused(const PerfEventConfig *config, const struct error *err)
{
	return err->code == ENODEV || (config->ignore_open_failure && err->code != EINVAL);
}

static void note_excused(const PerfEventConfig *config, struct notes *notes,
			 const struct error *err)
{
	notes_add(notes, config->ignore_open_failure ? NOTE_WARNING : NOTE_SHORTFALL,
		  "linux.perf: %s", err->text);
}

static int plan_followers(struct sampler_settings *sampler, int cpu, int leader_fd,
			  struct notes *notes, struct error *err)
{
	const PerfEventConfig *config = sampler->config;

	if (config->n_followers > MOST_FOLLOWERS)
		return error_say(err, EINVAL, "a timebase takes at most %d followers",
				 MOST_FOLLOWERS);
	for (size_t i = 0; i < config->n_followers; i++) {
		struct perf_counter *follower = &sampler->followers[sampler->follower_count];
		AUTO_FD int fd = perf_counter_resolve(follower, config->followers[i], err)
					 ?: perf_counter_open(follower, -1, cpu, leader_fd, err);

		if (fd >= 0)
			sampler->follower_events[sampler->follower_count++] = config->followers[i];
		else if (is_excused(config, err))
			note_excused(config, notes, err);
		else
			return fd;
	}
	return 0;
}

static int plan_sampler(struct sampler_settings *sampler, int cpu_count, struct notes *notes,
			struct error *err)
{
	static const PerfEvents__Timebase no_timebase = PERF_EVENTS__TIMEBASE__INIT;
	const PerfEvents__Timebase *timebase = sampler->config->timebase ?: &no_timebase;
	FollowerEvent event = { .has_counter = timebase->has_counter,
				.counter = timebase->counter,
				.tracepoint = timebase->tracepoint,
				.raw_event = timebase->raw_event,
				.n_modifiers = timebase->n_modifiers,
				.modifiers = timebase->modifiers };
	int cpu;

	note_idle_fields(sampler->config, notes);
	if (perf_counter_resolve(&sampler->timebase, &event, err) < 0)
		return -err->code;
	sampler->timebase.attributes.disabled = true;
	if (plan_interval(sampler, timebase, notes, err) < 0 || plan_stacks(sampler, err) < 0 ||
	    plan_blocked(sampler, timebase, err) < 0 || plan_ring(sampler, cpu_count, err) < 0)
		return -err->code;

	AUTO_FD int fd = try_timebase(sampler, cpu_count, &cpu, err);
	return fd < 0 ? fd : plan_followers(sampler, cpu, fd, notes, err);
}

static void plan_waking(struct perf_settings *settings, struct notes *notes)
{
	static const char field[] = " pid;\toffset:";
	PerfEvents__Tracepoint tracepoint = { .name = "sched/sched_waking" };
	struct error err;
	AUTO_FREE char *format = NULL;

	/* Its field has the host's number for a thread. */
	if (pid_namespace_is_initial() &&
	    perf_counter_resolve(&settings->waking, &(FollowerEvent){ .tracepoint = &tracepoint },
				 &err) == 0 &&
	    tracefs_read(tracefs_open_top(&err), "events/sched/sched_waking/format", &format) > 0 &&
	    strstr(format, field))
		settings->waking_tid_offset = atoi(strstr(format, field) + strlen(field));
	else
		notes_add(
			notes, NOTE_WARNING,
			"time blocked includes the wait for a CPU afterwards: sched_waking cannot "
			"be used here");
}

static int plan_pids(struct perf_settings *settings, const struct source_options *options,
		     struct error *err)
{
	for (size_t i = 0; i < options->pid_count; i++) {
		struct task_status status;

		if (!task_status_read(options->pids[i], &status))
			return error_say(err, ESRCH, "there is no process %d", options->pids[i]);
		if (!ARRAY_PUSH(&settings->pids, status.pid))
			return error_no_memory(err);
	}
	return 0;
}

static int adopt_sampler(struct perf_settings *settings, struct sampler_settings *sampler,
			 uint64_t dice, struct error *err)
{
	const PerfEventConfig *config = sampler->config;
	uint32_t period_ms = config->ring_buffer_read_period_ms ?: DEFAULT_READ_PERIOD_MS;

	if (sampler->is_blocked && settings->blocked_sampler >= 0)
		return error_say(err, EINVAL, "only one timebase can be '" BLOCKED_TIMEBASE "'");
	if (sampler->is_blocked)
		settings->blocked_sampler = (int)settings->samplers.count;
	if (sampler->scope.process_shard_count)
		sampler->chosen_shard = dice % sampler->scope.process_shard_count;
	if (config->max_enqueued_footprint_kb)
		settings->most_queued =
			MIN(settings->most_queued,
			    MIN(config->max_enqueued_footprint_kb, MIB) * KIB / QUEUED_SAMPLE_SIZE);
	settings->read_period_ms = MIN(settings->read_period_ms, period_ms);
	settings->has_stacks |= sampler_has_stacks(sampler);
	return ARRAY_PUSH(&settings->samplers, *sampler) ? 0 : error_no_memory(err);
}

static PerfEventConfig *copy_config(const PerfEventConfig *config)
{
	AUTO_FREE uint8_t *bytes =
		malloc(config ? perf_event_config__get_packed_size(config) + 1 : 1);

	if (!bytes)
		return NULL;
	return perf_event_config__unpack(NULL, config ? perf_event_config__pack(config, bytes) : 0,
					 bytes);
}

static int plan_all(struct perf_settings *settings, const struct source_env *env, struct error *err)
{
	uint64_t dice = clock_boot_ns() * GOLDEN_RATIO >> 32;
	struct error absent = { 0 };

	*settings = (struct perf_settings){ .cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF),
					    .read_period_ms = UINT32_MAX,
					    .most_queued = MOST_QUEUED,
					    .blocked_sampler = -1 };
	if (env->entry_count > MOST_SAMPLERS)
		return error_say(err, EINVAL, "at most %d blocks are served", MOST_SAMPLERS);
	for (size_t i = 0; i < env->entry_count; i++) {
		settings->configs[i] = copy_config(env->entries[i].config->perf_event_config);
		if (!settings->configs[i])
			return error_no_memory(err);

		struct sampler_settings sampler = { settings->configs[i], env->entries[i].buffer };
		int result = plan_sampler(&sampler, settings->cpu_count, env->notes, err);

		if (result < 0 && is_excused(sampler.config, err)) {
			note_excused(sampler.config, env->notes, err);
			if (!sampler.config->ignore_open_failure)
				absent = *err;
		} else if (result < 0 || adopt_sampler(settings, &sampler, dice, err) < 0) {
			return -err->code;
		}
	}
	if (!settings->samplers.count)
		return error_say(err, ENODEV, "%s", absent.text);
	if (settings->blocked_sampler >= 0)
		plan_waking(settings, env->notes);
	if (settings->has_stacks && !pid_namespace_is_initial())
		notes_add(
			env->notes, NOTE_WARNING,
			"stacks are taken only inside this pid namespace, and carry its pids; run "
			"tracetap on the host to match them with kernel events");
	return plan_pids(settings, env->options, err);
}

struct perf_settings *perf_settings_new(const struct source_env *env, struct error *err)
{
	struct perf_settings *settings = malloc(sizeof(*settings));

	if (!settings) {
		error_no_memory(err);
		return NULL;
	}
	if (plan_all(settings, env, err) < 0) {
		perf_settings_free(settings);
		return NULL;
	}
	settings->reports_task_changes = settings->has_stacks &&
					 env->options->report_task_changes &&
					 !config_has_ftrace(env->trace_config);
	return settings;
}

void perf_settings_free(struct perf_settings *settings)
{
	for (size_t i = 0; i < MOST_SAMPLERS; i++)
		perf_event_config__free_unpacked(settings->configs[i], NULL);
	free(settings->samplers.items);
	free(settings->pids.items);
	free(settings);
}

static void explain_sampler(const struct sampler_settings *sampler, FILE *out)
{
	const struct perf_event_attr *attributes = &sampler->timebase.attributes;

	if (sampler->is_blocked)
		fputs("  each thread that blocks", out);
	else if (sampler->poll_period_ms)
		fprintf(out, "  %s every %u ms", sampler->timebase.name, sampler->poll_period_ms);
	else
		fprintf(out, attributes->freq ? "  %s at %s Hz" : "  %s, once in %s",
			sampler->timebase.name, units_count(attributes->sample_period).text);
	for (size_t i = 0; i < sampler->follower_count; i++)
		fprintf(out, "%s %s", i ? "," : ", with", sampler->followers[i].name);
	if (sampler->has_kernel_frames)
		fputs("; kernel stacks", out);
	if (attributes->sample_stack_user)
		fprintf(out, "; user stacks from copies of %s",
			units_size(attributes->sample_stack_user).text);
	else if (sampler->has_user_frames)
		fputs("; user stacks by frame pointers", out);
	if (!sampler->poll_period_ms)
		fprintf(out, "; %s for each CPU", units_size(sampler->ring_size).text);
	fputc('\n', out);
}

void perf_settings_explain(const struct perf_settings *settings, FILE *out)
{
	for (size_t i = 0; i < settings->samplers.count; i++)
		explain_sampler(&settings->samplers.items[i], out);
}
