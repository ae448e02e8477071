#include "collector/record/options.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/commands/cli.h"

#define MOST_PROFILE_HZ 100000
#define SMALLEST_PIECE (64 * KIB)
#define SHORTEST_PIECE_NS (100 * NS_PER_MS)

enum {
	WORD = 1, /* what getopt gives for an argument that is no option */
	TXT = 256,
	TXT_LOSSY,
	NO_CLOBBER,
	NOTIFY_FD,
	ADD_ATTRIBUTE,
	ALERT_ID,
	CONFIG_ID,
	CONFIG_UID,
	SUBSCRIPTION_ID,
	NAME,
	COMPRESS,
	PID,
	ONLY_COMMAND,
	CGROUP,
	PROFILE,
	STACKS,
	PROBE,
	TRIGGER_ON,
	WAIT_FOR_PRODUCERS,
	LAZY,
	PERSISTENT,
	FILTER,
	EXCLUDE,
	FUNCTION,
	ROTATE_SIZE,
	ROTATE_TIME,
	KEEP,
	SYNC,
	ON_SNAPSHOT,
	CPUS,
	PRIORITY,
	STRICT,
	REPORT,
	EXPLAIN,
	NO_GUARDRAILS,
	RESET_GUARDRAILS,
	VERSION,
	DETACH,
	ATTACH,
	STOP,
	IS_DETACHED,
	QUERY,
	QUERY_RAW,
	LONG,
	CLONE,
	CLONE_FOR_BUGREPORT,
	SAVE_FOR_BUGREPORT,
	SAVE_ALL_FOR_BUGREPORT,
	UPLOAD,
};

static const char short_options[] = "-:c:o:t:b:s:a:dDvqh";
static const struct option long_options[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "out", required_argument, NULL, 'o' },
	{ "time", required_argument, NULL, 't' },
	{ "buffer", required_argument, NULL, 'b' },
	{ "size", required_argument, NULL, 's' },
	{ "app", required_argument, NULL, 'a' },
	{ "background", no_argument, NULL, 'd' },
	{ "background-wait", no_argument, NULL, 'D' },
	{ "verbose", no_argument, NULL, 'v' },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ "txt", no_argument, NULL, TXT },
	{ "txt-lossy", no_argument, NULL, TXT_LOSSY },
	{ "no-clobber", no_argument, NULL, NO_CLOBBER },
	{ "notify-fd", required_argument, NULL, NOTIFY_FD },
	{ "add-attribute", required_argument, NULL, ADD_ATTRIBUTE },
	{ "add-note", required_argument, NULL, ADD_ATTRIBUTE },
	{ "alert-id", required_argument, NULL, ALERT_ID },
	{ "config-id", required_argument, NULL, CONFIG_ID },
	{ "config-uid", required_argument, NULL, CONFIG_UID },
	{ "subscription-id", required_argument, NULL, SUBSCRIPTION_ID },
	{ "name", required_argument, NULL, NAME },
	{ "compress", required_argument, NULL, COMPRESS },
	{ "pid", required_argument, NULL, PID },
	{ "only-command", no_argument, NULL, ONLY_COMMAND },
	{ "cgroup", required_argument, NULL, CGROUP },
	{ "profile", optional_argument, NULL, PROFILE },
	{ "probe", required_argument, NULL, PROBE },
	{ "stacks", no_argument, NULL, STACKS },
	{ "trigger-on", required_argument, NULL, TRIGGER_ON },
	{ "wait-for-producers", required_argument, NULL, WAIT_FOR_PRODUCERS },
	{ "lazy", no_argument, NULL, LAZY },
	{ "persistent", required_argument, NULL, PERSISTENT },
	{ "filter", required_argument, NULL, FILTER },
	{ "exclude", required_argument, NULL, EXCLUDE },
	{ "function", required_argument, NULL, FUNCTION },
	{ "rotate-size", required_argument, NULL, ROTATE_SIZE },
	{ "rotate-time", required_argument, NULL, ROTATE_TIME },
	{ "keep", required_argument, NULL, KEEP },
	{ "sync", no_argument, NULL, SYNC },
	{ "on-snapshot", required_argument, NULL, ON_SNAPSHOT },
	{ "cpus", required_argument, NULL, CPUS },
	{ "priority", required_argument, NULL, PRIORITY },
	{ "strict", no_argument, NULL, STRICT },
	{ "report", no_argument, NULL, REPORT },
	{ "explain", no_argument, NULL, EXPLAIN },
	{ "no-guardrails", no_argument, NULL, NO_GUARDRAILS },
	{ "reset-guardrails", no_argument, NULL, RESET_GUARDRAILS },
	{ "version", no_argument, NULL, VERSION },
	{ "detach", required_argument, NULL, DETACH },
	{ "attach", required_argument, NULL, ATTACH },
	{ "stop", no_argument, NULL, STOP },
	{ "is_detached", required_argument, NULL, IS_DETACHED },
	{ "query", no_argument, NULL, QUERY },
	{ "query-raw", no_argument, NULL, QUERY_RAW },
	{ "long", no_argument, NULL, LONG },
	{ "clone", required_argument, NULL, CLONE },
	{ "clone-by-name", required_argument, NULL, CLONE },
	{ "clone-for-bugreport", no_argument, NULL, CLONE_FOR_BUGREPORT },
	{ "save-for-bugreport", no_argument, NULL, SAVE_FOR_BUGREPORT },
	{ "save-all-for-bugreport", no_argument, NULL, SAVE_ALL_FOR_BUGREPORT },
	{ "upload", no_argument, NULL, UPLOAD },
	{ "dropbox", required_argument, NULL, UPLOAD },
	{ 0 },
};

