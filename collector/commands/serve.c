/* tracetap serve, and the same under the name traced. */
#include <getopt.h>
#include <grp.h>

#include "base/cleanup.h"
#include "base/version.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/serve/server.h"

static const char usage[] =
	"Usage: tracetap serve [OPTIONS]\n"
	"\n"
	"Stands in for Perfetto's traced and traced_probes, so that the perfetto command,\n"
	"the SDK's system consumer and the UI's record page record with tracetap. It listens\n"
	"on $PERFETTO_CONSUMER_SOCK_NAME, or else where they look. Whoever may connect can\n"
	"trace the whole machine.\n"
	"\n"
	"      --group GROUP  let this group connect too; else only root may\n"
	"      --set-socket-permissions GROUP:MODE:GROUP:MODE\n"
	"                     as traced has it: the producer socket's, then the consumer's\n"
	"      --background   print the pid and go to the background, once it listens\n"
	"  -h, --help, --version\n"
	"\n"
	"Example:\n"
	"  sudo tracetap serve --group perfetto &\n"
	"  perfetto -t 10s -o t.pftrace sched\n";

/* Not getgrnam(), which loads libraries that the static file may not find. */
static int parse_group(const char *text, gid_t *group, struct error *err)
{
	AUTO_FILE FILE *groups = fopen("/etc/group", "re");
	const struct group *entry;
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	*group = (gid_t)number;
	if (*text >= '0' && *text <= '9' && !*end && number < (gid_t)-1)
		return 0;
	while (groups && (entry = fgetgrent(groups)))
		if (strcmp(entry->gr_name, text) == 0) {
			*group = entry->gr_gid;
			return 0;
		}
	return error_say(err, ENOENT, "/etc/group has no group '%s'; a number will do too", text);
}

static int parse_access(char **rest, gid_t *group, mode_t *mode, struct error *err)
{
	const char *name = strsep(rest, ":");
	const char *digits = strsep(rest, ":");
	char *end;

	*mode = digits ? strtoul(digits, &end, 8) : 0;
	if (!digits || end == digits || *end || *mode > 0777)
		return error_say(
			err, EINVAL,
			"--set-socket-permissions takes the form perfetto:0660:perfetto:0660");
	return parse_group(name, group, err);
}

static int parse_permissions(const char *text, struct server_options *options, struct error *err)
{
	AUTO_FREE char *copy = strdup(text);
	char *rest = copy;

	return parse_access(&rest, &options->producer_group, &options->producer_mode, err)
		       ?: parse_access(&rest, &options->group, &options->mode, err);
}

static int serve(const struct server_options *options, bool in_background)
{
	AUTO(readiness_release) struct readiness readiness;
	int status = EXIT_FAILED;
	struct error err;

	readiness_init(&readiness, -1);

	int side = in_background ? readiness_go_to_background(&readiness, true, &status, &err) : 1;
	if (side <= 0)
		return side < 0 ? cli_fail(&err) : status;
	return server_run(options, &readiness);
}

int command_serve(int argc, char **argv)
{
	enum {
		GROUP = 256,
		PERMISSIONS,
		BACKGROUND,
		VERSION
	};
	static const struct option known[] = {
		{ "group", required_argument, NULL, GROUP },
		{ "set-socket-permissions", required_argument, NULL, PERMISSIONS },
		{ "background", no_argument, NULL, BACKGROUND },
		{ "version", no_argument, NULL, VERSION },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct server_options options = { .group = (gid_t)-1,
					  .mode = 0600,
					  .producer_group = (gid_t)-1 };
	bool in_background = false;
	struct error err;

	for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
		switch (option) {
		case 'h':
		case VERSION:
			fputs(option == 'h' ? usage : "tracetap " TRACETAP_VERSION "\n", stdout);
			return cli_finish_output(EXIT_OK);
		case GROUP:
			options.mode = 0660;
			if (parse_group(optarg, &options.group, &err) < 0)
				return cli_fail(&err);
			break;
		case PERMISSIONS:
			if (parse_permissions(optarg, &options, &err) < 0)
				return cli_fail(&err);
			break;
		case BACKGROUND:
			in_background = true;
			break;
		default:
			return cli_bad_option("serve", option, argv);
		}
	}
	if (optind < argc)
		return cli_misuse("serve", "it takes no '%s'", argv[optind]);
	return serve(&options, in_background);
}
