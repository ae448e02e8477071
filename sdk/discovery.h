/* Connecting to the recorder, and sleeping until there is one. It needs the library's lock. */
#pragma once

#include <stdbool.h>

/* Reads the environment, which is safe only on one of the program's own threads. */
void tracetap_discovery_init(void);
void tracetap_discovery_after_fork(void);
/* Forgets its descriptor without closing it. */
void tracetap_discovery_disown(void);

/*
 * Returns a connected socket. Or returns -1, having begun to watch for one, with `*retry_ms` set
 * to when to try again even without news, or to -1.
 */
int tracetap_discovery_connect(int *retry_ms);
/* Only begins to watch. */
void tracetap_discovery_watch(void);

int tracetap_discovery_fd(void); /* readable when there may be news; can be -1 */
bool tracetap_discovery_has_news(void);
