#include "sdk/barrier.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

bool tracetap_barrier_is_split;

static long membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

void tracetap_barrier_init(void)
{
	long commands = membarrier(MEMBARRIER_CMD_QUERY);

	__atomic_store_n(&tracetap_barrier_is_split,
			 commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED,
			 __ATOMIC_RELAXED);
}

void tracetap_barrier_heavy(void)
{
	__sync_synchronize();
	if (!__atomic_load_n(&tracetap_barrier_is_split, __ATOMIC_RELAXED))
		return;
	/* Registering waits for an RCU grace period, which a program's start should not. */
	if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
	    membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
		return;
	/* The program has sandboxed itself since. No store stays unseen for this long. */
	__atomic_store_n(&tracetap_barrier_is_split, false, __ATOMIC_SEQ_CST);
	nanosleep(&(struct timespec){ .tv_nsec = 20 * NS_PER_MS }, NULL);
}
