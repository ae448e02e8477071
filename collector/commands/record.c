/* tracetap [record], which also answers to the perfetto command's flags. */
#include "base/cleanup.h"
#include "base/version.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/control/actions.h"
#include "collector/output/daily_quota.h"
#include "collector/record/recorder.h"

static const char usage[] =
	"Usage: tracetap [record] [OPTIONS] -o FILE [EVENT...] [-- COMMAND...]\n"
	"       tracetap [record] [OPTIONS] -o FILE -c CONFIG [-- COMMAND...]\n"
	"       tracetap report|explain|dump TRACE   read a trace in the terminal\n"
	"       tracetap open TRACE               open a trace in Perfetto's UI\n"
	"       tracetap diff GOOD BAD            say what changed between two traces\n"
	"       tracetap check|encode CONFIG      try a config here, or make it binary\n"
	"       tracetap convert -o OUT IN        turn a trace.dat into a trace\n"
	"       tracetap recover -o FILE          write the last moments before a crash\n"
	"       tracetap events [PATTERN]         list events and atrace categories\n"
	"       tracetap list|flush|snapshot|trigger|stop    control a recording\n"
	"       tracetap serve                    record for the perfetto command and the UI\n"
	"\n"
	"Records a trace that https://ui.perfetto.dev opens. Recording needs root. An\n"
	"EVENT is group/name, group/*, a bare name, an atrace category, or track_event\n"
	"for programs that use libtracetap or Perfetto's SDK. With none, it records\n"
	"scheduling, process lifecycle and markers. Each command has its own --help.\n"
	"\n"
	"Examples:\n"
	"  tracetap -t 5s -o t.pftrace --report\n"
	"  tracetap -t 10s -b 32mb -o t.pftrace sched freq irq/irq_handler_entry\n"
	"  tracetap -o build.pftrace --explain -- make -j8\n"
	"  tracetap -o files.pftrace --only-command --report pagecache -- ./service\n"
	"  tracetap -o app.pftrace track_event -- ./app\n"
	"  tracetap -c config.pbtxt -o t.pftrace\n"
	"  tracetap -D -t 0 --name flight -o ring.pftrace   # a flight recorder, then:\n"
	"  tracetap snapshot -o spike.pftrace flight\n"
	"  tracetap report spike.pftrace\n"
	"\n"
	"What to record:\n"
	"  -c, --config FILE|-     a TraceConfig; text if named .pbtxt, .pbtx, .txtpb,\n"
	"                          .textproto or .cfg, else binary\n"
	"      --txt, --txt-lossy  it is text; lossy drops unknown fields with a warning\n"
	"  -t, --time TIME         500ms, 10s (the default without -c), 5m; 0 until stopped\n"
	"  -b, --buffer SIZE       the ring that keeps the newest events (32mb)\n"
	"      --persistent NAME   also record into this instance, which survives a reset\n"
	"      --lazy              leave events in the kernel until a snapshot or the stop\n"
	"      --filter EVENT:EXPRESSION   record an event only where this holds\n"
	"      --exclude EVENT     leave out an event, or all that match a pattern\n"
	"      --function PATTERN  record these kernel functions and what they call\n"
	"  -a, --app NAME          switch on this program's ATRACE macros; * for all\n"
	"      --explain           all that it takes to say why something was slow, and\n"
	"                          say it afterwards\n"
	"      --profile[=HZ]      sample the call stacks on the CPUs, 99 times a second\n"
	"      --stacks            take the call stack of each thread that blocks\n"
	"      --probe [PATH:]FUNCTION   make each call a slice; without PATH, the kernel's\n"
	"      --pid PID           only this process and its children\n"
	"      --cgroup PATH       only this service or container, and all that joins it\n"
	"      --only-command      only COMMAND and its children\n"
	"      --wait-for-producers TIME   hold the start for programs to connect\n"
	"      --trigger-on EVENT[:FILTER] take a snapshot when a kernel event happens\n"
	"      --trigger-on 'slice:NAME>TIME'  or when a slice takes longer; also\n"
	"                                  'syscall:NAME>TIME' and 'wait[:THREAD]>TIME'\n"
	"\n"
	"Where it goes:\n"
	"  -o, --out FILE|-        may hold %F, %T, %Y, %y, %m, %d, %j, %H, %M, %S or %s\n"
	"      --no-clobber        refuse to replace a file\n"
	"  -s, --size SIZE         stream to the file, and stop at this size\n"
	"      --compress zstd|deflate|none\n"
	"      --rotate-size SIZE, --rotate-time TIME   stream to a series of files\n"
	"      --keep N            delete all but the newest N files of the series\n"
	"      --sync              stream, and have each write period reach the disk\n"
	"      --on-snapshot PROGRAM   run it with the path of each finished snapshot\n"
	"      --add-attribute KEY[=VALUE]   label the trace\n"
	"      --alert-id, --config-id, --config-uid, --subscription-id N   statsd's ids\n"
	"\n"
	"How it runs:\n"
	"      --name NAME         for the control commands; a second one is refused\n"
	"  -d, --background        print the pid and go to the background\n"
	"  -D, --background-wait   the same, but only once events are live\n"
	"      --notify-fd FD      write a zero byte there once events are live\n"
	"      --cpus LIST         keep all threads on these CPUs, such as 0,2-3\n"
	"      --priority LEVEL    of all threads: nice:N, fifo:N, rr:N, batch or idle\n"
	"      --report            print a report of the trace afterwards\n"
	"      --strict            exit 3 if anything was absent or lost\n"
	"      --no-guardrails, --reset-guardrails   ignore the limits; forget past use\n"
	"  -q, --quiet             print only warnings and errors\n"
	"  -v, --verbose           also print each flush and trigger\n"
	"  -h, --help, --version\n"
	"\n"
	"perfetto's spellings work too: --query, --clone PID, --clone-by-name NAME,\n"
	"--clone-for-bugreport, --save-for-bugreport, --save-all-for-bugreport,\n"
	"--detach KEY, --attach KEY [--stop], --is_detached KEY.\n"
	"\n"
	"SIGINT, SIGTERM and SIGHUP finish the trace, and SIGUSR1 takes a snapshot.\n";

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
