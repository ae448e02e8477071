/* Starts the library's thread so that it takes nothing from the program's own. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* It has a small stack, no signals, and neither the caller's real-time priority nor its CPUs. */
bool tracetap_spawn(pthread_t *thread, void *(*run)(void *));
