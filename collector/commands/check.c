/* tracetap check: a recording's checks, without the recording. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/record/request.h"

static const char usage[] =
	"Usage: tracetap check [--txt|--txt-lossy] [--strict] FILE|-\n"
	"\n"
	"Prints what a config would record on this machine and what it would not, and\n"
	"changes nothing. Exits 1 if it could not be recorded, and with --strict 3 if\n"
	"something is absent. The flags of 'tracetap record' that amend a config apply.\n";

static void print_plan(const struct plan *plan)
{
	static const char *const trigger_effects[] = {
		[TRIGGERS_START] = "starts the recording",
		[TRIGGERS_STOP] = "stops the recording",
		[TRIGGERS_SNAPSHOT] = "takes a snapshot",
	};
	static const char *const codecs[] = { "", ", with deflate", ", with zstd" };
	const TraceConfig *config = plan->config;

	printf("Would record %s%s", plan->duration_ms ? "for " : "until stopped",
	       plan->duration_ms ? units_time(plan->duration_ms * NS_PER_MS).text : "");
	printf(", %s%s\n", plan->streams ? "streaming to the file" : "writing the file at the end",
	       codecs[plan->compression.codec]);
	for (size_t i = 0; i < config->n_buffers; i++) {
		bool discards = config->buffers[i]->fill_policy ==
				TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__DISCARD;
		const char *keeps = discards ? "keeps the oldest data" : "keeps the newest data";

		printf("  buffer %zu: %s, %s\n", i,
		       units_size((uint64_t)config->buffers[i]->size_kb * KIB).text,
		       plan->streams ? "holds what the file has not taken yet" : keeps);
	}
	for (size_t i = 0; plan->trigger_mode && i < config->trigger_config->n_triggers; i++) {
		fputs("  trigger ", stdout);
		text_print_escaped(stdout, span_of_text(config->trigger_config->triggers[i]->name));
		printf(" %s\n", trigger_effects[plan->trigger_mode]);
	}
}

static void print_notes(const struct notes *notes, enum note_kind kind, const char *heading)
{
	MAP_FOR_EACH(struct note, note, &notes->kept) {
		if (note->kind != kind)
			continue;
		if (heading)
			printf("\n%s\n", TAKE(heading));
		fputs("  ", stdout);
		text_print_escaped(stdout, map_key(note));
		putchar('\n');
	}
}

static int explain(struct record_request *request, const struct record_options *options,
		   struct notes *notes, struct error *err)
{
	if (request_load(request, options, notes, err) < 0)
		return -err->code;
	if (request->config->n_activate_triggers) {
		puts("Would fire the triggers of activate_triggers, and record nothing");
		return 0;
	}
	if (request_check(request, options, notes, err) < 0)
		return -err->code;

	struct loop *loop = loop_new(err);
	struct session *session = loop ? session_new(&request->session, loop, err) : NULL;
	int result = session ? 0 : -err->code;
	if (session) {
		print_plan(&request->plan);
		session_explain(session, stdout);
	}
	session_free(session, NULL, NULL);
	loop_free(loop);
	return result;
}

int command_check(int argc, char **argv)
{
	AUTO(record_options_release) struct record_options options = { 0 };
	AUTO(notes_clear) struct notes notes = NOTES_INIT;
	AUTO(request_release) struct record_request request = { 0 };
	struct error err;

	if (record_options_parse(&options, "check", argc, argv) != EXIT_OK)
		return EXIT_FAILED;
	if (options.wants_help) {
		fputs(usage, stdout);
		return cli_finish_output(EXIT_OK);
	}
	if (options.words.count + !!options.config_path != 1)
		return cli_misuse("check", "name one config file");
	if (options.words.count)
		options.config_path = options.words.items[--options.words.count];
	if (record_options_check(&options, "check") != EXIT_OK)
		return EXIT_FAILED;

	int result = explain(&request, &options, &notes, &err);
	print_notes(&notes, NOTE_SHORTFALL, "Would not record");
	print_notes(&notes, NOTE_WARNING, "Warnings");
	int status =
		cli_finish_output(options.strict && notes.has_shortfall ? EXIT_SHORTFALL : EXIT_OK);
	return result < 0 ? cli_fail(&err) : status;
}
