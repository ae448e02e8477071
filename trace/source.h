/*
 * The contract between a recording and its data sources. A recording has at most one source of
 * each type, which serves every data_sources block that names it. All calls, both ways, happen on
 * the loop's thread, and none may block on a disk.
 */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/loop.h"
#include "base/notes.h"
#include "protos/config.pb-c.h"
#include "trace/duration_rule.h"
#include "trace/extent.h"
#include "trace/flush.h"
#include "trace/seen.h"
#include "trace/writer.h"

/* One data_sources block. */
struct source_entry {
	const TraceConfig__DataSource *block;
	const DataSourceConfig *config; /* block->config; it and its name are never NULL */
	unsigned buffer;		/* the checked index that target_buffer or its name gave */
	bool is_built_in;		/* a named source type serves it too */
};

/* A function whose every call is to be a slice. */
struct function_probe {
	const char *name;
	char *file; /* NULL: the kernel */
	uint64_t offset;
};

/* What the command line and the other sources ask for, beyond the config. */
struct source_options {
	const int32_t *pids; /* --pid, --only-command: just these processes and their children */
	size_t pid_count;
	const char *cgroup;  /* --cgroup: the directory whose threads are recorded too, or NULL */
	int32_t command_pid; /* of -- COMMAND, as kernel events have it; 0 if none or unknown */
	char *const *trigger_on; /* --trigger-on EVENT:FILTER */
	size_t trigger_on_count;
	const struct function_probe *probes; /* --probe */
	size_t probe_count;
	uint64_t wait_for_producers_ms;
	bool track_event_is_optional; /* nobody asked for it, so nothing is said if it is not had */
	bool rotates;		      /* the recording is cut into pieces */
	bool report_task_changes;     /* a source's wants_task_changes said yes */
	bool report_inodes;	      /* a source has wants_inodes */
};

static inline bool options_limit_threads(const struct source_options *options)
{
	return options->pid_count || options->cgroup;
}

struct trigger_request {
	const char *name;
	const char *producer_name;
	uint32_t uid;
	bool from_kernel;		    /* a --trigger-on event, named by its EVENT:FILTER */
	const struct slow_subject *subject; /* NULL unless a duration fired it */
};

struct source;

/* What a source may ask of its recording. None of these calls back into the caller. */
struct source_host {
	/* Ends the SOURCE_PENDING step that was given this ticket. A late one is ignored. */
	void (*finished)(struct source_host *host, struct source *source, uint64_t ticket);
	void (*seen)(struct source_host *host, const struct seen *seen);
	void (*trigger)(struct source_host *host, const struct trigger_request *request);
	/* The recording cannot go on: it ends, keeps what it has, and exits 1. */
	void (*failed)(struct source_host *host, const struct error *err);
	/*
	 * Appends what would make other events of this moment readable: the clocks, the system and
	 * all names. This one does call describe. False: out of memory.
	 */
	bool (*describe_now)(struct source_host *host, slice_list *slices);
};

/* This and all it points to outlive the source. */
struct source_env {
	struct source_host *host;
	struct loop *loop;
	struct writer *writer;
	struct notes *notes;
	const TraceConfig *trace_config;
	const struct source_options *options;
	const struct source_entry *entries;
	size_t entry_count;
};

/* Sources embed this in their own struct. */
struct source {
	const struct source_env *env;
};

enum source_progress {
	SOURCE_DONE = 0,
	SOURCE_PENDING = 1, /* host->finished follows, from a later turn of the loop */
};

struct source_step {
	uint64_t ticket;     /* increases with each step of the recording */
	uint64_t timeout_ms; /* the recording moves on after this, and tells the user */
};

/* Hooks other than create and destroy are optional. They are listed in the order of their use. */
struct source_type {
	const char *name; /* as spelled in TraceConfig; NULL for the one that gets every block */

	/* Asked before any source is created, to fill in source_options. */
	bool (*wants_task_changes)(const struct source_entry *entries, size_t count);
	bool wants_inodes;

	/*
	 * Checks the config against this machine, changing nothing, and notes what is absent.
	 * ENODEV from create, prepare or start means that this source has nothing to record here:
	 * the recording notes the text and goes on without it. Any other failure ends it.
	 */
	struct source *(*create)(const struct source_env *env, struct error *err);
	/* For `tracetap check`: what would be recorded, as lines indented by two spaces. */
	void (*explain)(struct source *source, FILE *out);

	/*
	 * These return a source_progress or -code. A START_TRACING trigger is awaited between them.
	 * The recording is announced as ready once every start has finished.
	 */
	int (*prepare)(struct source *source, struct source_step step, struct error *err);
	int (*start)(struct source *source, struct source_step step, struct error *err);

	void (*on_seen)(struct source *source, const struct seen *seen);
	/*
	 * Writes all that has happened so far. One flush runs at a time, in the order of the source
	 * table; linux.ftrace is first and finishes at once, so the rest have seen all it mentions.
	 */
	enum source_progress (*flush)(struct source *source, struct flush_flags flags,
				      struct source_step step);
	/* Later packets should not rely on earlier ones: a clear period or a new file began. */
	void (*clear_state)(struct source *source);
	/* The user asks how far back the buffers reach, and part of one lies in the kernel. */
	void (*update_horizon)(struct source *source);

	/*
	 * While these two run, what the source writes goes into one file, not into its buffer.
	 * introduce: the sequence state that the oldest packets in the buffers rely on, placed
	 * before them (see writer_on_retire). describe: names and statistics for the extent,
	 * placed at the end of every file, after a flush, and at times before in a rotated one.
	 * Both are also called after stop.
	 */
	void (*introduce)(struct source *source);
	void (*describe)(struct source *source, const struct extent *extent);

	/* Follows the FLUSH_TRACE_STOP flush. Adds the source's last notes for the summary. */
	enum source_progress (*stop)(struct source *source, struct source_step step);
	/* May come at any point after create, and puts back all that the source changed. */
	void (*destroy)(struct source *source);
};

/* The first such block. */
static inline DataSourceConfig *config_find_ftrace(const TraceConfig *config)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		DataSourceConfig *source = config->data_sources[i]->config;

		if (source && source->name && strcmp(source->name, "linux.ftrace") == 0)
			return source;
	}
	return NULL;
}

static inline bool config_has_ftrace(const TraceConfig *config)
{
	return config_find_ftrace(config);
}

/* Configs from before callstack_sampling all set all_cpus, and meant stacks. */
static inline bool config_samples_stacks(const PerfEventConfig *perf)
{
	return perf && (perf->callstack_sampling || perf->all_cpus);
}

/* Whether a source passes on the kernel's news of tasks. Without ftrace, stack sampling does. */
static inline bool config_has_task_changes(const TraceConfig *config)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		const DataSourceConfig *source = config->data_sources[i]->config;

		if (source && config_samples_stacks(source->perf_event_config))
			return true;
	}
	return config_has_ftrace(config);
}

/* Whether kernel events wait in the kernel. A stream needs each of them as it comes. */
static inline bool config_is_lazy(const TraceConfig *config)
{
	bool is_asked_for = false;

	for (size_t i = 0; i < config->n_data_sources; i++) {
		const DataSourceConfig *source = config->data_sources[i]->config;

		is_asked_for |= source && source->ftrace_config && source->ftrace_config->lazy;
	}
	return is_asked_for && !config->write_into_file;
}

static inline void source_finished(struct source *source, uint64_t ticket)
{
	source->env->host->finished(source->env->host, source, ticket);
}
