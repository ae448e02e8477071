/* Serves one trace on 127.0.0.1, under a name that cannot be guessed, until it has been fetched. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The only port from which the UI's content security policy lets it fetch. */
#define UI_PORT 9001
#define UI_ORIGIN "https://ui.perfetto.dev"

struct trace_server {
	int listener, trace_fd;
	uint64_t trace_size;
	uint16_t port;
	char path[160]; /* "/SECRET/NAME"; with "/relay" after it, the page for other ports */
};

/* Listens on UI_PORT if that is free. `trace_fd` is a regular file's, and stays the caller's. */
int trace_server_start(struct trace_server *server, int trace_fd, const char *name,
		       struct error *err);
int trace_server_run(const struct trace_server *server, struct error *err);
void trace_server_stop(struct trace_server *server);
