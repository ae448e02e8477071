#include <getopt.h>
#include <sys/sysinfo.h>
#include <tracefs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/units.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/output/target.h"
#include "collector/session/loss_report.h"
#include "ftrace/crash/decode.h"
#include "ftrace/crash/store.h"
#include "trace/attribute.h"

static const char usage[] =
	"Usage: tracetap recover -o FILE\n"
	"\n"
	"Writes what a persistent buffer kept of the previous boot as a trace. Record into one\n"
	"with --persistent INSTANCE. The exit status is 2 if there is nothing to recover.\n"
	"\n"
	"  -o, --out FILE  where the trace goes; - is stdout\n"
	"  -h, --help      show this help\n"
	"\n"
	"Example:\n"
	"  sudo tracetap recover -o crash.pftrace && sudo tracetap dump crash.pftrace | tail\n";

static int rescue_instance(const char *name, void *context)
{
	struct error err;

	if (crash_store_rescue(name, &err) < 0)
		*(struct error *)context = (error_wrap(&err, "%s", name), err);
	return 0;
}

/* A kernel may discard a CPU's part of the buffer at boot, and keeps no count of that. */
static void warn_of_empty_cpus(const CrashFile *file, struct notes *notes)
{
	unsigned with_pages = 0, online = get_nprocs();

	for (size_t i = 0; i < file->n_page; i++)
		with_pages += !i || file->page[i]->cpu != file->page[i - 1]->cpu;
	if (with_pages < online)
		notes_add(notes, NOTE_WARNING,
			  "the buffer has no records of %u of the %u CPUs; they had no events, or "
			  "the kernel did not keep them",
			  online - with_pages, online);
}

static int make_packets(const CrashFile *file, const struct session_env *env, slice_list *slices,
			struct error *err)
{
	struct writer *writer = env->writer;
	struct sequence events;

	buffer_init(writer_buffer(writer, 0), writer_pool(writer), BUFFER_DISCARD, SIZE_MAX / 2);
	sequence_init(&events, writer, 0);
	if (crash_decode(file, &events, err) < 0)
		return -err->code;
	if (!file->boot_id)
		notes_add(
			env->notes, NOTE_WARNING,
			"the buffer was not armed by --persistent, so it is read with this boot's "
			"formats, and has no command lines, symbols or date");
	warn_of_empty_cpus(file, env->notes);
	notes_add(env->notes, NOTE_REMARK, "recovered after a reset: it ends where that boot did");
	loss_report_note(env);

	uint64_t serial = writer_begin_file(writer);
	writer_capture_begin(writer);
	attribute_write_number(writer_service_sequence(writer), "tracetap.begin", 1);
	crash_write_stats(writer_service_sequence(writer));
	loss_report_write(env);
	if (!writer_capture_end(writer, slices) || !writer_share(writer, serial, slices))
		return error_no_memory(err);
	writer_capture_begin(writer);
	attribute_write_number(writer_service_sequence(writer), "tracetap.end", 1);
	return writer_capture_end(writer, slices) ? 0 : error_no_memory(err);
}

static int write_trace(const CrashFile *file, const slice_list *slices, struct target *target,
		       struct error *err)
{
	if (target_open(target, err) < 0)
		return -err->code;

	int result = file_write_all(target->fd, file->packets.data, file->packets.len);
	for (size_t i = 0; result == 0 && i < slices->count; i++)
		result = file_write_all(target->fd, slices->items[i].block->data,
					slices->items[i].size);
	return result < 0 ? error_set(err, -result, "write %s", target->path)
			  : target_complete(target, err);
}

static int convert(const char *name, struct target *target, struct error *err)
{
	AUTO(notes_clear) struct notes notes = cli_notes();
	AUTO(crash_file_free) CrashFile *file = crash_store_load(name, err);
	struct session_env env = { .writer = file ? writer_new(1, err) : NULL, .notes = &notes };
	slice_list slices = { 0 };

	if (!env.writer)
		return -err->code;
	int result =
		make_packets(file, &env, &slices, err) ?: write_trace(file, &slices, target, err);
	const struct writer_totals *totals = writer_totals(env.writer);
	if (result == 0)
		cli_say("wrote %s: %s, %s events, %s lost", target->path,
			units_size(file->packets.len + slice_list_size(&slices)).text,
			units_count(totals->events).text,
			loss_report_text(loss_report_total(env.writer), totals->is_lower_bound)
				.text);
	slice_list_release(&slices);
	writer_free(env.writer);
	return result;
}

static int recover(struct target *target)
{
	struct error unrescued = { 0 };
	struct error err;

	if (!tracefs_open_top(&err))
		return cli_fail(&err);
	tracefs_instances_walk(rescue_instance, &unrescued);
	if (unrescued.code)
		cli_fail(&unrescued);

	struct saved_crash saved = crash_store_find();
	if (!saved.name[0] && !unrescued.code)
		cli_say("nothing to recover: no persistent buffer holds a previous boot's records");
	if (!saved.name[0])
		return unrescued.code ? EXIT_FAILED : EXIT_NO_OR_LATE;
	if (convert(saved.name, target, &err) < 0) {
		cli_fail(&err);
		cli_say("the records are kept for another try");
		return EXIT_FAILED;
	}
	/* Whoever reads a pipe may yet fail to store it. */
	if (target->is_direct && saved.waiting_count)
		crash_store_set_aside(saved.name);
	else if (!target->is_direct)
		crash_store_remove(saved.name);
	if (saved.waiting_count > 1)
		cli_say("that is the latest of %u crashes; run this again for the one before",
			saved.waiting_count);
	return unrescued.code ? EXIT_FAILED : EXIT_OK;
}

int command_recover(int argc, char **argv)
{
	static const struct option options[] = {
		{ "out", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct target target = TARGET_INIT;
	const char *path = NULL;
	struct error err;

	for (int option; (option = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return cli_finish_output(EXIT_OK);
		}
		if (option != 'o')
			return cli_bad_option("recover", option, argv);
		path = optarg;
	}
	if (!path || optind != argc)
		return cli_misuse("recover", "it takes -o FILE and nothing else");

	int status =
		target_prepare(&target, path, false, &err) < 0 ? cli_fail(&err) : recover(&target);
	target_close(&target, false);
	return status;
}
