/* The producer socket: taken only if no live service has it, and open to every user. */
#pragma once

#include <sys/stat.h>

#include "base/loop.h"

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

/* `name` is a path, or an abstract name after an @, and outlives the listener. */
int listener_open(struct socket_listener *listener, struct loop *loop, const char *name,
		  struct error *err);
void listener_close(struct socket_listener *listener); /* fine if it is not open */
