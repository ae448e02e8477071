/* tracetap events: this kernel's events and the atrace categories. */
#include <fnmatch.h>
#include <getopt.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/name_set.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "kernel/tracefs/tracefs.h"
#include "trace/atrace.h"

static const char usage[] =
	"Usage: tracetap events [PATTERN]\n"
	"\n"
	"Lists the atrace categories and this kernel's events, as a recording takes them.\n"
	"PATTERN is a part of a name, or a shell pattern for GROUP/NAME or NAME. Case is ignored.\n"
	"In a pipe the output is one name to a line.\n"
	"\n"
	"Examples:\n"
	"  sudo tracetap events ext4\n"
	"  sudo tracetap events 'sched/*_wak*'\n";

struct event_listing {
	const char *pattern;
	struct name_set events;
};

static bool matches(const char *pattern, const char *name)
{
	const char *slash = strchr(name, '/');

	if (!strpbrk(pattern, "*?["))
		return strcasestr(name, pattern);
	return fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
	       (slash && fnmatch(pattern, slash + 1, FNM_CASEFOLD) == 0);
}

static int keep_event(void *context, const char *group, const char *name)
{
	struct event_listing *listing = context;
	struct tracefs_path path = tracefs_path("%s/%s", group, name);

	if (matches(listing->pattern, path.text) && !name_set_add(&listing->events, path.text))
		return -ENOMEM;
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static size_t print_categories(const char *pattern, bool is_terminal)
{
	size_t count = 0;

	for (struct atrace_category category = { 0 }; atrace_next_category(&category);) {
		if (!matches(pattern, category.name))
			continue;
		if (is_terminal)
			printf("%s  %-14s %s\n", count ? "" : "Categories:\n", category.name,
			       category.subject);
		else
			puts(category.name);
		count++;
	}
	return count;
}

/* How many there are, or -code. */
static ssize_t print_events(const char *pattern, bool is_terminal, struct error *err)
{
	struct tracefs_instance *top = tracefs_open_top(err);
	struct event_listing listing = { pattern };
	AUTO_FREE char **names = NULL;

	if (!top)
		return -err->code;
	if (keep_event(&listing, "ftrace", "print") == 0 &&
	    tracefs_each_event(top, "*", "*", keep_event, &listing) == 0)
		names = name_set_array(&listing.events);

	size_t count = names ? name_set_count(&listing.events) : 0;
	if (count)
		qsort(names, count, sizeof(char *), compare_names);
	if (count && is_terminal)
		puts("Events:");
	for (size_t i = 0; i < count; i++)
		printf("%s%s\n", is_terminal ? "  " : "", names[i]);
	name_set_clear(&listing.events);
	return names ? (ssize_t)count : error_no_memory(err);
}

int command_events(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
	int option = getopt_long(argc, argv, ":h", options, NULL);
	struct error err;

	if (option == 'h') {
		fputs(usage, stdout);
		return cli_finish_output(EXIT_OK);
	}
	if (option != -1)
		return cli_bad_option("events", option, argv);
	if (argc - optind > 1)
		return cli_misuse("events", "there can be one pattern; quote it if it has a *");

	const char *pattern = optind < argc ? argv[optind] : "";
	bool is_terminal = isatty(STDOUT_FILENO);
	/* The categories need no permission, so completion offers them to anyone. */
	size_t count = print_categories(pattern, is_terminal);
	ssize_t event_count = print_events(pattern, is_terminal, &err);

	if (event_count < 0) {
		fflush(stdout);
		return cli_fail(&err);
	}
	if (count || event_count)
		return cli_finish_output(EXIT_OK);
	cli_say("no event or category matches '%s'", pattern);
	return EXIT_FAILED;
}
