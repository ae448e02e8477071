#include "perf/sampling/cpu_events.h"

#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "perf/sampling/sample_record.h"

#define TASK_RING_SIZE (256 * KIB)
#define SWITCH_RING_SIZE (512 * KIB)

static int add_event(struct cpu_events *events, const struct perf_counter *counter, int32_t tid,
		     int leader_fd, struct error *err)
{
	int fd = ARRAY_RESERVE(&events->fds, 1)
			 ? perf_counter_open(counter, tid, events->cpu, leader_fd, err)
			 : error_no_memory(err);

	if (fd >= 0)
		events->fds.items[events->fds.count++] = fd;
	return fd;
}

/* Every record then has a thread and a time. */
static struct perf_counter for_ring(struct perf_counter counter, size_t wake_after_bytes)
{
	counter.attributes.disabled = true;
	counter.attributes.sample_id_all = true;
	counter.attributes.sample_type |= SAMPLE_IDENTITY;
	counter.attributes.watermark = true;
	counter.attributes.wakeup_watermark = wake_after_bytes;
	return counter;
}

static struct perf_counter dummy_for_ring(size_t wake_after_bytes)
{
	return for_ring(perf_counter_software(PERF_COUNT_SW_DUMMY, "SW_DUMMY"), wake_after_bytes);
}

static struct perf_counter switch_records(void)
{
	struct perf_counter counter = dummy_for_ring(0);

	counter.attributes.context_switch = true;
	return counter;
}

static int add_ring(struct cpu_events *events, struct perf_ring ring, size_t size,
		    struct error *err)
{
	if (ring.fd < 0)
		return ring.fd;
	ring.cpu = events->cpu;
	if (perf_ring_map(&ring, size, err) < 0)
		return -err->code;
	events->rings[events->ring_count++] = ring;
	return 0;
}

static int add_redirected(struct cpu_events *events, struct perf_counter counter, int32_t tid,
			  const struct perf_ring *ring, struct error *err)
{
	counter.attributes.inherit = tid >= 0;

	int fd = add_event(events, &counter, tid, -1, err);
	if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return error_set(err, errno, "redirect %s", counter.name);
	return MIN(fd, 0);
}

/* Its every record wakes the reader, who has to open a program's files before they go. */
static int open_witness(struct cpu_events *events, const struct perf_settings *settings,
			struct error *err)
{
	struct perf_event_attr *attributes = &events->witness.attributes;

	events->witness = dummy_for_ring(1);
	attributes->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attributes->task = attributes->comm = attributes->comm_exec = settings->has_stacks;
	attributes->mmap = attributes->mmap2 = settings->has_stacks;
	events->witnessed_ns = 0;
	events->witness_fd = add_event(events, &events->witness, -1, -1, err);
	if (events->witness_fd < 0 || !settings->has_stacks)
		return MIN(events->witness_fd, 0);
	return add_ring(events,
			(struct perf_ring){ RING_OF_TASKS, .fd = events->witness_fd,
					    .attributes = attributes },
			TASK_RING_SIZE, err);
}

static int open_group(struct cpu_events *events, const struct sampler_settings *sampler,
		      uint8_t index, struct error *err)
{
	struct perf_counter *timebase = &events->timebases[index];

	*timebase = for_ring(sampler->timebase, sampler->ring_size / 4);

	int fd = events->group_fds[index] = add_event(events, timebase, -1, -1, err);
	/* Where CPUs differ in kind, each kind has counters of its own. */
	if (fd < 0)
		return fd == -ENODEV ? 0 : fd;
	for (size_t i = 0; i < sampler->follower_count; i++)
		if (add_event(events, &sampler->followers[i], -1, fd, err) < 0)
			return err->code != ENODEV
				       ? -err->code
				       : error_say(err, EINVAL,
						   "CPU %d lacks %s; leave it out with target_cpu",
						   events->cpu, sampler->followers[i].name);
	if (sampler->poll_period_ms)
		return 0;
	return add_ring(events,
			(struct perf_ring){ RING_OF_SAMPLES, index, .fd = fd,
					    .attributes = &timebase->attributes },
			sampler->ring_size, err);
}