static int parse_integer(const char *text, long long least, long long most, long long *value,
			 struct error *err)
{
	char *end;

	errno = 0;
	*value = strtoll(text, &end, 10);
	if (errno || end == text || *end || *value < least || *value > most)
		return error_say(err, EINVAL, "'%s' is not a whole number from %lld to %lld", text,
				 least, most);
	return 0;
}

static int set_id(struct optional_number *id, long long most, struct error *err)
{
	long long value;
	int result = parse_integer(optarg, -most - 1, most, &value, err);

	*id = (struct optional_number){ true, value };
	return result;
}

static int set_remote(struct record_options *options, enum remote_action action, struct error *err)
{
	if (options->remote)
		return error_say(err, EINVAL, "one running recording can be addressed at a time");
	options->remote = action;
	options->remote_subject = optarg;
	return 0;
}

static int set_syntax(struct record_options *options, enum config_syntax syntax, struct error *err)
{
	if (options->syntax != CONFIG_BINARY && options->syntax != syntax)
		return error_say(err, EINVAL, "give --txt or --txt-lossy, not both");
	options->syntax = syntax;
	return 0;
}

static bool *switch_of(struct record_options *options, int option)
{
	const struct {
		int option;
		bool *value;
	} switches[] = {
		{ 'd', &options->background },
		{ 'D', &options->background_wait },
		{ 'v', &options->verbose },
		{ 'q', &options->quiet },
		{ 'h', &options->wants_help },
		{ VERSION, &options->wants_version },
		{ NO_CLOBBER, &options->no_clobber },
		{ LAZY, &options->lazy },
		{ ONLY_COMMAND, &options->only_command },
		{ STACKS, &options->stacks },
		{ SYNC, &options->sync },
		{ STRICT, &options->strict },
		{ REPORT, &options->report },
		{ EXPLAIN, &options->explain },
		{ NO_GUARDRAILS, &options->no_guardrails },
		{ RESET_GUARDRAILS, &options->reset_guardrails },
		{ STOP, &options->stop },
		{ CLONE_FOR_BUGREPORT, &options->for_bugreport },
	};

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		if (switches[i].option == option)
			return switches[i].value;
	return NULL;
}

static const char **text_of(struct record_options *options, int option)
{
	switch (option) {
	case 'c':
		return &options->config_path;
	case 'o':
		return &options->output_path;
	case PERSISTENT:
		return &options->persistent;
	case CGROUP:
		return &options->cgroup;
	case NAME:
		return &options->name;
	case COMPRESS:
		return &options->compress;
	case ON_SNAPSHOT:
		return &options->on_snapshot;
	case DETACH:
		return &options->detach_key;
	default:
		return NULL;
	}
}

static int set_notify_fd(struct record_options *options, int fd, struct error *err)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return error_say(err, EBADF, "descriptor %d is not open for writing", fd);
	options->notify_fd = fd;
	return 0;
}

static int take_number(struct record_options *options, int option, struct error *err)
{
	long long value = 0;
	int result = parse_integer(optarg, option == NOTIFY_FD ? 0 : 1, INT_MAX, &value, err);

	if (result < 0)
		return result;
	if (option == NOTIFY_FD)
		return set_notify_fd(options, (int)value, err);
	if (option == PID)
		return ARRAY_PUSH(&options->pids, value) ? 0 : error_no_memory(err);
	options->keep = value;
	return 0;
}

static int set_profile(struct record_options *options, struct error *err)
{
	long long hz = DEFAULT_PROFILE_HZ;
	int result = optarg ? parse_integer(optarg, 1, MOST_PROFILE_HZ, &hz, err) : 0;

	options->profile_hz = hz;
	return result;
}

