#include "collector/record/recorder.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pid_namespace.h"
#include "collector/commands/cli.h"
#include "collector/control/requests.h"
#include "collector/record/child.h"
#include "collector/record/progress.h"
#include "collector/record/snapshot_program.h"

/* sudo and timeout(1) deliver one signal twice. A later one means that the user insists. */
#define SAME_SIGNAL_NS NS_PER_S
#define OOM_SCORE_FILE "/proc/self/oom_score_adj"
#define OWN_MEMORY (8 * MIB)

struct recorder {
	const struct record_options *options;
	struct readiness *readiness;
	struct loop *loop;
	struct session *session;
	bool has_ended;
	struct error failure; /* code 0 if none */
	struct child child;
	struct snapshot_program on_snapshot;
	struct progress_line progress;
	struct watch signals;
	uint64_t first_signal_ns;
	char trace_path[PATH_MAX];
};

static void on_ending_signal(struct recorder *recorder, const struct signalfd_siginfo *info)
{
	uint64_t now = clock_boot_ns();

	/* The terminal has already signalled the whole group. */
	if (recorder->child.pid && !recorder->child.has_exited && info->ssi_code != SI_KERNEL)
		kill(recorder->child.pid, (int)info->ssi_signo);
	recorder->first_signal_ns = recorder->first_signal_ns ?: now;
	session_stop(recorder->session, FLUSH_BY_COMMAND_LINE);
	if (now - recorder->first_signal_ns > SAME_SIGNAL_NS &&
	    session_progress(recorder->session).state == SESSION_WRITING_OUT)
		session_abandon(recorder->session);
}

static void on_signal(void *context, uint32_t events)
{
	struct recorder *recorder = context;
	struct snapshot_request snapshot = { .flags.initiator = FLUSH_BY_COMMAND_LINE };
	struct signalfd_siginfo info;

	(void)events;
	while (read(recorder->signals.fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGUSR1)
			session_snapshot(recorder->session, &snapshot);
		else if (info.ssi_signo != SIGCHLD)
			on_ending_signal(recorder, &info);
		else if (child_poll(&recorder->child))
			session_stop(recorder->session, FLUSH_BY_COMMAND_LINE);
	}
}

int recorder_catch_signals(struct error *err)
{
	struct sigaction hangup;
	sigset_t set;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGCHLD);
	/* nohup */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);

	int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "catch signals") : fd;
}

