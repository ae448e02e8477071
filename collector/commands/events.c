/* tracetap events: this kernel's events and the atrace categories. */
#include <fnmatch.h>
#include <getopt.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/name_list.h"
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

struct listing {
	const char *pattern;
	struct names events;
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
	struct listing *listing = context;
	struct tracefs_path path = tracefs_path("%s/%s", group, name);

	if (matches(listing->pattern, path.text))
		names_add(&listing->events, path.text);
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

static size_t print_events(int top, const char *pattern, bool is_terminal)
{
	struct listing listing = { pattern };

	keep_event(&listing, "ftrace", "print");
	tracefs_each_event(top, "*", "*", keep_event, &listing);

	size_t count = listing.events.list.count;
	if (count)
		qsort(listing.events.list.items, count, sizeof(char *), compare_names);
	if (count && is_terminal)
		puts("Events:");
	for (size_t i = 0; i < count; i++)
		printf("%s%s\n", is_terminal ? "  " : "", listing.events.list.items[i]);
	names_clear(&listing.events);
	return count;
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
	AUTO_FD int top = tracefs_open_top(&err);

	if (top < 0) {
		fflush(stdout);
		return cli_fail(&err);
	}
	if (count + print_events(top, pattern, is_terminal) > 0)
		return cli_finish_output(EXIT_OK);
	cli_say("no event or category matches '%s'", pattern);
	return EXIT_FAILED;
}
