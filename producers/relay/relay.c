#include "producers/relay/relay.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"
#include "producers/listener.h"
#include "producers/relay/members.h"
#include "producers/waiting.h"

#define OOM_SCORE_FILE "/proc/self/oom_score_adj"

struct relay_process {
	struct relay relay;
	struct socket_listener listener;
	struct watch signals;
	bool is_asked_to_end;
};

static void on_accepted(void *context, int fd)
{
	relay_accept(context, fd);
}

static void on_emptied(struct relay *relay)
{
	listener_close(&CONTAINER_OF(relay, struct relay_process, relay)->listener);
}

static void on_signal(void *context, uint32_t events)
{
	struct relay_process *process = context;

	(void)events;
	process->is_asked_to_end = true;
	watch_cancel(&process->signals);
}

/* It may outlive the recording that started it, so it keeps no pipe, lock or folder of that. */
static void let_go_of_starter(const char *socket_name)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);

	AUTO_DIR DIR *open_files = directory_open(AT_FDCWD, "/proc/self/fd");
	for (const struct dirent *entry; (entry = directory_next(open_files, "*"));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > RELAY_LISTENER_FD && fd != dirfd(open_files))
			close(fd);
	}
	if (strchr("/@", socket_name[0]) && chdir("/") < 0)
		return;
}

/* A recording with large buffers offers to be killed first. The relay is small, and not its own. */
static void withdraw_from_oom_killer(void)
{
	char score[16] = "";

	if (file_read_into(AT_FDCWD, OOM_SCORE_FILE, score, sizeof(score)) <= 0 ||
	    strtol(score, NULL, 10) <= 0)
		return;

	AUTO_FD int fd = open(OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
	file_write_all(fd, "0", 1);
}

static int catch_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	/* As after `pkill -USR1 tracetap`, which asks the recordings for a snapshot. */
	signal(SIGUSR1, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigprocmask(SIG_SETMASK, &set, NULL);
	return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/*
 * A service manager signals every process of a unit at once. The relay sees its starter out first,
 * and the other members then start another.
 */
static bool is_over(const struct relay_process *process)
{
	return !process->relay.members_present ||
	       (process->is_asked_to_end && !process->relay.starter);
}

int relay_main(int argc, char **argv)
{
	struct relay_process process = {
		.listener = { .accepted = on_accepted, .context = &process.relay },
		.signals = { .ready = on_signal, .context = &process },
	};
	struct relay *relay = &process.relay;
	struct error err;

	if (argc != 3 || fcntl(RELAY_MEMBER_FD, F_SETFL, O_NONBLOCK) < 0)
		return EXIT_FAILURE;
	prctl(PR_SET_NAME, RELAY_PROGRAM);
	let_go_of_starter(argv[1]);
	withdraw_from_oom_killer();

	AUTO_FD int signal_fd = catch_signals();
	struct loop *loop = loop_new(&err);
	if (!loop)
		return EXIT_FAILURE;
	relay_init(relay, loop);
	relay->emptied = on_emptied;
	waiting_programs_call(argv[1]);
	if (listener_open(&process.listener, loop, RELAY_LISTENER_FD, argv[1], &err) == 0 &&
	    watch_start(&process.signals, loop, signal_fd, EPOLLIN, &err) == 0)
		relay->starter = relay_add_member(relay, RELAY_MEMBER_FD,
						  strcmp(argv[2], RELAY_SERVICE_JOIN) == 0);
	while (!is_over(&process))
		loop_turn(loop);
	listener_close(&process.listener);
	relay_release(relay);
	watch_cancel(&process.signals);
	loop_free(loop);
	return EXIT_SUCCESS;
}
