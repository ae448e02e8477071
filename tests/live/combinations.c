/*
 * Draws combinations of options, makes a known number of events, and checks that each is either
 * kept or reported. A new option is one row of `choices`. TEST_DRAWS and TEST_SEED set how many
 * draws there are, and the first one's seed.
 */
#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>

#include "tests/live/serials.h"

#define USUAL_DRAWS 36
#define LONG_NAMES_BYTES (20 * 30000)
/* Of starting and ending the command and its children, which the counts include. */
#define MOST_OTHER_EVENTS 400
#define STACK_NAMES_BYTES (128 * KIB)
#define MOST_BYTES_PER_EVENT 80
#define MOST_BYTES_PER_FILE (24 * KIB)

enum trait {
	STREAMS = 1 << 0,
	ROTATES = 1 << 1,
	ROTATES_BY_TIME = 1 << 2,
	DELETES = 1 << 3,    /* the oldest pieces */
	ENDS_EARLY = 1 << 4, /* so that later events are nobody's loss */
	SNAPSHOTS = 1 << 5,
	TRANSFERS = 1 << 6, /* a snapshot's events are in no other file */
	DISCARDS = 1 << 7,
	LONG_NAMES = 1 << 8,
	FROM_PROGRAM = 1 << 9,
	OTHER_EVENTS = 1 << 10, /* there are any number of events besides the numbered ones */
	STACKS = 1 << 11,
	RUNS_PROGRAM = 1 << 12,
};

/* One is drawn for each dimension, among those that go with the earlier ones. */
static const struct choice {
	const char *dimension;
	unsigned traits, needs, excludes;
	const char *flags, *config, *buffer, *ftrace, *steps;
	const char *prefix;		  /* of an event's number in `tracetap dump` */
	uint64_t buffer_size, file_limit; /* what the files must keep to */
} choices[] = {
	{ "kind", .steps = "kernel", .prefix = "newcomm=#",
	  .ftrace = "ftrace_events: 'task/task_rename'" },
	{ "kind", OTHER_EVENTS, .steps = "marker", .prefix = "mark#",
	  .ftrace = "ftrace_events: 'ftrace/print'" },
	{ "kind", FROM_PROGRAM, .steps = "sdk",
	  .prefix = "serial=", .ftrace = "ftrace_events: 'task/task_newtask'",
	  .config = "data_sources { config { name: 'track_event' } }" },

	{ "count", .steps = "200" },
	{ "count", .steps = "4000" },
	{ "count", .steps = "20000" },

	{ "output" },
	{ "output", .config = "write_into_file: true file_write_period_ms: 1000000000" },
	{ "output", STREAMS, .config = SERIALS_STREAM },
	{ "output", STREAMS, .flags = "--sync" },
	{ "output", STREAMS | ENDS_EARLY, .flags = "-s 200kb", .file_limit = 200 * KIB },
	{ "output", STREAMS | ROTATES, .flags = "--rotate-size 64kb", .file_limit = 64 * KIB },
	{ "output", STREAMS | ROTATES, .flags = "--rotate-size 256kb",
	  .config = "file_write_period_ms: 100", .file_limit = 256 * KIB },
	{ "output", STREAMS | ROTATES | ROTATES_BY_TIME, .flags = "--rotate-time 100ms",
	  .steps = "slow" },

	{ "size", .buffer = "size_kb: 64", .buffer_size = 64 * KIB },
	{ "size", .buffer = "size_kb: 8192", .buffer_size = 8 * MIB },

	{ "policy" },
	{ "policy", DISCARDS, .excludes = STREAMS, .buffer = "fill_policy: DISCARD" },

	{ "keep" },
	{ "keep", DELETES, .needs = ROTATES, .flags = "--keep 2" },

	{ "compression" },
	{ "compression", .flags = "--compress deflate" },
	{ "compression", .flags = "--compress zstd" },

	{ "snapshot" },
	{ "snapshot", SNAPSHOTS, .excludes = ROTATES | ENDS_EARLY, .steps = "snapshot" },
	{ "snapshot", SNAPSHOTS | TRANSFERS, .excludes = STREAMS, .steps = "snapshot",
	  .buffer = "transfer_on_clone: true" },

	{ "names" },
	{ "names", LONG_NAMES, .steps = "names" },

	{ "overload" },
	{ "overload", .steps = "stall", .ftrace = "buffer_size_kb: 16" },

	{ "reading" },
	{ "reading", .excludes = STREAMS, .flags = "--lazy" },

	{ "stacks" },
	{ "stacks" },
	{ "stacks", OTHER_EVENTS | STACKS, .flags = "--profile=499 --stacks" },

	{ "placement" },
	{ "placement", .flags = "--cpus 0 --priority 5" },

	/* They are watched for, and never fire. */
	{ "trigger" },
	{ "trigger" },
	{ "trigger", OTHER_EVENTS, .excludes = ROTATES, .flags = "--trigger-on 'slice:absent>1s'" },
	{ "trigger", .excludes = ROTATES, .flags = "--trigger-on 'syscall:swapoff>1s'" },
	{ "trigger", OTHER_EVENTS, .excludes = ROTATES, .flags = "--trigger-on 'wait:absent>1s'" },

	{ "program" },
	{ "program", RUNS_PROGRAM, .needs = SNAPSHOTS, .flags = "--on-snapshot ./copy" },
};

