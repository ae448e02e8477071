#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/commands/reading.h"
#include "report/open/server.h"

#define TRACE_DAT_MAGIC "\x17\x08\x44tracing"

static const struct reading_command open_command = {
	.name = "open",
	.usage = "Usage: tracetap open [OPTION...] TRACE\n"
		 "Print a link that opens the trace in Perfetto's UI, and start a browser if\n"
		 "there is a desktop. The trace is served on 127.0.0.1 until it has been\n"
		 "fetched, and is not uploaded. The options set the part that is in view.\n"
		 "\n",
	.options = READING_PERIOD,
};

/* A browser may ask more than once, which a pipe cannot answer. */
static int make_seekable(struct opened_trace *trace, struct error *err)
{
	struct stat status;
	uint8_t bytes[64 * KIB];

	if (fstat(trace->fd, &status) == 0 && S_ISREG(status.st_mode))
		return 0;

	AUTO_FD int pipe = fd_take(&trace->fd);
	int result = trace->fd = memfd_create("trace", MFD_CLOEXEC);
	if (result < 0)
		result = -errno;
	for (ssize_t got; result >= 0 && (got = read(pipe, bytes, sizeof(bytes)));)
		result = got < 0 ? -errno : file_write_all(trace->fd, bytes, (size_t)got);
	if (result < 0)
		return error_set(err, -result, "read %s", trace->name);
	lseek(trace->fd, 0, SEEK_SET);
	return 0;
}

/* The UI reads more formats than tracetap does, so only what it surely cannot is refused. */
static int check_format(const struct opened_trace *trace, struct error *err)
{
	char start[16] = "";

	if (pread(trace->fd, start, sizeof(start) - 1, 0) <= 0)
		return error_say(err, EINVAL, "%s is empty", trace->name);
	if (span_starts_with(span_of_text(start), TRACE_DAT_MAGIC))
		return error_say(
			err, EINVAL,
			"%s is a trace.dat, which the UI does not read; use tracetap convert first",
			trace->name);
	return 0;
}

static int describe_view(struct opened_trace *trace, const struct report_options *options,
			 char *view, size_t size, struct error *err)
{
	struct focus focus;

	if (!options->focus.from.is_set && !options->focus.to.is_set)
		return 0;
	if (reading_start(trace, &open_command, options, err) < 0)
		return -err->code;

	struct replay *replay = replay_new(trace->reader, false);
	if (replay && focus_init(&focus, &options->focus, replay))
		snprintf(view, size, "visStart=%" PRId64 "&visEnd=%" PRId64, focus.period.first,
			 focus.period.last);
	replay_free(replay);
	*err = trace->reader->diagnostics.failure;
	return err->code ? error_wrap(err, "%s", trace->name) : 0;
}

static bool is_set(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value;
}

static void start_browser(char *link)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;

	/* Under sudo the desktop is another user's, and a browser should not run as root. */
	if ((!is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY")) ||
	    (geteuid() == 0 && is_set("SUDO_UID")) || posix_spawn_file_actions_init(&actions) != 0)
		return;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	int code = posix_spawnp(&pid, "xdg-open", &actions, NULL,
				(char *[]){ "xdg-open", link, NULL }, environ);
	if (code)
		cli_say("start xdg-open: %s; open the link yourself", strerror(code));
	posix_spawn_file_actions_destroy(&actions);
}

static void announce(const struct trace_server *server, const char *view)
{
	char link[512];

	if (server->port == UI_PORT)
		snprintf(link, sizeof(link), UI_ORIGIN "/#!/?url=http://127.0.0.1:%d%s%s%s",
			 UI_PORT, server->path, *view ? "&" : "", view);
	else
		snprintf(link, sizeof(link), "http://127.0.0.1:%d%s/relay%s%s", server->port,
			 server->path, *view ? "?" : "", view);
	puts(link);
	fflush(stdout);
	if (server->port != UI_PORT)
		cli_say("port %d is in use, so the link leads to a page with a button", UI_PORT);
	if (is_set("SSH_CONNECTION") || is_set("SSH_TTY"))
		cli_say("over ssh, first forward the port from your own machine: ssh -N -L "
			"%d:127.0.0.1:%d THIS_HOST",
			server->port, server->port);
	else
		start_browser(link);
	cli_say("serving the trace on 127.0.0.1:%d until it has been fetched; Ctrl-C gives up",
		server->port);
}

static int serve(struct opened_trace *trace, const struct report_options *options,
		 struct error *err)
{
	const char *slash = strrchr(trace->name, '/');
	struct trace_server server;
	char view[64] = "";

	if (make_seekable(trace, err) < 0 || check_format(trace, err) < 0 ||
	    describe_view(trace, options, view, sizeof(view), err) < 0 ||
	    trace_server_start(&server, trace->fd, slash ? slash + 1 : trace->name, err) < 0)
		return -err->code;
	announce(&server, view);

	int result = trace_server_run(&server, err);
	trace_server_stop(&server);
	return result;
}

int command_open(int argc, char **argv)
{
	struct report_options options;
	int status = reading_parse_options(&open_command, argc, argv, &options);
	struct opened_trace trace;
	struct error err;

	if (status != READING_GO_ON)
		return status;

	int result = reading_open(&trace, options.path, &err);
	if (result == 0)
		result = serve(&trace, &options, &err);
	reading_close(&trace);
	return result < 0 ? cli_fail(&err) : cli_finish_output(EXIT_OK);
}
