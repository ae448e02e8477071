/* Connecting to the recorder, and sleeping until there is one. It needs the library's lock. */
#pragma once

#include <stdbool.h>

/* Reads the environment, which is safe only on one of the program's own threads. */
void tracetap_finder_init(void);
void tracetap_finder_after_fork(void);
/* Forgets its descriptor without closing it. */
void tracetap_finder_disown(void);

/*
 * Returns a connected socket. Or returns -1, having begun to watch for one, with `*retry_ms` set
 * to when to try again even without news, or to -1.
 */
int tracetap_finder_connect(int *retry_ms);
/* Only begins to watch. */
void tracetap_finder_watch(void);

int tracetap_finder_fd(void); /* readable when there may be news; can be -1 */
bool tracetap_finder_has_news(void);