static bool fits(const struct choice *choice, unsigned traits)
{
	return (traits & choice->needs) == choice->needs && !(traits & choice->excludes);
}

static const char *join(const char *first, const char *second)
{
	return second ? test_format("%s %s", first, second) : first;
}

static struct choice draw(uint64_t seed)
{
	struct choice all = { .flags = "", .config = "", .buffer = "", .ftrace = "", .steps = "" };

	for (size_t first = 0, end = 0; first < ARRAY_SIZE(choices); first = end) {
		const struct choice *choice;

		while (end < ARRAY_SIZE(choices) &&
		       strcmp(choices[end].dimension, choices[first].dimension) == 0)
			end++;
		do
			choice = &choices[first + test_random(&seed) % (end - first)];
		while (!fits(choice, all.traits));
		all.traits |= choice->traits;
		all.flags = join(all.flags, choice->flags);
		all.config = join(all.config, choice->config);
		all.buffer = join(all.buffer, choice->buffer);
		all.ftrace = join(all.ftrace, choice->ftrace);
		all.steps = join(all.steps, choice->steps);
		all.prefix = choice->prefix ?: all.prefix;
		all.buffer_size = choice->buffer_size ?: all.buffer_size;
		all.file_limit = choice->file_limit ?: all.file_limit;
	}
	return all;
}

struct trial {
	struct choice drawn;
	const char *description;
	struct outcome outcome;
	unsigned produced, kept;
	bool *is_kept; /* by number */
	size_t files;
	uint64_t bytes, events; /* in those files */
};

#define check(trial, condition)                                                          \
	ck_assert_msg(condition, "%s is false, with %u of %u kept in %zu files, for %s", \
		      #condition, (trial)->kept, (trial)->produced, (trial)->files,      \
		      (trial)->description)

struct verdict {
	bool is_complete, is_lower_bound;
	unsigned long events, lost, overwritten, damaged, unnamed;
};

static struct verdict read_verdict(const char *path)
{
	struct verdict verdict;
	char complete[8];
	const char *text =
		trace_report(path, "\"\\(.trust.complete) \\(.trace.events) \\(.trust.events_lost "
				   "+ .trust.events_refused) "
				   "\\(.trust.events_overwritten) \\(.trust.damaged_packets) "
				   "\\(.trust.unnamed_pids | length) "
				   "\\(.trust.problems)\"");

