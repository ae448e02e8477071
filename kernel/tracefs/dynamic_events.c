#include "kernel/tracefs/dynamic_events.h"

#include <inttypes.h>
#include <sys/file.h>
#include <tracefs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/span.h"

#define PROBE_GROUP "tracetap"
#define NAME_PREFIX "tracetap_"
#define LOCK_PATH "instances"
/* How many calls of a function may be under way at once; the returns of more are missed. */
#define MOST_ACTIVE_CALLS 1024

static void remove_events(const char *prefix)
{
	struct tracefs_dynevent **all = tracefs_dynevent_get_all(
		TRACEFS_DYNEVENT_KPROBE | TRACEFS_DYNEVENT_KRETPROBE | TRACEFS_DYNEVENT_UPROBE |
			TRACEFS_DYNEVENT_URETPROBE | TRACEFS_DYNEVENT_SYNTH,
		NULL);

	for (size_t i = 0; all && all[i]; i++) {
		AUTO_FREE char *group = NULL;
		AUTO_FREE char *name = NULL;
		enum tracefs_dynevent_type type =
			tracefs_dynevent_info(all[i], &group, &name, NULL, NULL, NULL);

		if (type == TRACEFS_DYNEVENT_UNKNOWN)
			group = name = NULL; /* it has freed them */
		else if (name && span_starts_with(span_of_text(name), prefix) &&
			 (type == TRACEFS_DYNEVENT_SYNTH || (group && !strcmp(group, PROBE_GROUP))))
			tracefs_dynevent_destroy(all[i], false);
	}
	tracefs_dynevent_list_free(all);
}

void dynamic_events_clear_leftovers(struct tracefs_instance *top)
{
	/* Most starts find neither group, and need not list anything. */
	if (!tracefs_has(top, "events/" PROBE_GROUP) && !tracefs_has(top, "events/synthetic"))
		return;
	AUTO_FD int lock = tracefs_open(top, LOCK_PATH, O_RDONLY);
	if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
		remove_events(NAME_PREFIX);
}

static struct tracefs_path next_name(struct dynamic_events *events)
{
	if (!events->prefix[0]) {
		snprintf(events->prefix, sizeof(events->prefix), NAME_PREFIX "%d_%08x_", getpid(),
			 (uint32_t)clock_boot_ns());
		events->lock = tracefs_open(events->top, LOCK_PATH, O_RDONLY);
		while (flock(events->lock, LOCK_SH) < 0 && errno == EINTR)
			continue;
	}
	return tracefs_path("%s%u", events->prefix, events->count++);
}

void dynamic_events_release(struct dynamic_events *events)
{
	if (!events->prefix[0])
		return;
	remove_events(events->prefix);
	fd_cleanup(&events->lock);
	events->prefix[0] = '\0';
}

static int create(struct tracefs_dynevent *event)
{
	int result = tracefs_dynevent_create(event) < 0 ? -errno : 0;

	tracefs_dynevent_free(event);
	return result;
}

/* Before Linux 4.12 the number is taken for no name at all, and the probe could not be removed. */
static bool takes_active_calls(struct tracefs_instance *top)
{
	AUTO_FREE char *readme = NULL;

	return tracefs_read(top, "README", &readme) > 0 && strstr(readme, "r[maxactive]");
}

static int add_kprobe(struct tracefs_instance *top, const struct probe_point *point,
		      const char *name)
{
	if (!point->on_return)
		return create(
			tracefs_kprobe_alloc(PROBE_GROUP, name, point->function, point->arguments));
	if (!takes_active_calls(top))
		return create(tracefs_kretprobe_alloc(PROBE_GROUP, name, point->function,
						      point->arguments, 0));
	/* libtracefs 1.6 puts two colons after the number. */
	return tracefs_add(top, "kprobe_events",
			   tracefs_path("r%d:" PROBE_GROUP "/%s %s %s\n", MOST_ACTIVE_CALLS, name,
					point->function, point->arguments ?: "")
				   .text);
}

