#include "kernel/tracefs/instance.h"

#include <sys/file.h>
#include <tracefs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/private_dir.h"
#include "base/span.h"
#include "kernel/tracefs/ring_stats.h"

#define INSTANCE_PREFIX "tracetap-"
#define UNDO_PREFIX "ftrace-undo-"
#define CREATE_ATTEMPTS 8

static void forget_undo(struct held_instance *instance)
{
	fd_cleanup(&instance->undo_file);
	for (size_t i = 0; i < instance->undo.count; i++)
		free(instance->undo.items[i]);
	instance->undo.count = 0;
}

static void let_go(struct held_instance *instance)
{
	if (!instance->dir)
		return;
	forget_undo(instance);
	fd_cleanup(&instance->lock);
	free(instance->undo.items);
	tracefs_instance_free(TAKE(instance->dir));
}

static int find(struct held_instance *instance, const char *name)
{
	*instance = (struct held_instance){
		.dir = tracefs_instance_alloc(NULL, name[0] ? name : NULL),
		.lock = -1,
		.free_buffer = -1,
		.undo_file = -1,
	};
	if (!instance->dir)
		return -errno;
	snprintf(instance->name, sizeof(instance->name), "%s", name);
	return 0;
}

/* EWOULDBLOCK: a live recording has it. */
static int lock(struct held_instance *instance)
{
	AUTO_FD int fd = tracefs_open(instance->dir, ".", O_RDONLY);

	if (fd < 0)
		return fd;
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return -errno;
	if (!tracefs_has(instance->dir, "tracing_on"))
		return -ENOENT;
	instance->lock = fd_take(&fd);
	return 0;
}

static int hold(struct held_instance *instance, const char *name)
{
	int result = find(instance, name) ?: lock(instance);

	if (result < 0)
		let_go(instance);
	return result;
}