	ck_assert_int_eq(sscanf(text, "%7s %lu %lu %lu %lu %lu", complete, &verdict.events,
				&verdict.lost, &verdict.overwritten, &verdict.damaged,
				&verdict.unnamed),
			 6);
	verdict.is_complete = strcmp(complete, "true") == 0;
	verdict.is_lower_bound = strstr(text, "at least") || strstr(text, "unknown number");
	return verdict;
}

static uint64_t names_size(const struct choice *drawn)
{
	return (drawn->traits & LONG_NAMES ? LONG_NAMES_BYTES : 0) +
	       (drawn->traits & STACKS ? STACK_NAMES_BYTES : 0);
}

/* Each file must open alone. Those that are not copies hold no event twice between them. */
static struct verdict take_file(struct trial *trial, const char *path, bool is_copy)
{
	const struct choice *drawn = &trial->drawn;
	struct verdict verdict = read_verdict(path);
	uint64_t size = serials_file_size(path);
	uint64_t names = names_size(drawn);

	check(trial, verdict.damaged == 0);
	check(trial, verdict.unnamed == 0 || !verdict.is_complete || drawn->traits & OTHER_EVENTS);
	/* A ring stretches to twice its size for a snapshot, and pieces grow for their names. */
	check(trial, drawn->traits & STREAMS ||
			     size <= 2 * drawn->buffer_size + 2 * names + MOST_BYTES_PER_FILE);
	/* The freeing of another test's wordy program can happen on our time, and brings its name.
	 */
	if (strstr(trial->outcome.err, "larger than --rotate-size"))
		names = MAX(names, LONG_NAMES_BYTES);
	check(trial, !drawn->file_limit ||
			     size <= drawn->file_limit + (drawn->traits & ROTATES ? 2 * names : 0));
	if (is_copy)
		return verdict;

	const char *at = shell_ok("tracetap dump %s | { grep -ao '%s[0-9][0-9]*' || true; }", path,
				  drawn->prefix);
	for (; *at; at = strchr(at, '\n') + 1) {
		unsigned number = strtoul(at + strlen(drawn->prefix), NULL, 10);

		if (!number || number > trial->produced || trial->is_kept[number])
			ck_abort_msg("%s repeats or invents event %u, for %s", path, number,
				     trial->description);
		trial->is_kept[number] = true;
		trial->kept++;
	}
	trial->bytes += size;
	trial->events += verdict.events;
	trial->files++;
	return verdict;
}

/* Returns what the last file says of the whole recording. */
static struct verdict take_files(struct trial *trial)
{
	struct verdict last = { 0 };
	glob_t found;

