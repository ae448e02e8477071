/* The directories for sockets, locks and state, where no other user can plant a file or a link. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum private_dir {
	PRIVATE_DIR_RUNTIME, /* $TRACETAP_RUNTIME_DIR or /run/tracetap: gone after a reboot */
	PRIVATE_DIR_STATE,   /* $TRACETAP_STATE_DIR or /var/lib/tracetap */
};

/* Whether the environment names it. */
bool private_dir_is_named(enum private_dir which);
const char *private_dir_path(enum private_dir which);
/* Creates the directory if need be. Returns its fd, or -EPERM if it is not ours alone. */
int private_dir_open(enum private_dir which, struct error *err);
