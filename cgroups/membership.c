#include "cgroups/membership.h"

#include <stdlib.h>

static bool lists_controller(struct span list, const char *controller)
{
	for (size_t at = 0; at < list.size;) {
		const uint8_t *comma = memchr(list.data + at, ',', list.size - at);
		size_t end = comma ? (size_t)(comma - list.data) : list.size;

		if (span_is(span_of(list.data + at, end - at), controller))
			return true;
		at = end + 1;
	}
	return false;
}

/* Where cgroup v1 is still mounted, the unified hierarchy may be unused, and systemd has its own.
 */
static int rank_of(struct span controllers, struct span path)
{
	if (path.size <= 1)
		return 0;
	if (!controllers.size)
		return 3;
	if (lists_controller(controllers, "name=systemd"))
		return 2;
	return lists_controller(controllers, "cpu");
}

struct membership membership_parse(const char *text)
{
	struct membership found = { .path = span_of_text("/") };
	bool has_own_cpu_hierarchy = false;
	int best_rank = 0;

	for (const char *line = text; *line; line += strspn(line, "\n")) {
		const char *end = line + strcspn(line, "\n");
		const char *first = memchr(line, ':', (size_t)(end - line));
		const char *second =
			first ? memchr(first + 1, ':', (size_t)(end - first - 1)) : NULL;
		int hierarchy = atoi(line);

		line = end;
		if (!second)
			continue;

		struct span controllers = span_of(first + 1, (size_t)(second - first - 1));
		struct span path = span_of(second + 1, (size_t)(end - second - 1));
		if (rank_of(controllers, path) > best_rank) {
			best_rank = rank_of(controllers, path);
			found.path = path;
			found.path_hierarchy = hierarchy;
		}
		if (lists_controller(controllers, "cpu") ||
		    (!controllers.size && !has_own_cpu_hierarchy)) {
			has_own_cpu_hierarchy = controllers.size;
			found.cpu_path = path;
			found.cpu_hierarchy = hierarchy;
		}
	}
	return found;
}
