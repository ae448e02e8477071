#include "collector/record/readiness.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "collector/commands/cli.h"

#define START_TIMEOUT_MS 30000

/* The status byte of --notify-fd, as perfetto defines it. */
enum {
	STARTED = 0,
	NOT_STARTED = 1
};

void readiness_init(struct readiness *readiness, int notify_fd)
{
	const char *systemd_socket = getenv("NOTIFY_SOCKET");

	*readiness = (struct readiness){
		.notify_fd = notify_fd < 0 ? -1 : fcntl(notify_fd, F_DUPFD_CLOEXEC, 0),
		.starter_fd = -1,
		.systemd_socket = systemd_socket ? strdup(systemd_socket) : NULL,
	};
	if (notify_fd > STDERR_FILENO)
		close(notify_fd);
	unsetenv("NOTIFY_SOCKET");
}

static int await_background(pid_t pid, int fd)
{
	char status;
	int exit_status;

	if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, START_TIMEOUT_MS) == 0) {
		printf("%d\n", pid);
		cli_say("the recording has not started after %d s", START_TIMEOUT_MS / 1000);
		return EXIT_NO_OR_LATE;
	}
	if (read(fd, &status, 1) == 1 && status == STARTED) {
		printf("%d\n", pid);
		return EXIT_OK;
	}
	/* It has said why, if it could. Waiting lets the caller find the machine as it was. */
	if (waitpid(pid, &exit_status, 0) == pid && WIFSIGNALED(exit_status))
		cli_say("the recording was ended by a signal as it started: %s",
			strsignal(WTERMSIG(exit_status)));
	return EXIT_FAILED;
}

int readiness_go_to_background(struct readiness *readiness, bool wants_live, int *status,
			       struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "go to the background");
	AUTO_FD int read_fd = ends[0];
	AUTO_FD int write_fd = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_set(err, errno, "go to the background");
	if (pid > 0) {
		fd_cleanup(&write_fd);
		fd_cleanup(&readiness->notify_fd);
		*status = cli_finish_output(await_background(pid, read_fd));
		return 0;
	}
	setsid();
	/* At once, for a COMMAND would inherit them and keep `$(tracetap -d)` waiting. */
	AUTO_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	readiness->starter_fd = fd_take(&write_fd);
	readiness->starter_wants_live = wants_live;
	return 1;
}

static void tell(int *fd, char status)
{
	if (*fd >= 0)
		file_write_all(*fd, &status, 1);
	fd_cleanup(fd);
}

static void leave_starter(struct readiness *readiness)
{
	struct stat status;

	if (readiness->starter_fd < 0)
		return;
	/* A log file stays. A terminal will go away, and a pipe's reader would wait for us. */
	if (fstat(STDERR_FILENO, &status) < 0 || !S_ISREG(status.st_mode)) {
		dup2(STDOUT_FILENO, STDERR_FILENO);
		cli_switch_to_syslog();
	}
	if (chdir("/") < 0)
		cli_say("warning: leave the working directory: %s", strerror(errno));
	tell(&readiness->starter_fd, STARTED);
}

static void tell_systemd(struct readiness *readiness)
{
	static const char message[] = "READY=1";
	AUTO_FREE char *path = TAKE(readiness->systemd_socket);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!path || strlen(path) >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, strlen(path));
	if (*path == '@')
		address.sun_path[0] = '\0';
	AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

void readiness_waiting(struct readiness *readiness)
{
	tell_systemd(readiness);
	if (!readiness->starter_wants_live)
		leave_starter(readiness);
}

void readiness_ready(struct readiness *readiness)
{
	tell(&readiness->notify_fd, STARTED);
	tell_systemd(readiness);
	leave_starter(readiness);
}

void readiness_release(struct readiness *readiness)
{
	tell(&readiness->notify_fd, NOT_STARTED);
	tell(&readiness->starter_fd, NOT_STARTED);
	free(TAKE(readiness->systemd_socket));
}
