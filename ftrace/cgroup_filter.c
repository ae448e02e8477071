#include "ftrace/cgroup_filter.h"

#include <sys/inotify.h>

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "protos/builder.h"
#include "trace/timestamp.h"

/* For what inotify does not show: clone3 can start a process in a cgroup. */
#define POLL_PERIOD_MS 50
#define MOST_MEMBERS 100000

struct cgroup_member {
	int32_t tid;
	uint64_t joined_ns, listed_ns;
};

struct cgroup_filter {
	struct setup *setup;
	struct timer timer;
	struct watch watch;
	int inotify;
	struct map members; /* by tid, the longest gone first */
	ARRAY(int32_t) joined;
	uint64_t now, last_ns;
};

static void watch_cgroup(void *context, const char *path)
{
	const struct cgroup_filter *filter = context;

	/* A write to its list of processes is a change to the directory. */
	inotify_add_watch(filter->inotify, path, IN_MODIFY | IN_CREATE | IN_ONLYDIR);
}

static void list_member(void *context, int32_t tid)
{
	struct cgroup_filter *filter = context;
	struct cgroup_member *member = map_put(&filter->members, &tid, sizeof(tid), NULL);

	if (!member)
		return;
	if (!member->tid || member->listed_ns < filter->last_ns) {
		if (!ARRAY_PUSH(&filter->joined, tid))
			return;
		*member = (struct cgroup_member){ tid, filter->now };
	}
	member->listed_ns = filter->now;
	map_touch(&filter->members, member);
}

/* Each write waits for a grace period, so those that the kernel has followed are left out. */
static void add_missing(struct cgroup_filter *filter, struct held_instance *instance,
			const char *path)
{
	AUTO_FREE char *listed = NULL;
	AUTO_FREE char *missing = NULL;
	struct map traced = MAP_OF(char);
	size_t size = 0;
	FILE *out = tracefs_read(instance->dir, path, &listed) > 0 && atoi(listed) > 0
			    ? open_memstream(&missing, &size)
			    : NULL;
	char *end = NULL;

	if (!out)
		return;
	for (const char *at = listed; at != end; at = *end ? end + 1 : end) {
		int32_t tid = (int32_t)strtol(at, &end, 10);

		map_put(&traced, &tid, sizeof(tid), NULL);
	}
	for (size_t i = 0; i < filter->joined.count; i++)
		if (!map_find(&traced, &filter->joined.items[i], sizeof(int32_t)))
			fprintf(out, "%d ", filter->joined.items[i]);
	map_clear(&traced, NULL);

	int result = fclose(out) != 0 ? -ENOMEM : size ? instance_add(instance, path, missing) : 0;
	if (result < 0)
		notes_add(filter->setup->env->notes, NOTE_SHORTFALL,
			  "some processes that joined the cgroup are not recorded: %s: %s", path,
			  strerror(-result));
}

static void follow(void *context)
{
	struct cgroup_filter *filter = context;
	struct setup *setup = filter->setup;
	uint64_t horizon = writer_horizon(setup->env->writer);

	filter->last_ns = filter->now;
	filter->now = clock_boot_ns();
	filter->joined.count = 0;
	cgroup_visit(setup->env->options->cgroup,
		     &(struct cgroup_visitor){ watch_cgroup, list_member, filter });
	for (size_t i = 0; filter->joined.count && i < setup->buffer_count; i++) {
		struct held_instance *instance = &setup->buffers[i].instance;

		if (instance->is_yielded)
			continue;
		add_missing(filter, instance, "set_event_pid");
		if (setup->plan->function_graph && !instance->name[0])
			add_missing(filter, instance, "set_ftrace_pid");
	}
	/* Now, as one that has gone by the next drain would pass for a member of its parent's. */
	if (filter->joined.count)
		setup->env->host->seen(setup->env->host,
				       &(struct seen){ .tids = filter->joined.items,
						       .tid_count = filter->joined.count });
	/* A streamed file is described at its end, whatever the horizon says by then. */
	for (struct cgroup_member *oldest;
	     (oldest = map_first(&filter->members)) && oldest->listed_ns < filter->now &&
	     map_count(&filter->members) >
		     (oldest->listed_ns < horizon ? MOST_MEMBERS / 10 : MOST_MEMBERS);)
		map_remove(&filter->members, oldest);
}

static void take_changes(void *context, uint32_t events)
{
	const struct cgroup_filter *filter = context;
	char changes[4096];

	(void)events;
	while (read(filter->inotify, changes, sizeof(changes)) > 0)
		continue;
	follow(context);
}

struct cgroup_filter *cgroup_filter_new(struct setup *setup, struct error *err)
{
	struct cgroup_filter *filter = malloc(sizeof(*filter));

	if (!filter)
		return error_no_memory(err), NULL;
	*filter = (struct cgroup_filter){ setup,
					  { follow, filter },
					  { take_changes, filter },
					  inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
					  MAP_OF(struct cgroup_member) };
	if (filter->inotify < 0)
		notes_add(
			setup->env->notes, NOTE_WARNING,
			"processes that join the cgroup are noticed up to %d ms late: inotify: %s",
			POLL_PERIOD_MS, strerror(errno));
	else if (watch_start(&filter->watch, setup->env->loop, filter->inotify, EPOLLIN, err) < 0)
		return cgroup_filter_free(filter), NULL;
	timer_every(&filter->timer, setup->env->loop, POLL_PERIOD_MS);
	follow(filter);
	return filter;
}

void cgroup_filter_stop(struct cgroup_filter *filter)
{
	if (!filter)
		return;
	timer_cancel(&filter->timer);
	watch_cancel(&filter->watch);
	fd_cleanup(&filter->inotify);
}

void cgroup_filter_free(struct cgroup_filter *filter)
{
	if (!filter)
		return;
	cgroup_filter_stop(filter);
	map_clear(&filter->members, NULL);
	free(filter->joined.items);
	free(filter);
}

static void write_traced(const struct cgroup_filter *filter, struct sequence *sequence,
			 const struct cgroup_member *member)
{
	uint8_t *out = sequence_reserve(sequence, 3 * TIMESTAMP_ROOM);
	uint8_t body[16];
	uint8_t *end = wire_put_number(body, FIELD_Cgroups_traced_tid, (uint64_t)member->tid);

	if (!out)
		return;
	out = timestamp_put(out, filter->setup->env->trace_config, member->joined_ns);
	sequence_commit(sequence,
			wire_put_bytes(out, FIELD_TracePacket_cgroups, body, (size_t)(end - body)),
			0);
}

void cgroup_filter_describe(struct cgroup_filter *filter, const struct extent *extent,
			    struct sequence *sequence)
{
	if (!filter)
		return;
	MAP_FOR_EACH(struct cgroup_member, member, &filter->members)
		if (member->tid &&
		    member->listed_ns + POLL_PERIOD_MS * NS_PER_MS >= extent->from_ns)
			write_traced(filter, sequence, member);
}