static int take_option(struct record_options *options, int option, struct error *err)
{
	switch (option) {
	case WORD:
		return ARRAY_PUSH(&options->words, optarg) ? 0 : error_no_memory(err);
	case 'a':
		return ARRAY_PUSH(&options->apps, optarg) ? 0 : error_no_memory(err);
	case ADD_ATTRIBUTE:
		if (*optarg == '\0' || *optarg == '=')
			return error_say(err, EINVAL, "the key is empty");
		return ARRAY_PUSH(&options->attributes, optarg) ? 0 : error_no_memory(err);
	case TRIGGER_ON:
		return ARRAY_PUSH(&options->trigger_on, optarg) ? 0 : error_no_memory(err);
	case PROBE:
		return ARRAY_PUSH(&options->probes, optarg) ? 0 : error_no_memory(err);
	case PROFILE:
		return set_profile(options, err);
	case FILTER:
		return ARRAY_PUSH(&options->filters, optarg) ? 0 : error_no_memory(err);
	case EXCLUDE:
		return ARRAY_PUSH(&options->exclusions, optarg) ? 0 : error_no_memory(err);
	case FUNCTION:
		return ARRAY_PUSH(&options->functions, optarg) ? 0 : error_no_memory(err);
	case 't':
		options->time_ns.is_set = true;
		return units_parse_time(optarg, &options->time_ns.value, err);
	case 'b':
		options->buffer_size.is_set = true;
		return units_parse_size(optarg, &options->buffer_size.value, err);
	case 's':
		options->file_size.is_set = true;
		return units_parse_size(optarg, &options->file_size.value, err);
	case WAIT_FOR_PRODUCERS:
		return units_parse_time(optarg, &options->wait_for_producers_ns, err);
	case ROTATE_SIZE:
		if (units_parse_size(optarg, &options->rotate_size, err) < 0)
			return -err->code;
		return options->rotate_size < SMALLEST_PIECE
			       ? error_say(err, EINVAL, "the least is 64kb")
			       : 0;
	case ROTATE_TIME:
		if (units_parse_time(optarg, &options->rotate_time_ns, err) < 0)
			return -err->code;
		return options->rotate_time_ns < SHORTEST_PIECE_NS
			       ? error_say(err, EINVAL, "the least is 100ms")
			       : 0;
	case KEEP:
	case PID:
	case NOTIFY_FD:
		return take_number(options, option, err);
	case CPUS:
		return placement_parse_cpus(&options->placement, optarg, err);
	case PRIORITY:
		return placement_parse_priority(&options->placement, optarg, err);
	case ALERT_ID:
		return set_id(&options->alert_id, INT64_MAX, err);
	case CONFIG_ID:
		return set_id(&options->config_id, INT64_MAX, err);
	case CONFIG_UID:
		return set_id(&options->config_uid, INT32_MAX, err);
	case SUBSCRIPTION_ID:
		return set_id(&options->subscription_id, INT64_MAX, err);
	case TXT:
		return set_syntax(options, CONFIG_TEXT, err);
	case TXT_LOSSY:
		return set_syntax(options, CONFIG_TEXT_LOSSY, err);
	case QUERY:
		return set_remote(options, REMOTE_QUERY, err);
	case CLONE:
		return set_remote(options, REMOTE_CLONE, err);
	case SAVE_FOR_BUGREPORT:
		return set_remote(options, REMOTE_SAVE_FOR_BUGREPORT, err);
	case SAVE_ALL_FOR_BUGREPORT:
		return set_remote(options, REMOTE_SAVE_ALL_FOR_BUGREPORT, err);
	case ATTACH:
		return set_remote(options, REMOTE_ATTACH, err);
	case IS_DETACHED:
		return set_remote(options, REMOTE_IS_DETACHED, err);
	case QUERY_RAW:
		return set_remote(options, REMOTE_QUERY_RAW, err);
	case UPLOAD:
		return error_say(err, ENOTSUP, "nothing is uploaded from here; use -o FILE");
	default:
		options->is_long |= option == LONG;
		return 0;
	}
}

bool record_options_write_to(const struct record_options *options, int fd)
{
	const char *path = options->output_path;
	struct stat trace;
	struct stat other;

	return path &&
	       (strcmp(path, "-") ? stat(path, &trace) : fstat(STDOUT_FILENO, &trace)) == 0 &&
	       fstat(fd, &other) == 0 && trace.st_dev == other.st_dev &&
	       trace.st_ino == other.st_ino && !S_ISCHR(trace.st_mode);
}

/* No event's name starts like a path, or ends like a config. */
static bool any_word_is(const struct record_options *options, bool (*is)(const char *word))
{
	for (size_t i = 0; i < options->words.count; i++)
		if (is(options->words.items[i]))
			return true;
	return false;
}

static bool is_path(const char *word)
{
	return word[strspn(word, ".")] == '/';
}

static bool is_config_name(const char *word)
{
	return config_syntax_of_path(word) == CONFIG_TEXT;
}

