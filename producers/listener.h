/* A service's socket, which is taken only if no live service has it. */
#pragma once

#include <sys/stat.h>

#include "base/loop.h"

/*
 * Returns a listening socket. `name` is a path, or an abstract name after an @, which has no mode.
 * A `group` of -1 is the process's own. EADDRINUSE: another service is there.
 */
int listener_bind(const char *name, mode_t mode, gid_t group, struct error *err);

struct socket_listener {
	void (*accepted)(void *context, int fd); /* takes the non-blocking fd */
	void *context;
	struct loop *loop; /* set while open */
	const char *name;
	int fd;
	struct stat file;
	struct watch watch;
	struct timer resume;
};

/* Takes the fd. Closing removes the file called `name`, which may be NULL and must last. */
int listener_open(struct socket_listener *listener, struct loop *loop, int fd, const char *name,
		  struct error *err);
void listener_close(struct socket_listener *listener); /* fine if it is not open */
