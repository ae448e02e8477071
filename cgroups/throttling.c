#include "cgroups/throttling.h"

#include <limits.h>
#include <mntent.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "protos/numbers.h"

#define MOST_DEPTH 32

struct throttling_counters {
	uint64_t periods, ns;
	uint64_t polled_ns;
};

struct hierarchy_walk {
	struct throttling_poll *poll;
	struct builder *out;
	uint64_t now;
	char path[PATH_MAX];
};

bool throttling_poll_init(struct throttling_poll *poll, const char *mounts)
{
	FILE *table = setmntent(mounts, "re");
	char text[2 * PATH_MAX];
	struct mntent entry;

	*poll = (struct throttling_poll){ .counters = MAP_OF(struct throttling_counters) };
	while (table && getmntent_r(table, &entry, text, sizeof(text))) {
		bool is_own = strcmp(entry.mnt_type, "cgroup") == 0 && hasmntopt(&entry, "cpu");

		if (is_own || (!poll->mount_point && strcmp(entry.mnt_type, "cgroup2") == 0)) {
			free(poll->mount_point);
			poll->mount_point = strdup(entry.mnt_dir);
		}
		if (is_own)
			break;
	}
	if (table)
		endmntent(table);
	return poll->mount_point;
}

void throttling_poll_clear(struct throttling_poll *poll)
{
	free(poll->mount_point);
	map_clear(&poll->counters, NULL);
}

static uint64_t value_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void read_counters(struct hierarchy_walk *walk, int dir_fd)
{
	char text[1024];

	if (file_read_into(dir_fd, "cpu.stat", text, sizeof(text)) <= 0)
		return;

	struct throttling_counters now = { value_after(text, "\nnr_throttled "),
					   value_after(text, "\nthrottled_time ") +
						   value_after(text, "\nthrottled_usec ") *
							   NS_PER_US,
					   walk->now };
	struct throttling_counters *last =
		now.periods ? map_put(&walk->poll->counters, walk->path, strlen(walk->path), NULL)
			    : NULL;
	if (!last)
		return;
	/* It was removed and made again. */
	if (now.periods < last->periods || now.ns < last->ns)
		*last = (struct throttling_counters){ 0 };
	if (walk->poll->polled_ns && (now.periods > last->periods || now.ns > last->ns)) {
		size_t body = builder_open(walk->out, FIELD_Cgroups_throttling);

		builder_add_text(walk->out, FIELD_Cgroups_Throttling_path, walk->path);
		builder_add_number(walk->out, FIELD_Cgroups_Throttling_periods,
				   now.periods - last->periods);
		builder_add_number(walk->out, FIELD_Cgroups_Throttling_throttled_ns,
				   now.ns - last->ns);
		builder_add_number(walk->out, FIELD_Cgroups_Throttling_since_last_ns,
				   clock_boot_ns() - walk->poll->polled_ns);
		builder_close(walk->out, body);
	}
	*last = now;
}

static void walk_cgroup(struct hierarchy_walk *walk, int parent_fd, const char *name, int depth)
{
	AUTO_DIR DIR *listing = directory_open(parent_fd, name);
	size_t size = strlen(walk->path);

	if (!listing)
		return;
	/* In a container, the top of the mount is a cgroup with a quota like any other. */
	read_counters(walk, dirfd(listing));
	for (const struct dirent *entry;
	     depth < MOST_DEPTH && (entry = directory_next(listing, "*"));) {
		if (entry->d_type != DT_DIR)
			continue;
		snprintf(walk->path + size, sizeof(walk->path) - size, "%s%s", depth ? "/" : "",
			 entry->d_name);
		walk_cgroup(walk, dirfd(listing), entry->d_name, depth + 1);
	}
	walk->path[size] = '\0';
}

void throttling_poll_run(struct throttling_poll *poll, struct builder *out)
{
	struct hierarchy_walk walk = { poll, out, clock_boot_ns(), "/" };

	if (!poll->mount_point)
		return;
	walk_cgroup(&walk, AT_FDCWD, poll->mount_point, 0);
	MAP_FOR_EACH(struct throttling_counters, counters, &poll->counters)
		if (counters->polled_ns != walk.now)
			map_remove(&poll->counters, counters);
	poll->polled_ns = walk.now;
}