static void remove_instance(struct tracefs_instance *dir)
{
	/* Some kernels free an instance while marker writers can still reach it. */
	tracefs_set(dir, "options/copy_trace_marker", "0");
	if (tracefs_instance_destroy(dir) == 0 || errno != EBUSY)
		return;
	/* A hist trigger with variables holds on to its instance. */
	tracefs_set(dir, RSS_TRIGGER, "");
	tracefs_instance_destroy(dir);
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

int instance_create(struct held_instance *instance, const char *purpose, struct error *err)
{
	int result = -ENOENT;

	/*
	 * Pids repeat between namespaces, hence the time in the name. Until it is locked, another
	 * run may take the new instance for a leftover; that run then removes it.
	 */
	for (int attempt = 0; attempt < CREATE_ATTEMPTS && result < 0; attempt++) {
		struct tracefs_path name = tracefs_path(INSTANCE_PREFIX "%d-%08x%s", getpid(),
							(uint32_t)clock_boot_ns(), purpose);
		struct tracefs_instance *made = tracefs_instance_create(name.text);

		if (!made)
			return explain_refusal(errno, err);
		if (tracefs_instance_is_new(made) && (result = hold(instance, name.text)) < 0)
			tracefs_instance_destroy(made);
		tracefs_instance_free(made);
	}
	return result < 0 ? error_set(err, -result, "lock a new tracefs instance") : 0;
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

static bool is_remembered(const struct held_instance *instance, const char *path)
{
	size_t length = strlen(path);

	for (size_t i = 0; i < instance->undo.count; i++) {
		const char *line = instance->undo.items[i];

		if (strncmp(line, path, length) == 0 && line[length] == '\t')
			return true;
	}
	return false;
}

static int remember_value(struct held_instance *instance, const char *path, const char *value)
{
	char *line;

	if (!ARRAY_RESERVE(&instance->undo, 1) || asprintf(&line, "%s\t%s", path, value) < 0)
		return -ENOMEM;
	instance->undo.items[instance->undo.count++] = line;
	if (instance->undo_file >= 0)
		dprintf(instance->undo_file, "%s\n", line);
	return 0;
}

static int remember(struct held_instance *instance, const char *path)
{
	AUTO_FREE char *old = NULL;

	if (!instance->is_borrowed || is_remembered(instance, path))
		return 0;
	return tracefs_get(instance->dir, path, &old) ?: remember_value(instance, path, old);
}

int instance_give_command(struct held_instance *instance, const char *path, const char *command,
			  const char *opposite)
{
	int result = tracefs_add(instance->dir, path, command);

	if (result < 0 || !instance->is_borrowed)
		return result;
	return remember_value(instance, path, opposite);
}

int instance_set(struct held_instance *instance, const char *path, const char *value)
{
	return remember(instance, path) ?: tracefs_set(instance->dir, path, value);
}

int instance_add(struct held_instance *instance, const char *path, const char *value)
{
	return remember(instance, path) ?: tracefs_add(instance->dir, path, value);
}

int instance_require(struct held_instance *instance, const char *path, const char *value,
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

void instance_empty_at_release(struct held_instance *instance)
{
	remember_value(instance, "trace", "");
}

int instance_stop_at_death(struct held_instance *instance, struct error *err)
{
	/* Closing the file shrinks the buffer, so a borrowed one needs its size put back. */
	remember(instance, "buffer_size_kb");
	remember(instance, "tracing_on");
	if (instance_require(instance, "options/disable_on_free", "1", err) < 0)
		return -err->code;
	instance->free_buffer = tracefs_open(instance->dir, "free_buffer", O_WRONLY);
	return instance->free_buffer < 0
		       ? error_set(err, -instance->free_buffer, "open free_buffer")
		       : 0;
}

static bool would_harm_a_trace(const char *path)
{
	static const char *const paths[] = { "trace", "trace_clock", "buffer_size_kb", "tracing_on",
					     "tracing_cpumask" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (strcmp(path, paths[i]) == 0)
			return true;
	return false;
}

static void put_back(struct held_instance *instance)
{
	struct tracefs_instance *dir = instance->dir;

	for (size_t i = instance->undo.count; i-- > 0;) {
		char *path = instance->undo.items[i];
		char *old = strchr(path, '\t');

		if (!old)
			continue;
		*old++ = '\0';
		if (instance->is_yielded && would_harm_a_trace(path))
			continue;
		/* A command is added, since truncating would drop other people's triggers. */
		if (strstr(path, "/trigger"))
			tracefs_add(dir, path, old);
		else if (strcmp(path, "trace_clock") != 0 || !tracefs_is(dir, path, old))
			tracefs_set(dir, path, old); /* any write of the clock empties the buffer */
	}
}

static void give_back(struct held_instance *instance)
{
	put_back(instance);
	if (instance->undo_file >= 0) {
		AUTO_FD int runtime = open_runtime_dir();

		unlinkat(runtime, undo_name(instance->name).text, 0);
	}
	forget_undo(instance);
}

void instance_yield(struct held_instance *instance)
{
	instance->is_yielded = true;
	give_back(instance);
	fd_cleanup(&instance->lock);
}

void instance_release(struct held_instance *instance)
{
	if (!instance->dir)
		return;
	fd_cleanup(&instance->free_buffer);
	if (instance->is_borrowed)
		give_back(instance);
	else
		remove_instance(instance->dir);
	let_go(instance);
}

bool instance_holds_events(struct tracefs_instance *dir)
{
	struct ring_stats stats;

	for (unsigned cpu = 0; ring_stats_read(dir, cpu, &stats); cpu++)
		if (stats.entries)
			return true;
	return false;
}

bool instance_is_tracing(struct tracefs_instance *dir)
{
	AUTO_FREE char *events = NULL;

	/* A trigger on markers, such as our own, has them listed. */
	return !tracefs_is(dir, "current_tracer", "nop") ||
	       tracefs_get(dir, "set_event", &events) < 0 ||
	       (events[0] && strcmp(events, "ftrace:print") != 0);
}

bool instance_is_in_use(struct tracefs_instance *dir)
{
	/* A running buffer gathers stray markers, but a stopped one was stopped to be read. */
	return instance_is_tracing(dir) || !tracefs_is(dir, "set_event", "") ||
	       (tracefs_is(dir, "tracing_on", "0") && instance_holds_events(dir));
}

bool instance_holds_previous_boot(const char *name)
{
	AUTO(let_go) struct held_instance instance;
	AUTO_FREE char *info = NULL;

	if (find(&instance, name) < 0 || tracefs_read(instance.dir, "last_boot_info", &info) < 0 ||
	    strstr(info, "# Current") || !instance_holds_events(instance.dir))
		return false;
	/* Before Linux 6.15 the file says nothing if the kernel lies where it lay before. */
	return !instance_is_tracing(instance.dir);
}

static void undo_leftover(int runtime, const char *name)
{
	AUTO(let_go) struct held_instance instance;
	AUTO_FREE char *text = NULL;
	int result = hold(&instance, name);

	if (result == -ENOENT)
		unlinkat(runtime, undo_name(name).text, 0);
	if (result < 0 || file_read(runtime, undo_name(name).text, 16 * MIB, &text) < 0)
		return;
	/* If the killed run traced nothing there, whoever does now has made it their own. */
	bool was_tracing = strstr(text, "/enable\t") || strstr(text, "current_tracer\t") ||
			   strstr(text, "disable_on_free\t");
	if ((was_tracing || !instance_is_tracing(instance.dir)) &&
	    !instance_holds_previous_boot(name)) {
		for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
			*end = '\0';
			char *path = strsep(&line, "\t");

			/* Out of memory: the file stays for the next run. */
			if (line && remember_value(&instance, path, line) < 0)
				return;
		}
		put_back(&instance);
	}
	unlinkat(runtime, undo_name(name).text, 0);
}

static const char *title_of(const char *name)
{
	return name[0] ? name : "the top-level buffer";
}

static int find_to_borrow(struct held_instance *instance, const char *name, struct error *err)
{
	int result = find(instance, name);

	if (result < 0)
		return error_set(err, -result, "open %s in tracefs", title_of(name));
	instance->is_borrowed = instance->is_yielded = true;
	return 0;
}

int instance_await(struct held_instance *instance, const char *name, struct error *err)
{
	if (instance_holds_previous_boot(name))
		return error_say(err, EEXIST,
				 "the instance %s holds a previous boot's records, which recording "
				 "would erase; `tracetap recover -o FILE` saves them, and "
				 "linux.frozen_ftrace reads them",
				 name);
	return find_to_borrow(instance, name, err);
}

int instance_take(struct held_instance *instance, struct error *err)
{
	AUTO_FD int runtime = open_runtime_dir();
	struct tracefs_path undo = undo_name(instance->name);

	/* Its last borrower may have been killed since we started. */
	if (faccessat(runtime, undo.text, F_OK, 0) == 0)
		undo_leftover(runtime, instance->name);
	int result = lock(instance);
	if (result == -EWOULDBLOCK)
		return error_say(err, EBUSY, "another tracetap recording is using %s",
				 title_of(instance->name));
	if (result < 0)
		return error_set(err, -result, "open %s in tracefs", title_of(instance->name));
	instance->is_yielded = false;
	/* Without the file the recording still works, but cannot be cleared up after a kill. */
	instance->undo_file =
		openat(runtime, undo.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	return 0;
}

int instance_borrow(struct held_instance *instance, const char *name, struct error *err)
{
	if (instance_await(instance, name, err) == 0 && instance_take(instance, err) == 0)
		return 0;
	let_go(instance);
	return -err->code;
}

int instance_borrow_to_read(struct held_instance *instance, const char *name, struct error *err)
{
	if (find_to_borrow(instance, name, err) == 0 && instance_take(instance, err) == 0)
		return 0;
	let_go(instance);
	return -err->code;
}

static int remove_leftover(const char *name, void *context)
{
	struct held_instance instance;
	int id_start = 0;
	int id_end = 0;

	/* A user's own instance may begin like ours. */
	(void)context;
	sscanf(name, INSTANCE_PREFIX "%*u-%n%*8x%n", &id_start, &id_end);
	if (id_end == id_start + 8 && hold(&instance, name) == 0)
		instance_release(&instance);
	return 0;
}

void instance_clear_leftovers(void)
{
	AUTO_FD int runtime = open_runtime_dir();
	AUTO_DIR DIR *listing = directory_open(runtime, ".");

	tracefs_instances_walk(remove_leftover, NULL);
	for (const struct dirent *entry; (entry = directory_next(listing, UNDO_PREFIX "*"));)
		undo_leftover(runtime, entry->d_name + strlen(UNDO_PREFIX));
}
