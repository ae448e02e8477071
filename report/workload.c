#include "report/workload.h"

#include <fnmatch.h>

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_SIZE 64
#define POD_UID_SIZE 36
#define STATIC_POD_UID_SIZE 32

static bool matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, 0) == 0;
}

/* "docker-ID.scope", "cri-containerd-ID.scope", "crio-ID", a bare ID, and LXC's names. */
static struct span container_in(const char *part)
{
	size_t size = strlen(part) - (matches("*.scope", part) ? strlen(".scope") : 0);

	if (matches("lxc.payload.?*", part))
		return span_of_text(part + strlen("lxc.payload."));
	/* conmon watches a container from outside it. */
	if (size < CONTAINER_ID_SIZE || matches("*conmon*", part))
		return span_of(NULL, 0);

	const char *id = part + size - CONTAINER_ID_SIZE;
	bool is_id = strspn(id, HEX_DIGITS) == CONTAINER_ID_SIZE &&
		     (id == part || id[-1] == '-' || id[-1] == ':');
	return span_of(id, is_id ? CONTAINER_ID_SIZE : 0);
}

/* "podUID", or "kubepods-burstable-podUID.slice" with '_' for each '-'. */
static struct span pod_in(char *part)
{
	char *start = matches("pod*", part) ? part : strstr(part, "-pod");

	if (!start)
		return span_of(NULL, 0);
	start += start == part ? strlen("pod") : strlen("-pod");

	size_t size = strspn(start, HEX_DIGITS "-_");
	if (size != POD_UID_SIZE && size != STATIC_POD_UID_SIZE)
		return span_of(NULL, 0);
	for (char *mark = start; (mark = memchr(mark, '_', size - (size_t)(mark - start)));)
		*mark = '-';
	return span_of(start, size);
}

struct workload workload_of(struct name_pool *names, const struct name *path)
{
	struct workload found = { 0 };
	char text[LIMIT_NAME_LENGTH + 1];
	char *rest;

	*(char *)mempcpy(text, name_text(path), MIN(name_span(path).size, LIMIT_NAME_LENGTH)) =
		'\0';
	for (char *part = strtok_r(text, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		struct span container = container_in(part);
		struct span pod = pod_in(part);

		if (pod.size)
			found.names[WORKLOAD_POD] = name_of(names, pod);
		/* A unit inside a container is not one of this machine's. */
		if (container.size)
			found.names[WORKLOAD_CONTAINER] = name_of(names, container);
		else if (!found.names[WORKLOAD_CONTAINER] &&
			 (matches("?*.service", part) || matches("?*.scope", part) ||
			  matches("?*.socket", part) || matches("?*.mount", part)))
			found.names[WORKLOAD_UNIT] = name_of(names, span_of_text(part));
	}
	if (!found.names[WORKLOAD_POD] && !found.names[WORKLOAD_CONTAINER] &&
	    !found.names[WORKLOAD_UNIT] && name_span(path).size > 1)
		found.names[WORKLOAD_CGROUP] = path;
	return found;
}

const char *workload_level_name(enum workload_level level)
{
	static const char *const names[WORKLOAD_LEVELS] = { "pod", "container", "unit", "cgroup" };

	return names[level];
}

json_t *workload_json(struct name_pool *names, const struct cgroup *cgroup)
{
	const struct name *path = cgroup ? cgroup->path : NULL;
	struct workload workload = workload_of(names, path);

	return json_pack("{so so so so}", "cgroup", json_of_name(path), "unit",
			 json_of_name(workload.names[WORKLOAD_UNIT]), "container",
			 json_of_name(workload.names[WORKLOAD_CONTAINER]), "pod",
			 json_of_name(workload.names[WORKLOAD_POD]));
}
