#include "kernel/tracefs/instance.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/private_dir.h"
#include "base/span.h"

#define INSTANCE_PREFIX "tracetap-"
#define UNDO_PREFIX "ftrace-undo-"
#define CREATE_ATTEMPTS 8

static struct tracefs_path instance_path(const char *name)
{
	return name[0] ? tracefs_path("instances/%s", name) : tracefs_path(".");
}

/* An fd of the directory with its lock held. EWOULDBLOCK: a live recording has it. */
static int claim(int top, const char *name)
{
	AUTO_FD int dir = tracefs_open_dir(top, instance_path(name).text);

	if (dir < 0)
		return dir;
	if (flock(dir, LOCK_EX | LOCK_NB) < 0)
		return -errno;
	return tracefs_has(dir, "tracing_on") ? fd_take(&dir) : -ENOENT;
}

static void remove_instance(int top, int dir, const char *name)
{
	/* Some kernels free an instance while marker writers can still reach it. */
	tracefs_set(dir, "options/copy_trace_marker", "0");
	if (unlinkat(top, instance_path(name).text, AT_REMOVEDIR) == 0 || errno != EBUSY)
		return;
	/* A hist trigger with variables holds on to its instance. */
	tracefs_set(dir, RSS_TRIGGER, "");
	unlinkat(top, instance_path(name).text, AT_REMOVEDIR);
}

static int explain_refusal(int code, struct error *err)
{
	if (code == EACCES || code == EPERM || code == EROFS)
		return error_say(err, EPERM, "not permitted to create a tracefs instance; %s",
				 geteuid() ? "run as root (sudo)"
					   : "the kernel may be in lockdown, or tracefs read-only");
	if (code == ENOENT)
		return error_say(err, ENODEV, "this kernel has no tracefs instances");
	/* ENODEV would read as "nothing to record". */
	return error_set(err, code == ENODEV ? EIO : code, "create a tracefs instance");
}

int instance_create(struct instance *instance, int top, const char *purpose, struct error *err)
{
	*instance = (struct instance){
		.needs_release = true, .top = top, .dir = -1, .free_buffer = -1, .undo_file = -1
	};

	/*
	 * Pids repeat between namespaces, hence the time in the name. Until it is locked, another
	 * run may take the new instance for a leftover; that run then removes it.
	 */
	for (int attempt = 0; attempt < CREATE_ATTEMPTS && instance->dir < 0; attempt++) {
		snprintf(instance->name, sizeof(instance->name), INSTANCE_PREFIX "%d-%08x%s",
			 getpid(), (uint32_t)clock_boot_ns(), purpose);
		if (mkdirat(top, instance_path(instance->name).text, 0700) == 0)
			instance->dir = claim(top, instance->name);
		else if (errno != EEXIST)
			return explain_refusal(errno, err);
	}
	if (instance->dir >= 0)
		return 0;
	unlinkat(top, instance_path(instance->name).text, AT_REMOVEDIR);
	return error_set(err, -instance->dir, "lock the tracefs instance %s", instance->name);
}

static int open_runtime_dir(void)
{
	struct error unused;

	return private_dir_open(PRIVATE_DIR_RUNTIME, &unused);
}

static struct tracefs_path undo_name(const char *name)
{
	return tracefs_path(UNDO_PREFIX "%s", name);
}

