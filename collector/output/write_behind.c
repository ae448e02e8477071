#include "collector/output/write_behind.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/libc.h"
#include "base/thread.h"

static void *run(void *context)
{
	struct write_behind *behind = context;

	for (off_t end = WRITE_BEHIND_STEP;; end += WRITE_BEHIND_STEP) {
		TEMP_FAILURE_RETRY(sem_wait(&behind->steps));
		if (behind->is_ending)
			return NULL;
		/* This starts writing the new step, and drops the earlier ones that are written. */
		posix_fadvise(behind->fd, 0, end, POSIX_FADV_DONTNEED);
	}
}

static bool start(struct write_behind *behind, int fd)
{
	struct stat status;
	struct error ignored;

	behind->fd = fd;
	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       sem_init(&behind->steps, 0, 0) == 0 &&
	       thread_start(&behind->thread, "tracetap-disk", run, behind, &ignored) == 0;
}

void write_behind_follow(struct write_behind *behind, int fd, uint64_t size)
{
	while (size >= behind->released + WRITE_BEHIND_KEPT + WRITE_BEHIND_STEP) {
		if (!behind->released)
			behind->is_running = start(behind, fd);
		if (behind->is_running)
			sem_post(&behind->steps);
		behind->released += WRITE_BEHIND_STEP;
	}
}

void write_behind_end(struct write_behind *behind)
{
	if (!behind->is_running)
		return;
	behind->is_ending = true;
	sem_post(&behind->steps);
	pthread_join(behind->thread, NULL);
	sem_destroy(&behind->steps);
	behind->is_running = false;
}
