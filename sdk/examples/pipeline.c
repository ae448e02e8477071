/* The main thread hands out jobs, and two workers do them. */
#include <pthread.h>
#include <unistd.h>

#include <tracetap/track_event.h>

#define JOBS 20
#define WORKERS 2

TRACETAP_CATEGORY(jobs, "jobs", "Queueing and running jobs");

static const struct tracetap_track pipeline = { .name = "Pipeline" };
static const struct tracetap_track progress = { .name = "Progress", .unit_name = "%" };
static struct tracetap_track output = {
	.name = "Output",
	.unit = TRACETAP_UNIT_BYTES,
	.multiplier = 1024,
};

static int queue[2];

/* Jobs overlap, so each has a track of its own. The viewer packs them into a few rows. */
static struct tracetap_track track_of(int job)
{
	return (struct tracetap_track){ .name = "Jobs", .id = job, .parent = &pipeline };
}

static void *work(void *name)
{
	int job;

	tracetap_describe_thread(name, 0);
	while (read(queue[0], &job, sizeof(job)) == sizeof(job)) {
		struct tracetap_track track = track_of(job);

		TRACETAP_SLICE(jobs, "run", tracetap_int("job", job), tracetap_flow_end(job));
		usleep(2000);
		TRACETAP_COUNTER_ADD(jobs, &output, 4);
		TRACETAP_END(jobs, tracetap_on(&track));
	}
	return NULL;
}

static void submit(int job)
{
	struct tracetap_track track = track_of(job);

	TRACETAP_SLICE(jobs, "submit", tracetap_flow(job));
	TRACETAP_BEGIN(jobs, "job", tracetap_on(&track));
	if (write(queue[1], &job, sizeof(job)) < 0)
		tracetap_trigger("queue_failed");
	TRACETAP_COUNTER_DOUBLE(jobs, &progress, 100.0 * job / JOBS);
}

int main(void)
{
	static char names[WORKERS][16] = { "first worker", "second worker" };
	pthread_t workers[WORKERS];

	tracetap_init();
	tracetap_label_process("example");
	if (pipe(queue) < 0)
		return 1;
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, work, names[i]);
	for (int job = 1; job <= JOBS; job++) {
		submit(job);
		usleep(500);
	}
	close(queue[1]);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	TRACETAP_INSTANT(jobs, "finished");
	return 0;
}
