#include "ftrace/dynamic.h"

#include <inttypes.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define KPROBE_GROUP "tracetap"
#define NAME_PREFIX "tracetap_"
#define LOCK_PATH "instances"
#define RSS_EVENT "kmem/rss_stat"

static void remove_listed(int top, const char *path, const char *prefix, const char *command)
{
	AUTO_FREE char *listing = NULL;

	if (file_read(top, path, 16 * MIB, &listing) < 0)
		return;
	for (char *rest = listing, *line; (line = strsep(&rest, "\n"));) {
		/* "p:GROUP/NAME PLACE" or "NAME\tFIELDS" */
		line[strcspn(line, " \t")] = '\0';
		const char *name = strchr(line, ':') ? strchr(line, ':') + 1 : line;
		if (span_starts_with(span_of_text(name), prefix))
			tracefs_add(top, path, tracefs_path("%s%s\n", command, name).text);
	}
}

static void remove_events(int top, const char *prefix)
{
	remove_listed(top, "kprobe_events", tracefs_path(KPROBE_GROUP "/%s", prefix).text, "-:");
	remove_listed(top, "synthetic_events", prefix, "!");
}

void dynamic_clear_leftovers(int top)
{
	AUTO_FD int lock = tracefs_open_dir(top, LOCK_PATH);

	if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
		remove_events(top, NAME_PREFIX);
}

static void begin_defining(struct dynamic_events *dynamic)
{
	if (dynamic->prefix[0])
		return;
	snprintf(dynamic->prefix, sizeof(dynamic->prefix), NAME_PREFIX "%d_%08x_", getpid(),
		 (uint32_t)clock_boot_ns());
	dynamic->lock = tracefs_open_dir(dynamic->top, LOCK_PATH);
	TEMP_FAILURE_RETRY(flock(dynamic->lock, LOCK_SH));
}

void dynamic_release(struct dynamic_events *dynamic)
{
	if (!dynamic->prefix[0])
		return;
	remove_events(dynamic->top, dynamic->prefix);
	fd_cleanup(&dynamic->lock);
	dynamic->prefix[0] = '\0';
}

static int define_kprobe(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			 const char *function, bool on_return, enum event_role role)
{
	struct tracefs_path path =
		tracefs_path(KPROBE_GROUP "/%s%zu", dynamic->prefix, map_count(&plan->events));
	/* The number is how many calls may be under way at once; more are missed. */
	int result = tracefs_add(
		dynamic->top, "kprobe_events",
		tracefs_path("%s:%s %s\n", on_return ? "r1024" : "p", path.text, function).text);

	if (result < 0)
		return result;
	struct planned_event *event = ftrace_plan_add_event(plan, path.text, plan->home, NULL);
	if (!event)
		return -ENOMEM;
	event->role = role;
	event->probe = function;
	return 0;
}

int dynamic_define_kprobes(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			   struct notes *notes, struct error *err)
{
	MAP_FOR_EACH(struct planned_kprobe, kprobe, &plan->kprobes) {
		const char *function = plan_key(kprobe);
		bool is_slice = kprobe->on_entry && kprobe->on_return;
		int result = 0;

		begin_defining(dynamic);
		/* The return comes first: it is the likelier to be refused. */
		if (kprobe->on_return)
			result = define_kprobe(dynamic, plan, function, true,
					       is_slice ? EVENT_KPROBE_END : EVENT_KPROBE_INSTANT);
		if (kprobe->on_entry && result == 0)
			result =
				define_kprobe(dynamic, plan, function, false,
					      is_slice ? EVENT_KPROBE_BEGIN : EVENT_KPROBE_INSTANT);
		if (result == -ENOMEM)
			return error_no_memory(err);
		if (result == 0)
			continue;
		names_add(&plan->failed, function);
		notes_add(notes, NOTE_SHORTFALL, "kprobe_events: cannot probe %s: %s", function,
			  result == -ENOENT ? "this kernel has no such function"
					    : strerror(-result));
	}
	return 0;
}

bool dynamic_kprobe_stats(const struct dynamic_events *dynamic, FtraceKprobeStats *stats)
{
	AUTO_FREE char *profile = NULL;

	*stats = (FtraceKprobeStats)FTRACE_KPROBE_STATS__INIT;
	if (!dynamic->prefix[0] ||
	    file_read(dynamic->top, "kprobe_profile", 16 * MIB, &profile) < 0)
		return false;
	for (const char *at = profile; (at = strstr(at, dynamic->prefix)); at++) {
		int64_t hits;
		int64_t misses;

		if (sscanf(at, "%*s %" SCNd64 " %" SCNd64, &hits, &misses) != 2)
			continue;
		stats->has_hits = stats->has_misses = true;
		stats->hits += hits;
		stats->misses += misses;
	}
	return stats->has_hits;
}

bool dynamic_throttle_rss(struct dynamic_events *dynamic, struct ftrace_plan *plan,
			  struct instance *instance)
{
	struct planned_event *plain = map_find(&plan->events, RSS_EVENT, strlen(RSS_EVENT));

	if (instance->is_borrowed || !tracefs_has(dynamic->top, "synthetic_events"))
		return false;
	begin_defining(dynamic);

	struct tracefs_path name = tracefs_path("%srss", dynamic->prefix);
	struct tracefs_path definition = tracefs_path(
		"%s unsigned int mm_id; unsigned int curr; int member; long size\n", name.text);
	struct tracefs_path trigger =
		tracefs_path("hist:keys=mm_id,member:size=16384:bucket=size/0x80000:"
			     "onchange($bucket).trace(%s,mm_id,curr,member,size)\n",
			     name.text);
	if (tracefs_add(dynamic->top, "synthetic_events", definition.text) < 0 ||
	    tracefs_add(instance->dir, RSS_TRIGGER, trigger.text) < 0)
		return false;

	struct planned_event *throttled = ftrace_plan_add_event(
		plan, tracefs_path("synthetic/%s", name.text).text, plain->instance, NULL);
	if (!throttled)
		return false;
	throttled->alias = "rss_stat_throttled";
	ftrace_plan_remove_event(plan, plain);
	dynamic->throttles_rss = true;
	return true;
}

uint64_t dynamic_rss_dropped(const struct dynamic_events *dynamic, const struct instance *instance)
{
	AUTO_FREE char *table = NULL;

	if (!dynamic->throttles_rss ||
	    file_read(instance->dir, "events/" RSS_EVENT "/hist", 16 * MIB, &table) < 0)
		return 0;
	const char *dropped = strstr(table, "Dropped:");
	return dropped ? strtoull(dropped + strlen("Dropped:"), NULL, 10) : 0;
}
