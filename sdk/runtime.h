/* The library's own thread, and the lock on everything but the writing of events. */
#pragma once

#include <features.h>
#include <stdbool.h>

/* This model needs no call and no allocation, but only glibc allows it in dlopen(). */
#ifdef __GLIBC__
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL __thread
#endif

/*
 * Nothing waits for the recorder while holding the lock. False if the thread is inside the library
 * already, as a signal handler or a traced malloc() may be. Unlocking puts errno back.
 */
bool tracetap_runtime_lock(void);
void tracetap_runtime_unlock(void);
/* Lets go of the lock while `wait` runs. */
void tracetap_runtime_unlocked(void (*wait)(void));
/* Under the lock: whether tracetap_init() has done its waiting. */
bool tracetap_runtime_is_settled(void);

/* Ends the thread, until the next macro. False if there is none. */
bool tracetap_runtime_stop(void);

/* These two never wait. */
void tracetap_runtime_wake(void);
void tracetap_runtime_thread_added(void);
