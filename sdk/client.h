/* The producer's side of a conversation with a recorder. All of it needs the library's lock. */
#pragma once

#include <stdbool.h>

bool tracetap_client_open(int fd); /* close it even after a failure */
/* Ends its recordings too. Drops the lock. */
void tracetap_client_close(void);
void tracetap_client_after_fork(void);

/* Acts on what has arrived. False once the connection is over. Drops the lock. */
bool tracetap_client_receive(void);
/* Sends what is due. Returns in how many ms to come back, or -1 for when woken. */
int tracetap_client_send(void);
/* Whether the recordings that were running at the time of connecting have all begun. */
bool tracetap_client_is_ready(void);

/* For the program's threads. */
void tracetap_client_categories_changed(void);
void tracetap_client_threads_changed(void);
void tracetap_client_report_drops(void);
int tracetap_client_trigger(const char *name);