int instance_borrow(struct instance *instance, int top, const char *name, struct error *err)
{
	*instance = (struct instance){
		.needs_release = true,
		.top = top,
		.dir = claim(top, name),
		.is_borrowed = true,
		.free_buffer = -1,
		.undo_file = -1,
	};
	snprintf(instance->name, sizeof(instance->name), "%s", name);

	const char *title = name[0] ? name : "the top-level buffer";
	if (instance->dir == -EWOULDBLOCK)
		return error_say(err, EBUSY, "another tracetap recording is using %s", title);
	if (instance->dir < 0)
		return error_set(err, -instance->dir, "open %s in tracefs", title);

	/* Without the file the recording still works, but cannot be cleared up after a kill. */
	AUTO_FD int runtime = open_runtime_dir();
	if (runtime >= 0)
		instance->undo_file = openat(runtime, undo_name(name).text,
					     O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	return 0;
}

static bool is_remembered(const struct instance *instance, const char *path)
{
	size_t length = strlen(path);

	for (size_t i = 0; i < instance->undo.list.count; i++) {
		const char *line = instance->undo.list.items[i];

		if (strncmp(line, path, length) == 0 && line[length] == '\t')
			return true;
	}
	return false;
}

static int remember_value(struct instance *instance, const char *path, const char *value)
{
	char *line;

	if (!ARRAY_RESERVE(&instance->undo.list, 1) || asprintf(&line, "%s\t%s", path, value) < 0)
		return -ENOMEM;
	instance->undo.list.items[instance->undo.list.count++] = line;
	if (instance->undo_file >= 0)
		dprintf(instance->undo_file, "%s\n", line);
	return 0;
}

static int remember(struct instance *instance, const char *path)
{
	AUTO_FREE char *old = NULL;

	if (!instance->is_borrowed || is_remembered(instance, path))
		return 0;
	return tracefs_get(instance->dir, path, &old) ?: remember_value(instance, path, old);
}

int instance_give_command(struct instance *instance, const char *path, const char *command,
			  const char *opposite)
{
	int result = tracefs_add(instance->dir, path, command);

	if (result < 0 || !instance->is_borrowed)
		return result;
	return remember_value(instance, path, opposite);
}

int instance_set(struct instance *instance, const char *path, const char *value)
{
	return remember(instance, path) ?: tracefs_set(instance->dir, path, value);
}

int instance_add(struct instance *instance, const char *path, const char *value)
{
	return remember(instance, path) ?: tracefs_add(instance->dir, path, value);
}

int instance_require(struct instance *instance, const char *path, const char *value,
		     struct error *err)
{
	int code = -instance_set(instance, path, value);

	if (!code)
		return 0;
	if (code == EPERM || code == EACCES)
		return error_say(err, EPERM, "not permitted to set %s in tracefs; %s", path,
				 geteuid() ? "run as root (sudo)"
					   : "the kernel may be in lockdown");
	return error_set(err, code == ENODEV ? EIO : code, "set %s to '%.100s'", path, value);
}

int instance_stop_at_death(struct instance *instance, struct error *err)
{
	/* Closing the file shrinks the buffer, so a borrowed one needs its size put back. */
	remember(instance, "buffer_size_kb");
	remember(instance, "tracing_on");
	if (instance_require(instance, "options/disable_on_free", "1", err) < 0)
		return -err->code;
	instance->free_buffer = openat(instance->dir, "free_buffer", O_WRONLY | O_CLOEXEC);
	return instance->free_buffer < 0 ? error_set(err, errno, "open free_buffer") : 0;
}

static void put_back(int dir, struct names *undo)
{
	for (size_t i = undo->list.count; i-- > 0;) {
		char *path = undo->list.items[i];
		char *old = strchr(path, '\t');

		if (!old)
			continue;
		*old++ = '\0';
		/* A command is added, since truncating would drop other people's triggers. */
		if (strstr(path, "/trigger"))
			tracefs_add(dir, path, old);
		else if (strcmp(path, "trace_clock") != 0 || !tracefs_is(dir, path, old))
			tracefs_set(dir, path, old); /* any write of the clock empties the buffer */
	}
}

void instance_release(struct instance *instance)
{
	if (!instance->needs_release)
		return;
	fd_cleanup(&instance->free_buffer);
	if (instance->dir >= 0 && instance->is_borrowed)
		put_back(instance->dir, &instance->undo);
	else if (instance->dir >= 0)
		remove_instance(instance->top, instance->dir, instance->name);
	if (instance->undo_file >= 0) {
		AUTO_FD int runtime = open_runtime_dir();

		unlinkat(runtime, undo_name(instance->name).text, 0);
	}
	fd_cleanup(&instance->undo_file);
	fd_cleanup(&instance->dir);
	names_clear(&instance->undo);
	instance->needs_release = false;
}

static bool holds_events(int dir)
{
	char stats[KIB];

	for (unsigned cpu = 0;; cpu++) {
		if (file_read_into(dir, tracefs_path("per_cpu/cpu%u/stats", cpu).text, stats,
				   sizeof(stats)) < 0)
			return false;
		if (!span_starts_with(span_of_text(stats), "entries: 0\n"))
			return true;
	}
}

static bool is_tracing(int dir)
{
	return !tracefs_is(dir, "current_tracer", "nop") || !tracefs_is(dir, "set_event", "");
}

bool instance_is_in_use(int dir)
{
	/* A running buffer gathers stray markers, but a stopped one was stopped to be read. */
	return is_tracing(dir) || (tracefs_is(dir, "tracing_on", "0") && holds_events(dir));
}

static void undo_leftover(int top, int runtime, const char *name)
{
	AUTO_FD int dir = claim(top, name);
	AUTO(names_clear) struct names undo = { 0 };
	AUTO_FREE char *text = NULL;

	if (dir == -ENOENT)
		unlinkat(runtime, undo_name(name).text, 0);
	if (dir < 0 || file_read(runtime, undo_name(name).text, 16 * MIB, &text) < 0)
		return;
	/* If the killed run traced nothing there, whoever does now has made it their own. */
	bool was_tracing = strstr(text, "/enable\t") || strstr(text, "current_tracer\t") ||
			   strstr(text, "disable_on_free\t");
	if (was_tracing || !is_tracing(dir)) {
		for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
			*end = '\0';
			names_add(&undo, line);
		}
		put_back(dir, &undo);
	}
	unlinkat(runtime, undo_name(name).text, 0);
}

static void remove_leftover(int top, int instances, const char *rest)
{
	struct tracefs_path name = tracefs_path(INSTANCE_PREFIX "%s", rest);
	int length = 0;

	/* A user's own instance may begin like ours. */
	(void)instances;
	sscanf(rest, "%*u-%*8x%n", &length);
	if (length != (int)strcspn(rest, "-") + 9)
		return;
	AUTO_FD int dir = claim(top, name.text);
	if (dir >= 0)
		remove_instance(top, dir, name.text);
}

/* Shows what follows `prefix` in each name of a directory. */
static void each_leftover(int top, int dir, const char *path, const char *prefix,
			  void (*clear)(int top, int fd, const char *rest))
{
	AUTO_DIR DIR *listing = directory_open(dir, path);
	struct tracefs_path pattern = tracefs_path("%s*", prefix);

	for (const struct dirent *entry; (entry = directory_next(listing, pattern.text));)
		clear(top, dirfd(listing), entry->d_name + strlen(prefix));
}

void instance_clear_leftovers(int top)
{
	AUTO_FD int runtime = open_runtime_dir();

	each_leftover(top, top, "instances", INSTANCE_PREFIX, remove_leftover);
	each_leftover(top, runtime, ".", UNDO_PREFIX, undo_leftover);
}
