#include "producers/waiting.h"

#include <limits.h>
#include <sched.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/map.h"
#include "protos/waiting.h"

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* A socket stays in the namespace where it was made. */
static int new_socket_beside(int process_dir)
{
	AUTO_FD int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	AUTO_FD int other = openat(process_dir, "ns/net", O_RDONLY | O_CLOEXEC);

	if (own < 0 || other < 0 || setns(own, CLONE_NEWNET) < 0 || setns(other, CLONE_NEWNET) < 0)
		return -1;

	int fd = new_socket();
	setns(own, CLONE_NEWNET);
	return fd;
}

static void call_in_namespace(int process_dir, bool is_own, struct waiting_keys keys)
{
	AUTO_FILE FILE *table = fdopen(openat(process_dir, "net/unix", O_RDONLY | O_CLOEXEC), "r");
	char line[512];

	while (table && fgets(line, sizeof(line), table)) {
		char *name = strstr(line, " " WAITING_PREFIX);
		struct sockaddr_un address;

		if (!name || !waiting_name_matches(++name, keys))
			continue;
		name[strcspn(name, "\n")] = '\0';

		/* One for each, as unread calls count against the socket that sent them. */
		AUTO_FD int fd = is_own ? new_socket() : new_socket_beside(process_dir);
		sendto(fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address,
		       producer_socket_address(&address, name));
	}
}

static void visit_process(const char *name, struct map *namespaces, struct waiting_keys keys)
{
	char path[NAME_MAX + 16];
	struct stat space;
	bool is_new = false;

	snprintf(path, sizeof(path), "/proc/%s/ns/net", name);
	if (stat(path, &space) == 0)
		map_put(namespaces, &space.st_ino, sizeof(space.st_ino), &is_new);

	bool is_own = strcmp(name, "self") == 0;
	if (!is_new && !is_own)
		return;
	snprintf(path, sizeof(path), "/proc/%s", name);

	AUTO_FD int process_dir = open(path, O_PATH | O_CLOEXEC);
	call_in_namespace(process_dir, is_own, keys);
}

void waiting_programs_call(const char *socket_name)
{
	struct waiting_keys keys = waiting_keys_of(socket_name);
	struct map namespaces = MAP_OF(char);
	const struct dirent *process;

	visit_process("self", &namespaces, keys);

	/* An abstract name means another socket in each namespace. */
	AUTO_DIR DIR *processes =
		geteuid() == 0 && socket_name[0] != '@' ? directory_open(AT_FDCWD, "/proc") : NULL;
	while ((process = directory_next(processes, "[1-9]*")))
		visit_process(process->d_name, &namespaces, keys);
	map_clear(&namespaces, NULL);
}
