/* The flags of `tracetap record` and `tracetap check`, read but not yet acted on. */
#pragma once

#include "base/array.h"
#include "collector/config/load.h"
#include "collector/record/placement.h"

/* Not 100, so as not to fall in step with timers. */
#define DEFAULT_PROFILE_HZ 99

/* The perfetto command's ways of addressing a recording that is already running. */
enum remote_action {
	REMOTE_NONE,
	REMOTE_QUERY,
	REMOTE_QUERY_RAW,
	REMOTE_CLONE,
	REMOTE_SAVE_FOR_BUGREPORT,
	REMOTE_SAVE_ALL_FOR_BUGREPORT,
	REMOTE_ATTACH,
	REMOTE_IS_DETACHED,
};

struct optional_number {
	bool is_set;
	uint64_t value;
};

struct record_options {
	const char *config_path;
	enum config_syntax syntax;
	ARRAY(char *) words, apps, attributes, trigger_on;
	ARRAY(char *) filters, exclusions, functions;
	bool lazy;
	const char *persistent;
	ARRAY(int32_t) pids;
	char **command; /* NULL-terminated, or NULL */
	bool only_command;
	const char *cgroup;
	unsigned profile_hz; /* or 0 */
	bool stacks;
	ARRAY(char *) probes;

	struct optional_number time_ns, buffer_size, file_size;
	struct optional_number alert_id, config_id, config_uid, subscription_id;
	const char *name, *compress;
	uint64_t wait_for_producers_ns;

	const char *output_path;
	bool no_clobber;
	uint64_t rotate_size, rotate_time_ns;
	unsigned keep;
	bool sync;
	const char *on_snapshot;
	struct placement placement;

	bool background, background_wait;
	const char *detach_key;
	int notify_fd;
	bool strict, verbose, quiet, report, explain;
	bool no_guardrails, reset_guardrails;
	bool wants_help, wants_version;

	enum remote_action remote;
	const char *remote_subject;
	bool for_bugreport, stop, is_long;
};

/* These say what is wrong, if anything, and return the exit status. */
int record_options_parse(struct record_options *options, const char *command, int argc,
			 char **argv);
/* Whether the flags go together. */
int record_options_check(const struct record_options *options, const char *command);
/* Whether the trace goes where `fd` does. */
bool record_options_write_to(const struct record_options *options, int fd);
void record_options_release(struct record_options *options);