/* A thread that blocks on one CPU can be woken on any. */
static int open_switches(struct cpu_events *events, const struct perf_settings *settings,
			 struct error *err)
{
	events->waking = dummy_for_ring(SWITCH_RING_SIZE / 4);
	if (settings->waking_tid_offset) {
		events->waking = for_ring(settings->waking, SWITCH_RING_SIZE / 4);
		events->waking.attributes.sample_period = 1;
		events->waking.attributes.sample_type |= PERF_SAMPLE_RAW;
	}
	return add_ring(events,
			(struct perf_ring){ RING_OF_SWITCHES,
					    .fd = add_event(events, &events->waking, -1, -1, err),
					    .attributes = &events->waking.attributes },
			SWITCH_RING_SIZE, err);
}

/* These two rings come last. */
static int open_blocked(struct cpu_events *events, const struct perf_settings *settings,
			struct error *err)
{
	uint8_t index = settings->blocked_sampler;
	const struct sampler_settings *sampler = &settings->samplers.items[index];
	struct perf_counter owner = dummy_for_ring(sampler->ring_size / 8);

	if (open_switches(events, settings, err) < 0)
		return -err->code;
	events->timebases[index] = for_ring(sampler->timebase, 0);
	return add_ring(events,
			(struct perf_ring){ RING_OF_SAMPLES, index,
					    .fd = add_event(events, &owner, -1, -1, err),
					    .attributes = &events->timebases[index].attributes,
					    .switches = &events->rings[events->ring_count - 1] },
			sampler->ring_size, err);
}

int cpu_events_follow(struct cpu_events *events, const struct perf_settings *settings, int32_t tid,
		      struct error *err)
{
	const struct perf_ring *blocks = &events->rings[events->ring_count - 1];
	int result = add_redirected(events, switch_records(), tid, blocks->switches, err);

	if (result == 0 &&
	    sampler_wants_cpu(&settings->samplers.items[blocks->sampler], events->cpu))
		result = add_redirected(events, events->timebases[blocks->sampler], tid, blocks,
					err);
	return result == -ESRCH ? 0 : result;
}

static int open_all(struct cpu_events *events, const struct perf_settings *settings, bool by_thread,
		    struct error *err)
{
	if (open_witness(events, settings, err) < 0)
		return -err->code;
	for (size_t i = 0; i < settings->samplers.count; i++) {
		const struct sampler_settings *sampler = &settings->samplers.items[i];

		events->group_fds[i] = -1;
		if (!sampler->is_blocked && sampler_wants_cpu(sampler, events->cpu) &&
		    open_group(events, sampler, i, err) < 0)
			return -err->code;
	}
	if (settings->blocked_sampler < 0)
		return 0;
	if (open_blocked(events, settings, err) < 0)
		return -err->code;
	return by_thread ? 0 : cpu_events_follow(events, settings, -1, err);
}

int cpu_events_open(struct cpu_events *events, const struct perf_settings *settings, bool by_thread,
		    struct error *err)
{
	int result = open_all(events, settings, by_thread, err);

	if (result < 0)
		cpu_events_close(events);
	return result;
}

void cpu_events_switch(const struct cpu_events *events, bool on)
{
	for (size_t i = 0; i < events->fds.count; i++)
		ioctl(events->fds.items[on ? i : events->fds.count - 1 - i],
		      on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void cpu_events_close(struct cpu_events *events)
{
	for (; events->ring_count; events->ring_count--)
		perf_ring_unmap(&events->rings[events->ring_count - 1]);
	for (; events->fds.count; events->fds.count--)
		close(events->fds.items[events->fds.count - 1]);
	free(TAKE(events->fds.items));
	events->fds.capacity = 0;
}

bool cpu_events_have_stopped(struct cpu_events *events)
{
	uint64_t reading[2] = { 0 }; /* the count and the time enabled */
	bool has_stopped = read(events->witness_fd, reading, sizeof(reading)) != sizeof(reading) ||
			   reading[1] == events->witnessed_ns;

	events->witnessed_ns = reading[1];
	return has_stopped;
}
