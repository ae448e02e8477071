/* What the library keeps for each thread that has written an event. */
#pragma once

#include <sys/types.h>

#include "sdk/barrier.h"
#include "sdk/recordings.h"
#include "sdk/runtime.h"
#include "sdk/writer.h"

#define MAX_THREADS (SHM_MAX_WRITER_ID / MAX_RECORDINGS)

/* Never freed: a thread that ends leaves this, with its sequences and chunks, to a later one. */
struct sdk_thread {
	uint32_t passes;  /* odd during an event */
	bool interrupted; /* a signal handler had to drop an event */
	bool taken;
	uint32_t index;
	struct sdk_thread *next;

	pid_t tid;
	uint32_t serial; /* differs for each thread that comes to hold this */
	uint64_t key;	 /* unique in the process */
	unsigned flags;
	char name[64]; /* empty unless the program gave one */
	char kernel_name[16];

	struct sdk_writer writers[MAX_RECORDINGS];
};

extern THREAD_LOCAL struct sdk_thread *tracetap_thread_self;

/* Sets up the calling thread. NULL if there is no memory or no writer id left for it. */
struct sdk_thread *tracetap_thread_attach(void);
void tracetap_thread_read_name(struct sdk_thread *self);

struct sdk_thread *tracetap_threads_first(void);
uint32_t tracetap_threads_count(void);
/* Whether an attach has failed since the last call. */
bool tracetap_threads_turned_away(void);
/* Waits for the event that this thread is in, if any. False if it seems stuck. Drops the lock. */
bool tracetap_thread_await(const struct sdk_thread *thread);
void tracetap_threads_after_fork(void);

static inline uint16_t thread_writer_id(uint32_t index, unsigned slot)
{
	return (uint16_t)(1 + index * MAX_RECORDINGS + slot);
}

/*
 * Writers are used only between these two. A recording is stopped by clearing its live bit and
 * then awaiting each thread; the barrier between means that one side always sees the other.
 */
static inline bool thread_enter(struct sdk_thread *thread)
{
	uint32_t passes = __atomic_load_n(&thread->passes, __ATOMIC_RELAXED);

	if (UNLIKELY(passes & 1)) {
		__atomic_store_n(&thread->interrupted, true, __ATOMIC_RELAXED);
		return false;
	}
	__atomic_store_n(&thread->passes, passes + 1, __ATOMIC_RELEASE);
	barrier_light();
	return true;
}

static inline void thread_leave(struct sdk_thread *thread)
{
	__atomic_store_n(&thread->passes, __atomic_load_n(&thread->passes, __ATOMIC_RELAXED) + 1,
			 __ATOMIC_RELEASE);
}