	check(trial, !*shell_ok("ls -A out | grep -e partial -e tracetap- || true"));
	if (trial->drawn.traits & SNAPSHOTS)
		take_file(trial, "out/t.pftrace.0", !(trial->drawn.traits & TRANSFERS));
	if (trial->drawn.traits & RUNS_PROGRAM) {
		test_wait_until(access("copied", F_OK) == 0);
		shell_ok("cmp copied out/t.pftrace.0");
	}
	check(trial, glob("out/*.pftrace", 0, NULL, &found) == 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		last = take_file(trial, found.gl_pathv[i], false);
	check(trial, strstr(trial->outcome.err, found.gl_pathv[found.gl_pathc - 1]));
	globfree(&found);
	return last;
}

/* The line on the last file, which follows those on snapshots. */
static const char *last_summary(const struct trial *trial)
{
	const char *line = NULL;

	for (const char *at = trial->outcome.err; (at = strstr(at, "tracetap: wrote ")); at++)
		line = at;
	check(trial, line);
	return test_format("%.*s", (int)strcspn(line, "\n"), line);
}

static unsigned long events_written(const char *summary)
{
	return strtoul(shell_ok("echo '%s' | grep -o '[0-9,]* event' | tr -d ,", summary), NULL,
		       10);
}

static void check_account(const struct trial *trial, struct verdict last)
{
	unsigned traits = trial->drawn.traits;
	bool was_cut_off = traits & ENDS_EARLY && strstr(trial->outcome.err, "ended on reaching");
	const char *summary = last_summary(trial);
	/* --keep was asked to delete the older files. */
	unsigned long written = traits & DELETES ? events_written(summary) : 0;
	unsigned long deleted = written - MIN(written, trial->events);
	unsigned long missing = trial->produced - trial->kept;
	unsigned long reported = last.lost + last.overwritten;

	check(trial, traits & OTHER_EVENTS || reported <= missing + MOST_OTHER_EVENTS);
	check(trial, reported + deleted >= missing || was_cut_off || last.is_lower_bound);
	check(trial, !last.is_complete || (!last.lost && missing <= last.overwritten + deleted));
	check(trial, last.is_complete || last.lost || last.is_lower_bound ||
			     (traits & ENDS_EARLY &&
			      strstr(trial->outcome.err, "some names did not fit")) ||
			     strstr(trial->outcome.err, "linux.perf missed the start") ||
			     strstr(trial->outcome.err, "some processes may lack names") ||
			     was_cut_off);
	check(trial, trial->outcome.status == (last.is_complete ? 0 : 3));
	check(trial, !last.lost == !!strstr(summary, " events, 0 lost") || last.is_lower_bound);
	/* Names never take the events' room. */
	check(trial, trial->kept >= MIN(trial->produced, 200) / 2 || traits & DELETES || last.lost);
}

static void check_size(const struct trial *trial)
{
	unsigned traits = trial->drawn.traits;
	uint64_t whole = (trial->produced + MOST_OTHER_EVENTS) * (uint64_t)MOST_BYTES_PER_EVENT +
			 names_size(&trial->drawn) + MOST_BYTES_PER_FILE;

	check(trial, trial->bytes <= 2 * whole + (traits & ROTATES_BY_TIME
							  ? trial->files * MOST_BYTES_PER_FILE
							  : 0));
	check(trial, !(traits & DELETES) || trial->files <= 2);
}

static int from_environment(const char *name, int otherwise)
{
	const char *value = getenv(name);

	return value ? atoi(value) : otherwise;
}

TEST_LOOP(every_event_is_kept_or_reported, from_environment("TEST_DRAWS", USUAL_DRAWS))
{
	int seed = from_environment("TEST_SEED", 1) + _i;
	struct trial trial = { .drawn = draw(seed) };
	const struct choice *drawn = &trial.drawn;
	const char *config = test_format(
		"buffers { %s } %s data_sources { config { name: 'linux.process_stats' } } "
		"data_sources { config { name: 'linux.ftrace' ftrace_config { %s } } }",
		drawn->buffer, drawn->config, drawn->ftrace);
	const char *command = test_format("tracetap --strict --only-command -c config.pbtxt -o "
					  "out/t.pftrace%s -- numbered_events%s",
					  drawn->flags, drawn->steps);

	test_need_kernel();
	test_write_file("copy", "#!/bin/sh\ncp \"$1\" copying && mv copying copied\n");
	shell_ok("chmod +x copy && mkdir out");
	ck_assert_int_eq(mount("none", "out", "tmpfs", 0, "size=32m,nr_inodes=2000"), 0);
	test_write_file("config.pbtxt", config);
	trial.outcome = shell("TRACETAP_INIT_WAIT_MS=20000 %s", command);
	trial.description = test_format("TEST_SEED=%d\n%s\n%s\n%.1500s", seed, config, command,
					trial.outcome.err);
	sscanf(drawn->steps, "%*s %u", &trial.produced);
	trial.is_kept = test_keep(calloc(trial.produced + 2, sizeof(bool)));

	check(&trial, trial.outcome.status == 0 || trial.outcome.status == 3);
	check_account(&trial, take_files(&trial));
	check_size(&trial);
	umount("out");
}
