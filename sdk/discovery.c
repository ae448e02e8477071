#include "sdk/discovery.h"

#include <errno.h>

#include "base/cleanup.h"
#include "protos/waiting.h"

#define MOST_CALLS 64

static char chosen[sizeof(((struct sockaddr_un *)0)->sun_path) + 1]; /* empty: a standard path */
static int waiting_fd = -1;
static ino_t waiting_inode;
static struct waiting_keys waiting_for;

void tracetap_discovery_init(void)
{
	strncpy(chosen, producer_socket_chosen() ?: "", sizeof(chosen) - 1);
}

static const char *socket_path(void)
{
	return chosen[0] ? chosen : producer_socket_standard();
}

bool tracetap_discovery_is_absent(void)
{
	const char *path = socket_path();

	return path[0] != '@' && access(path, F_OK) < 0 && errno == ENOENT;
}

int tracetap_discovery_connect(void)
{
	const char *path = socket_path();
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, path);

	if (!size)
		return -ENAMETOOLONG;
	/* A look in vain takes no descriptor, whose number the program may be counting on. */
	if (tracetap_discovery_is_absent())
		return -ENOENT;

	AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
		return -errno;
	return fd_take(&fd);
}

/* A daemon closes every descriptor, and the number may be its own by now. */
static bool is_open(void)
{
	struct stat status;

	if (waiting_fd >= 0 && (fstat(waiting_fd, &status) < 0 || !S_ISSOCK(status.st_mode) ||
				status.st_ino != waiting_inode))
		waiting_fd = -1;
	return waiting_fd >= 0;
}

int tracetap_discovery_listen(void)
{
	struct waiting_keys keys = waiting_keys_of(socket_path());
	struct sockaddr_un address;
	struct stat status;

	if (is_open() && keys.directory == waiting_for.directory)
		return waiting_fd;
	tracetap_discovery_close();

	AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || fstat(fd, &status) < 0 ||
	    bind(fd, (struct sockaddr *)&address, waiting_address(&address, keys, status.st_ino)) <
		    0)
		return -1;
	waiting_for = keys;
	waiting_inode = status.st_ino;
	waiting_fd = fd_take(&fd);
	return waiting_fd;
}

void tracetap_discovery_drain(void)
{
	for (int i = 0; i < MOST_CALLS && is_open() && recv(waiting_fd, &(char){ 0 }, 1, 0) > 0;
	     i++)
		continue;
}

void tracetap_discovery_interrupt(void)
{
	if (is_open())
		shutdown(waiting_fd, SHUT_RD);
}

void tracetap_discovery_close(void)
{
	if (is_open())
		fd_cleanup(&waiting_fd);
}
