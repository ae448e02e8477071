/* tracetap [record], which also answers to the perfetto command's flags. */
#include "base/cleanup.h"
#include "base/version.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/control/actions.h"
#include "collector/output/daily_quota.h"
#include "collector/record/recorder.h"

static const char usage[] =
	"Usage: tracetap [record] [OPTION...] -o FILE [EVENT...] [-- COMMAND...]\n"
	"       tracetap report|explain|dump|diff|open|convert   read traces\n"
	"       tracetap list|flush|snapshot|trigger|stop        control a recording\n"
	"       tracetap events|check|encode|recover|serve       each has its own --help\n"
	"\n"
	"Records, as root, a trace that https://ui.perfetto.dev opens. An EVENT is\n"
	"group/name, group/*, an atrace category, or track_event for programs with an\n"
	"SDK. With none, it records scheduling, processes and markers.\n"
	"\n"
	"  tracetap -t 5s -o t.pftrace --report\n"
	"  tracetap -o build.pftrace --explain -- make -j8\n"
	"  tracetap -D -t 0 --lazy --name flight -o ring.pftrace    # a flight recorder\n"
	"  tracetap snapshot -o spike.pftrace flight\n"
	"\n"
	"  -o, --out FILE|-       the trace; the name may hold %F, %T and the like\n"
	"  -t, --time TIME        500ms, 10s (the default), 5m; 0 until stopped\n"
	"  -b, --buffer SIZE      the ring that keeps the newest events (32mb)\n"
	"  -c, --config FILE|-    a TraceConfig; text if named .pbtxt or with --txt\n"
	"  --explain, --report    say afterwards why it was slow; print a report\n"
	"  --profile[=HZ], --stacks   call stacks on the CPUs; of threads that block\n"
	"  --pid PID, --only-command, --cgroup PATH   record only these\n"
	"  --lazy                 leave events in the kernel until a snapshot or the stop\n"
	"  --trigger-on WHAT      take a snapshot at EVENT[:FILTER], 'slice:NAME>TIME',\n"
	"                         'syscall:NAME>TIME' or 'wait[:THREAD]>TIME'\n"
	"  -D, --background-wait  go to the background once events are live\n"
	"  --name NAME            for the control commands\n"
	"  --strict               exit 3 if anything was absent or lost\n"
	"\n"
	"More, in `man tracetap`:\n"
	"  events    --filter EVENT:EXPRESSION, --exclude EVENT, --function PATTERN,\n"
	"            --probe [PATH:]FUNCTION, -a/--app NAME, --wait-for-producers TIME\n"
	"  output    -s/--size SIZE, --compress zstd|deflate|none, --rotate-size SIZE,\n"
	"            --rotate-time TIME, --keep N, --sync, --persistent INSTANCE,\n"
	"            --on-snapshot PROGRAM, --no-clobber, --add-attribute KEY[=VALUE]\n"
	"  running   -d/--background, --notify-fd FD, --cpus LIST, --priority LEVEL,\n"
	"            --no-guardrails, --txt-lossy, -q/--quiet, -v/--verbose, --version\n"
	"  perfetto  --query, --clone, --clone-by-name, --clone-for-bugreport, --detach,\n"
	"            --attach, --stop, --is_detached, --save-for-bugreport, --alert-id,\n"
	"            --save-all-for-bugreport, --config-id, --config-uid,\n"
	"            --subscription-id, --reset-guardrails, -h/--help\n";

static int act_on_running(const struct record_options *options)
{
	const char *subject = options->remote_subject;

	switch (options->remote) {
	case REMOTE_CLONE:
		return action_snapshot(subject, options->output_path, options->no_clobber,
				       options->for_bugreport);
	case REMOTE_SAVE_FOR_BUGREPORT:
	case REMOTE_SAVE_ALL_FOR_BUGREPORT:
		return action_save_for_bugreport(options->output_path,
						 options->remote == REMOTE_SAVE_ALL_FOR_BUGREPORT);
	case REMOTE_ATTACH:
		return action_attach(subject, options->stop);
	case REMOTE_IS_DETACHED:
		return action_is_detached(subject);
	default:
		return action_query(options->remote == REMOTE_QUERY_RAW, options->is_long);
	}
}

static int refuse_without_output(const struct record_options *options)
{
	const char *meant = options->words.count ? command_nearest(options->words.items[0]) : NULL;

	if (meant)
		cli_say("there is no command '%s'; did you mean '%s'?", options->words.items[0],
			meant);
	return meant ? EXIT_FAILED : cli_misuse("record", "no output is named: add -o FILE");
}

static int print_explanation(char *path)
{
	return command_explain(2, (char *[]){ "explain", path, NULL });
}

static int print_report(char *path)
{
	return command_report(2, (char *[]){ "report", path, NULL });
}

static int print_both(char *path)
{
	int status = print_report(path);

	putchar('\n');
	return status ?: print_explanation(path);
}

static trace_printer printer_for(const struct record_options *options)
{
	/* In the background, or with the trace on stdout, there is nobody to tell. */
	if (!options->explain || options->background || options->background_wait ||
	    options->detach_key || record_options_write_to(options, STDOUT_FILENO))
		return options->report ? print_report : NULL;
	return options->report ? print_both : print_explanation;
}

static int record(struct record_options *options, struct readiness *readiness)
{
	AUTO(notes_clear) struct notes notes = cli_notes();
	AUTO(request_release) struct record_request request = { 0 };
	int status = EXIT_FAILED;
	struct error err;

	/* As under `adb exec-out`, where a message would land inside the trace. */
	if (record_options_write_to(options, STDERR_FILENO)) {
		notes.show = NULL;
		options->quiet = true;
	}
	if (request_load(&request, options, &notes, &err) < 0)
		return cli_fail(&err);
	if (request.config->n_activate_triggers)
		return action_activate_triggers(request.config->activate_triggers,
						request.config->n_activate_triggers);
	if (request_check(&request, options, &notes, &err) < 0)
		return cli_fail(&err);
	if (!request.session.files.path)
		return refuse_without_output(options);

	if (options->background || options->background_wait || options->detach_key) {
		int side = readiness_go_to_background(readiness, options->background_wait, &status,
						      &err);

		if (side <= 0)
			return side < 0 ? cli_fail(&err) : status;
	}
	return recorder_run(&request, options, readiness, printer_for(options));
}

int command_record(int argc, char **argv)
{
	AUTO(record_options_release) struct record_options options = { 0 };
	struct error err;

	if (argc == 1) {
		fputs(usage, stderr);
		return EXIT_FAILED;
	}
	if (record_options_parse(&options, "record", argc, argv) != EXIT_OK)
		return EXIT_FAILED;
	if (options.wants_help || options.wants_version) {
		fputs(options.wants_help ? usage : "tracetap " TRACETAP_VERSION "\n", stdout);
		return cli_finish_output(EXIT_OK);
	}
	if (record_options_check(&options, "record") != EXIT_OK)
		return EXIT_FAILED;
	if (options.reset_guardrails && daily_quota_reset(&err) < 0)
		return cli_fail(&err);
	if (options.remote)
		return act_on_running(&options);
	if (options.reset_guardrails && !options.output_path && !options.config_path)
		return EXIT_OK;

	AUTO(readiness_release) struct readiness readiness;
	readiness_init(&readiness, options.notify_fd);
	return record(&options, &readiness);
}
