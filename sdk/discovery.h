/*
 * Connecting to the recorder, and hearing when one starts: see protos/waiting.h. It needs the
 * library's lock.
 */
#pragma once

#include <stdbool.h>

/* Reads the environment, which is safe only on one of the program's own threads. */
void tracetap_discovery_init(void);
/* Whether there is plainly no recorder. */
bool tracetap_discovery_is_absent(void);
/* Returns a connected socket, or -errno. */
int tracetap_discovery_connect(void);

/* Returns a socket that a recorder makes readable when it starts, or -1. It stays this file's. */
int tracetap_discovery_listen(void);
/* Takes what made it readable. */
void tracetap_discovery_drain(void);
/* Makes it readable for good. */
void tracetap_discovery_interrupt(void);
void tracetap_discovery_close(void);
