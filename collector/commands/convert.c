#include <getopt.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/units.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/output/output_name.h"
#include "collector/output/target.h"
#include "kernel/trace_dat/convert.h"
#include "report/progress.h"
#include "report/read/other_formats.h"

static const char usage[] =
	"Usage: tracetap convert -o OUT IN\n"
	"\n"
	"Turns trace-cmd's trace.dat, version 6 or 7, into a trace that Perfetto's UI opens.\n"
	"report, explain, dump and diff read a trace.dat as it is.\n"
	"\n"
	"  -o, --out FILE  where the trace goes; - is stdout\n"
	"  -h, --help      show this help\n"
	"\n"
	"Example:\n"
	"  tracetap convert -o trace.pftrace trace.dat\n";

struct converted_file {
	struct dat_conversion conversion;
	struct target target;
	struct progress progress;
	uint64_t size;
	bool is_open, has_failed;
};

static int write_packets(struct dat_conversion *conversion, struct span packets, struct error *err)
{
	struct converted_file *file = CONTAINER_OF(conversion, struct converted_file, conversion);
	int result = file->is_open ? 0 : target_open(&file->target, err);

	file->is_open = true;
	if (result == 0 &&
	    (result = file_write_all(file->target.fd, packets.data, packets.size)) < 0)
		error_set(err, -result, "write %s", file->target.path);
	file->has_failed = result < 0;
	file->size += packets.size;
	progress_update(&file->progress, "converting", conversion->bytes_read,
			conversion->file_size);
	return result;
}

static int check_input(int fd, const char *output, struct error *err)
{
	uint8_t bytes[4 * KIB];
	struct stat status;
	struct stat other;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, errno, "cannot open it");
	if (!S_ISREG(status.st_mode))
		return error_say(err, EINVAL,
				 "it is not a regular file, and a trace.dat is not read in order");
	if (stat(output, &other) == 0 && other.st_dev == status.st_dev &&
	    other.st_ino == status.st_ino)
		return error_say(err, EINVAL, "it is the output too");

	ssize_t got = pread(fd, bytes, sizeof(bytes), 0);
	struct span start = span_of(bytes, (size_t)MAX(got, 0));
	if (dat_has_magic(start))
		return 0;
	if (span_starts_with(start, "\x1f\x8b") || span_starts_with(start, "\x28\xb5\x2f\xfd"))
		return error_say(err, EINVAL, "it is packed as a whole; unpack it first");
	return error_say(err, EINVAL, "not a trace.dat: %s",
			 other_format_explain(start)
				 ?: span_starts_with(start, "\n")
				    ? "it may be a Perfetto trace already"
				    : "it does not start as one");
}

static int convert(struct converted_file *file, const char *input, const char *output,
		   struct error *err)
{
	AUTO_FD int fd = strcmp(input, "-") == 0 ? dup(STDIN_FILENO)
						 : open(input, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (check_input(fd, output, err) < 0)
		return error_wrap(err, "%s", input);
	if (target_prepare(&file->target, output, false, err) < 0)
		return -err->code;
	if (dat_convert(&file->conversion, fd, err) < 0)
		return file->has_failed ? -err->code : error_wrap(err, "%s", input);
	return target_complete(&file->target, err);
}

static int run(const char *input, const char *output)
{
	AUTO(notes_clear) struct notes notes = cli_notes();
	struct converted_file file = {
		.conversion = { write_packets, &notes },
		.target = TARGET_INIT,
		.progress.show = isatty(STDERR_FILENO) ? cli_show_live_line : NULL,
	};
	struct error err;

	output_name_check(output, &notes);

	int result = convert(&file, input, output, &err);

	progress_erase(&file.progress);
	if (result == 0)
		cli_say("wrote %s: %s, %s events, %s%s lost", file.target.path,
			units_size(file.size).text, units_count(file.conversion.events).text,
			file.conversion.may_have_lost_more ? "at least " : "",
			units_count(file.conversion.events_lost).text);
	target_close(&file.target, false);
	return result < 0 ? cli_fail(&err) : EXIT_OK;
}

int command_convert(int argc, char **argv)
{
	static const struct option options[] = {
		{ "out", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *output = NULL;

	for (int option; (option = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return cli_finish_output(EXIT_OK);
		}
		if (option != 'o')
			return cli_bad_option("convert", option, argv);
		output = optarg;
	}
	if (!output || argc - optind != 1)
		return cli_misuse("convert", "name the output with -o, and one trace.dat");
	return run(argv[optind], output);
}
