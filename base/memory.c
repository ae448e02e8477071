#include "base/memory.h"

#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/macros.h"

#define NONE UINT64_MAX
/* MemAvailable counts the inodes of tracefs as reclaimable, and they are not. */
#define MOST_PINNED_SLAB (16 * MIB)

static const struct cgroup_files {
	const char *controller, *mount_point;
	const char *limits[2], *usage, *cache[2];
} cgroup_versions[] = {
	{ "::/",
	  "/sys/fs/cgroup",
	  { "memory.max", "memory.high" },
	  "memory.current",
	  { "\ninactive_file ", "\nactive_file " } },
	{ "memory:/",
	  "/sys/fs/cgroup/memory",
	  { "memory.limit_in_bytes" },
	  "memory.usage_in_bytes",
	  { "\ntotal_inactive_file ", "\ntotal_active_file " } },
};

static const char *read_text(const char *directory, const char *name, char text[static 4 * KIB])
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return file_read_into(AT_FDCWD, path, text, 4 * KIB) > 0 ? text : "";
}

static uint64_t number_after(const char *text, const char *label, uint64_t otherwise)
{
	const char *at = strstr(text, label);
	char *end;

	if (!at)
		return otherwise;
	at += strlen(label);
	uint64_t number = strtoull(at, &end, 10);
	return end == at ? otherwise : number;
}

static void limit_to(struct memory_room *room, uint64_t total, uint64_t used, const char *name)
{
	uint64_t available = total - MIN(total, used);

	if (available < room->available)
		*room = (struct memory_room){ total, available, name };
}

static void measure_cgroup(struct memory_room *room, const struct cgroup_files *files,
			   const char *directory)
{
	char text[4 * KIB];
	uint64_t limit = NONE;

	for (size_t i = 0; i < ARRAY_SIZE(files->limits) && files->limits[i]; i++) {
		uint64_t value =
			number_after(read_text(directory, files->limits[i], text), "", NONE);

		limit = MIN(limit, value);
	}
	/* Version 1 writes "no limit" as a number near 2^63. */
	if (limit > NONE / 4)
		return;

	uint64_t used = number_after(read_text(directory, files->usage, text), "", 0);
	const char *stat = read_text(directory, "memory.stat", text);
	uint64_t cache =
		number_after(stat, files->cache[0], 0) + number_after(stat, files->cache[1], 0);
	limit_to(room, limit, used - MIN(used, cache), "the cgroup's memory limit");
}

/* A container may see its own cgroup at the mount point, under the host's path in /proc. */
static void measure_cgroups(struct memory_room *room, const struct cgroup_files *files,
			    const char *root, const char *memberships)
{
	const char *line = strstr(memberships, files->controller);
	char directory[PATH_MAX];

	if (!line)
		return;
	const char *path = line + strlen(files->controller) - 1;
	size_t top = strlen(root) + strlen(files->mount_point);
	snprintf(directory, sizeof(directory), "%s%s%.*s", root, files->mount_point,
		 (int)strcspn(path, "\n"), path);
	for (char *end = strchr(directory, '\0'); end && (size_t)(end - directory) >= top;
	     end = strrchr(directory, '/')) {
		*end = '\0';
		measure_cgroup(room, files, directory);
	}
}

static uint64_t available_in(const char *meminfo)
{
	uint64_t kib = number_after(meminfo, "MemAvailable:", NONE);

	return kib == NONE ? NONE : kib * KIB;
}

uint64_t memory_machine_available(const char *root)
{
	char text[4 * KIB];

	return available_in(read_text(root, "proc/meminfo", text));
}

struct memory_room memory_measure(const char *root)
{
	struct memory_room room = { NONE, NONE, "the machine's memory" };
	struct rlimit addresses;
	char text[4 * KIB];

	const char *info = read_text(root, "proc/meminfo", text);
	uint64_t available = available_in(info);
	if (available != NONE) {
		uint64_t pinned =
			MIN(number_after(info, "SReclaimable:", 0) * KIB, MOST_PINNED_SLAB);

		room.total = number_after(info, "MemTotal:", 0) * KIB;
		room.available = available - MIN(available, pinned);
	}

	const char *memberships = read_text(root, "proc/self/cgroup", text);
	for (size_t i = 0; i < ARRAY_SIZE(cgroup_versions); i++)
		measure_cgroups(&room, &cgroup_versions[i], root, memberships);

	if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY)
		limit_to(&room, addresses.rlim_cur,
			 number_after(read_text(root, "proc/self/statm", text), "", 0) *
				 (uint64_t)getpagesize(),
			 "the address space limit (ulimit -v)");
	return room;
}