static int add_uprobe(const struct probe_point *point, const char *name)
{
	/* The kernel would split the file's own name at a space, and cut it at a '#'. */
	AUTO_FD int file = open(point->file, O_PATH | O_CLOEXEC);

	if (file < 0)
		return -errno;
	return create((point->on_return ? tracefs_uretprobe_alloc : tracefs_uprobe_alloc)(
		PROBE_GROUP, name, tracefs_path("/proc/self/fd/%d", file).text, point->offset,
		point->arguments));
}

/* A return probe on a missing function is only called invalid, so this tries its entry. */
static bool kernel_lacks_function(struct dynamic_events *events, const struct probe_point *point,
				  const char *name, int code)
{
	struct probe_point entry = { .function = point->function };
	struct tracefs_path second = next_name(events);

	if (code == EINVAL && point->on_return) {
		name = second.text;
		code = -add_kprobe(events->top, &entry, name);
	}
	/* Newer kernels say EINVAL of any refusal, and leave the rest to their log. */
	return code == ENOENT ||
	       (code == EINVAL &&
		strstr(tracefs_complaint(events->top, "error_log", name, code).text,
		       "Invalid probed address or symbol"));
}

static int explain_refusal(struct dynamic_events *events, const struct probe_point *point,
			   const char *name, int code, struct error *err)
{
	if (code == ENOMEM)
		return error_no_memory(err);
	if (point->function && kernel_lacks_function(events, point, name, code))
		return error_say(err, ENOENT, "this kernel has no such function");
	if (point->function && code == EADDRNOTAVAIL)
		return error_say(err, code, "several of the kernel's functions have that name");
	struct tracefs_path reason = tracefs_complaint(events->top, "error_log", name, code);
	if (point->function && code == EINVAL)
		return error_say(err, code, "the kernel does not allow a probe there (%s)",
				 reason.text);
	return error_say(err, code, "%s", reason.text);
}

int dynamic_events_add_probe(struct dynamic_events *events, const struct probe_point *point,
			     struct tracefs_path *event, struct error *err)
{
	if (!tracefs_has(events->top, point->function ? "kprobe_events" : "uprobe_events"))
		return error_say(err, ENOTSUP, "this kernel has no %s",
				 point->function ? "kprobes (CONFIG_KPROBE_EVENTS)"
						 : "uprobes (CONFIG_UPROBE_EVENTS)");
	/* Anything else could add a command to the control file. */
	if (point->function && !tracefs_is_name(point->function, "_.:"))
		return error_say(err, EINVAL, "that is not the name of a kernel function");

	struct tracefs_path name = next_name(events);
	int result = point->function ? add_kprobe(events->top, point, name.text)
				     : add_uprobe(point, name.text);
	*event = tracefs_path(PROBE_GROUP "/%s", name.text);
	return result < 0 ? explain_refusal(events, point, name.text, -result, err) : 0;
}

/* libtracefs defines only those that join a start and an end event. */
int dynamic_events_add_synthetic(struct dynamic_events *events, const char *fields,
				 struct tracefs_path *event, struct error *err)
{
	if (!tracefs_has(events->top, "synthetic_events"))
		return error_say(err, ENOTSUP,
				 "this kernel has no synthetic events (CONFIG_SYNTH_EVENTS)");
	struct tracefs_path name = next_name(events);
	int result = tracefs_add(events->top, "synthetic_events",
				 tracefs_path("%s %s\n", name.text, fields).text);

	*event = tracefs_path("synthetic/%s", name.text);
	return result < 0 ? error_say(err, -result, "%s", strerror(-result)) : 0;
}

bool dynamic_events_count_kprobes(const struct dynamic_events *events, struct kprobe_counts *counts)
{
	AUTO_FREE char *profile = NULL;
	bool has_any = false;

	*counts = (struct kprobe_counts){ 0 };
	if (!events->prefix[0] || tracefs_read(events->top, "kprobe_profile", &profile) < 0)
		return false;
	for (const char *at = profile; (at = strstr(at, events->prefix)); at++) {
		struct kprobe_counts one;

		if (sscanf(at, "%*s %" SCNu64 " %" SCNu64, &one.hits, &one.misses) != 2)
			continue;
		has_any = true;
		counts->hits += one.hits;
		counts->misses += one.misses;
	}
	return has_any;
}