static bool is_number(const char *word)
{
	return *word && !word[strspn(word, "0123456789")];
}

static const char *find_conflict(const struct record_options *options)
{
	bool goes_to_background =
		options->background || options->background_wait || options->detach_key;
	bool goes_to_stdout = (options->output_path && strcmp(options->output_path, "-") == 0) ||
			      record_options_write_to(options, STDOUT_FILENO);
	bool rotates = options->rotate_size || options->rotate_time_ns;
	const struct {
		bool applies;
		const char *text;
	} conflicts[] = {
		{ options->profile_hz && any_word_is(options, is_number),
		  "a rate is joined to --profile by =, as in --profile=999" },
		{ options->config_path && (options->words.count || options->apps.count),
		  "with a config, events and apps belong in it; a command goes after --" },
		{ any_word_is(options, is_config_name), "a config goes after -c" },
		{ any_word_is(options, is_path),
		  "a path is no event; a config goes after -c, and a command after --" },
		{ options->remote && (options->words.count || options->command),
		  "events and a command belong to a new recording, not to a running one" },
		{ options->command && !options->command[0], "no command follows --" },
		{ options->only_command && !options->command, "--only-command needs -- COMMAND" },
		{ options->stop && options->remote != REMOTE_ATTACH,
		  "--stop needs --attach KEY; or use 'tracetap stop'" },
		{ options->for_bugreport && options->remote != REMOTE_CLONE,
		  "--clone-for-bugreport needs --clone or --clone-by-name" },
		{ options->remote == REMOTE_CLONE && !options->output_path,
		  "a clone needs -o FILE" },
		{ goes_to_background && goes_to_stdout,
		  "a background recording cannot write to stdout" },
		{ record_options_write_to(options, options->notify_fd),
		  "--notify-fd would put its byte into the trace" },
		{ options->report && (goes_to_stdout || goes_to_background),
		  "--report needs a file to read and a recording in the foreground" },
		{ options->on_snapshot && (rotates || goes_to_stdout),
		  "--on-snapshot needs snapshots that are named after -o FILE, without rotation" },
		{ rotates && options->trigger_on.count,
		  "--trigger-on takes snapshots of a ring, which a rotating recording does not "
		  "have" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++)
		if (conflicts[i].applies)
			return conflicts[i].text;
	return NULL;
}

static const char *long_name_of(int option, int index)
{
	for (int i = 0; index < 0 && long_options[i].name; i++)
		if (long_options[i].val == option)
			index = i;
	return index < 0 ? "" : long_options[index].name;
}

static int refuse_unknown(const struct record_options *options, const char *command, char **argv)
{
	char name[64] = "";
	struct suggestion nearest = { .typed = name };

	if (optopt == 0)
		sscanf(argv[optind - 1], "--%63[^=]", name);
	for (const struct option *known = long_options; *name && known->name; known++)
		suggestion_offer(&nearest, known->name);
	if (nearest.best)
		return cli_misuse(command, "--%s is no option, but --%s is", name, nearest.best);
	cli_bad_option(command, '?', argv);
	if (options->words.count && strcmp(command, "record") == 0)
		cli_say("if '%s' starts a command, put -- before it", options->words.items[0]);
	return EXIT_FAILED;
}

int record_options_parse(struct record_options *options, const char *command, int argc, char **argv)
{
	struct error err;

	*options = (struct record_options){ .syntax = CONFIG_BINARY, .notify_fd = -1 };
	for (optind = 0;;) {
		int next = MAX(optind, 1);
		int index = -1;
		int option = getopt_long(argc, argv, short_options, long_options, &index);

		if (option == -1) {
			options->command = next < argc ? argv + optind : NULL; /* it met "--" */
			return EXIT_OK;
		}
		if (option == '?')
			return refuse_unknown(options, command, argv);
		if (option == ':')
			return cli_bad_option(command, option, argv);
		if (switch_of(options, option))
			*switch_of(options, option) = true;
		else if (text_of(options, option) && !*optarg)
			return cli_misuse(command, "--%s is empty", long_name_of(option, index));
		else if (text_of(options, option))
			*text_of(options, option) = optarg;
		else if (take_option(options, option, &err) < 0)
			return cli_misuse(command, "--%s: %s", long_name_of(option, index),
					  err.text);
	}
}

int record_options_check(const struct record_options *options, const char *command)
{
	const char *conflict = find_conflict(options);

	return conflict ? cli_misuse(command, "%s", conflict) : EXIT_OK;
}

void record_options_release(struct record_options *options)
{
	free(options->words.items);
	free(options->apps.items);
	free(options->attributes.items);
	free(options->trigger_on.items);
	free(options->filters.items);
	free(options->exclusions.items);
	free(options->functions.items);
	free(options->probes.items);
	free(options->pids.items);
}