/* The kernel picks the largest process, which may be a traced one that would fit without us. */
static void offer_to_be_killed_first(const struct recorder *recorder, const struct plan *plan)
{
	const struct record_options *options = recorder->options;
	char score[16] = "";

	/* Whoever waits for an OOM kill needs the recorder to outlive it. */
	for (size_t i = 0; i < options->trigger_on.count; i++)
		if (strstr(options->trigger_on.items[i], "oom") ||
		    strstr(options->trigger_on.items[i], "mark_victim"))
			return;
	if (plan->buffers_size + OWN_MEMORY < session_memory_limit(recorder->session) / 16 ||
	    file_read_into(AT_FDCWD, OOM_SCORE_FILE, score, sizeof(score)) <= 0 || atoi(score) != 0)
		return;

	AUTO_FD int fd = open(OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
	file_write_all(fd, "1000", 4);
}

/* Each CPU and each producer takes a file descriptor. */
void recorder_raise_file_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* After the fork, so that the command runs as it would have. */
static int claim_resources(struct recorder *recorder, struct error *err)
{
	const struct record_options *options = recorder->options;

	if (placement_apply_cpus(&options->placement, err) < 0 ||
	    (options->on_snapshot &&
	     snapshot_program_fork(&recorder->on_snapshot, options->on_snapshot, err) < 0) ||
	    placement_apply_priority(&options->placement, err) < 0)
		return -err->code;
	recorder_raise_file_limit();
	return 0;
}

static void on_snapshot_saved(void *context, const char *path)
{
	snapshot_program_run(&((struct recorder *)context)->on_snapshot, path);
}

static void on_waiting(void *context)
{
	readiness_waiting(((struct recorder *)context)->readiness);
}

static int on_live(void *context, struct error *err)
{
	struct recorder *recorder = context;

	return recorder->child.pid ? child_release(&recorder->child, err) : 0;
}

static void on_ready(void *context)
{
	struct recorder *recorder = context;

	readiness_ready(recorder->readiness);
	/* A command has the terminal to itself. */
	if (!recorder->child.pid && !recorder->options->quiet)
		progress_start(&recorder->progress, recorder->session, recorder->loop);
}

static void print_summary(const struct session_options *options, const char *summary)
{
	options->say("%s", summary);
	MAP_FOR_EACH(struct note, note, &options->notes->kept)
		if (note->kind == NOTE_REMARK)
			options->say("%s", note_text(note));
}

static void on_ended(void *context, const struct error *failure)
{
	struct recorder *recorder = context;

	recorder->has_ended = true;
	if (failure)
		recorder->failure = *failure;
}

static int run_to_end(struct recorder *recorder, struct error *err)
{
	struct session_hooks hooks = {
		.waiting = on_waiting,
		.live = on_live,
		.ready = on_ready,
		.snapshot_saved = on_snapshot_saved,
		.ended = on_ended,
		.context = recorder,
	};

	if (session_start(recorder->session, &hooks, err) < 0)
		return -err->code;
	while (!recorder->has_ended)
		loop_turn(recorder->loop);
	*err = recorder->failure;
	return -err->code;
}

static int record(struct recorder *recorder, const struct session_options *options, int signal_fd,
		  struct error *err)
{
	struct control_requests control = { .config = options->plan->config,
					    .detach_key = recorder->options->detach_key };
	char summary[PATH_MAX + 256] = "";

	recorder->session = control.session = session_new(options, recorder->loop, err);
	if (!recorder->session)
		return -err->code;
	offer_to_be_killed_first(recorder, options->plan);
	recorder->signals = (struct watch){ .ready = on_signal, .context = recorder };
	int result = watch_start(&recorder->signals, recorder->loop, signal_fd, EPOLLIN, err) ?: snapshot_program_watch(&recorder->on_snapshot, recorder->loop, options->notes, err)
		?: control_requests_listen(&control, recorder->loop, options->notes, err)
		?: run_to_end(recorder, err);
	progress_stop(&recorder->progress);
	watch_cancel(&recorder->signals);
	if (result == 0) {
		progress_summarize(recorder->session, summary, sizeof(summary));
		print_summary(options, summary);
		memcpy(recorder->trace_path, session_saved(recorder->session)->last_path, PATH_MAX);
	}
	control_requests_end(&control, result < 0 ? err : NULL, summary);
	return result;
}

static int fork_command(struct recorder *recorder, struct record_request *request,
			struct record_options *options, struct error *err)
{
	struct child_streams taken = { record_options_write_to(options, STDOUT_FILENO),
				       record_options_write_to(options, STDERR_FILENO) };

	if (child_fork(&recorder->child, options->command, taken, err) < 0)
		return -err->code;
	if (options->only_command && !ARRAY_PUSH(&options->pids, recorder->child.pid))
		return error_no_memory(err);
	if (pid_namespace_is_initial())
		request->session.sources.command_pid = recorder->child.pid;
	request->session.sources.pids = options->pids.items;
	request->session.sources.pid_count = options->pids.count;
	return 0;
}

/* The trace is finished, and signals are the command's business until it ends too. */
static void outlast_command(struct recorder *recorder, int signal_fd)
{
	struct signalfd_siginfo info;

	if (!recorder->child.pid)
		return;
	if (!recorder->options->quiet && recorder->child.gate_fd < 0 &&
	    !child_poll(&recorder->child))
		cli_say("the recording is over; waiting for %s to end", recorder->child.program);
	fd_cleanup(&recorder->child.gate_fd);
	fcntl(signal_fd, F_SETFL, 0);
	while (!child_poll(&recorder->child) &&
	       read(signal_fd, &info, sizeof(info)) == sizeof(info))
		if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGUSR1 &&
		    info.ssi_code != SI_KERNEL)
			kill(recorder->child.pid, (int)info.ssi_signo);
	child_wait(&recorder->child);
}

static int print_report(struct recorder *recorder, trace_printer print)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	return print(recorder->trace_path);
}

int recorder_run(struct record_request *request, struct record_options *options,
		 struct readiness *readiness, trace_printer print)
{
	struct recorder recorder = { .options = options,
				     .readiness = readiness,
				     .on_snapshot = SNAPSHOT_PROGRAM_INIT };
	AUTO_FD int signal_fd = -1;
	struct error err;
	int result = options->command ? fork_command(&recorder, request, options, &err) : 0;

	result = result ?: claim_resources(&recorder, &err);
	if (result == 0) {
		signal_fd = recorder_catch_signals(&err);
		recorder.loop = signal_fd < 0 ? NULL : loop_new(&err);
		result = recorder.loop ? record(&recorder, &request->session, signal_fd, &err)
				       : -err.code;
		snapshot_program_release(&recorder.on_snapshot);
		loop_free(recorder.loop);
	}
	if (result < 0)
		cli_fail(&err);
	readiness_release(readiness);
	outlast_command(&recorder, signal_fd);
	if (result < 0)
		return recorder.child.failed_to_run ? recorder.child.status : EXIT_FAILED;

	int status = print && *recorder.trace_path ? print_report(&recorder, print) : EXIT_OK;
	if (recorder.child.status || status)
		return recorder.child.status ?: status;
	return options->strict && request->session.notes->has_shortfall ? EXIT_SHORTFALL : EXIT_OK;
}
