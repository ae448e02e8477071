#include "kernel/tracefs/tracefs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"

#define MOUNT_POINT "/sys/kernel/tracing"
#define OLD_MOUNT_POINT "/sys/kernel/debug/tracing"

struct tracefs_path tracefs_path(const char *format, ...)
{
	struct tracefs_path path;
	va_list args;

	va_start(args, format);
	vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	return path;
}

int tracefs_open_dir(int dir, const char *path)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* Before Linux 5.2 a mount needs a place, so it is taken away again at once. */
static int mount_briefly(void)
{
	if (mount("tracefs", MOUNT_POINT, "tracefs", 0, NULL) < 0)
		return -errno;
	int top = tracefs_open_dir(AT_FDCWD, MOUNT_POINT);
	umount2(MOUNT_POINT, MNT_DETACH);
	return top;
}

static int mount_unseen(void)
{
	AUTO_FD int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0)
		return errno == ENOSYS ? mount_briefly() : -errno;
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	AUTO_FD int mounted = fsmount(context, FSMOUNT_CLOEXEC, 0);
	return mounted < 0 ? -errno : tracefs_open_dir(mounted, ".");
}

static bool is_mounted_writable(void)
{
	struct statfs status;

	return statfs(MOUNT_POINT, &status) == 0 && status.f_type == TRACEFS_MAGIC &&
	       !(status.f_flags & MS_RDONLY);
}

static bool kernel_has_tracefs(void)
{
	char known[8 * KIB];

	return file_read_into(AT_FDCWD, "/proc/filesystems", known, sizeof(known)) < 0 ||
	       strstr(known, "\ttracefs\n");
}

int tracefs_open_top(struct error *err)
{
	int top = is_mounted_writable() ? tracefs_open_dir(AT_FDCWD, MOUNT_POINT) : mount_unseen();

	if (top >= 0)
		return top;
	/* Last, because looking there makes debugfs mount tracefs for good. */
	int old = tracefs_open_dir(AT_FDCWD, OLD_MOUNT_POINT);
	if (old >= 0)
		return old;
	if (top == -ENODEV || !kernel_has_tracefs())
		return error_say(err, ENODEV,
				 "this kernel has no tracefs; it needs CONFIG_FTRACE and "
				 "CONFIG_EVENT_TRACING");
	if (top != -EPERM && top != -EACCES)
		return error_set(err, -top, "mount tracefs");
	if (geteuid() != 0)
		return error_say(err, EPERM, "not permitted to use tracefs; run as root (sudo)");
	return error_say(err, EPERM,
			 "not permitted to use tracefs, even as root; a container needs "
			 "CAP_SYS_ADMIN, or " MOUNT_POINT " mounted writable");
}

bool tracefs_has(int dir, const char *path)
{
	return faccessat(dir, path, F_OK, 0) == 0;
}

static int write_value(int dir, const char *path, int how, const char *value)
{
	AUTO_FD int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | how);

	return fd < 0 ? -errno : file_write_all(fd, value, strlen(value));
}

int tracefs_set(int dir, const char *path, const char *value)
{
	return write_value(dir, path, O_TRUNC, value);
}

int tracefs_add(int dir, const char *path, const char *value)
{
	return write_value(dir, path, O_APPEND, value);
}

/* Cuts `text` down to what lies between `before` and one of `ends`, if it has such a part. */
static void keep_between(char *text, const char *before, const char *ends)
{
	const char *part = strstr(text, before);

	if (!part)
		return;
	part += strlen(before);
	size_t length = strcspn(part, ends);
	memmove(text, part, length);
	text[length] = '\0';
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

int tracefs_get(int dir, const char *path, char **value)
{
	ssize_t length = file_read(dir, path, MIB, value);

	if (length < 0)
		return (int)length;
	char *text = *value;
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = at[1] ? ' ' : '\0';

	if (text[0] == '#' || strcmp(text, "no pid") == 0)
		text[0] = '\0';
	else if (ends_with(path, "/filter") && strcmp(text, "none") == 0)
		memcpy(text, "0", 2);
	else if (ends_with(path, "/enable"))
		keep_between(text, "", "*");
	else if (strcmp(path, "trace_clock") == 0)
		keep_between(text, "[", "]");
	else if (strcmp(path, "buffer_size_kb") == 0)
		keep_between(text, "expanded: ", ")"); /* once set, it never grows by itself */
	return 0;
}

bool tracefs_is(int dir, const char *path, const char *value)
{
	AUTO_FREE char *present = NULL;

	return tracefs_get(dir, path, &present) == 0 && strcmp(present, value) == 0;
}

bool tracefs_is_name(const char *name, const char *extra)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(extra, *at))
			return false;
	return name[strspn(name, ".")] && strlen(name) < NAME_MAX - 16;
}

struct event_search {
	int dir;
	const char *names;
	const char *group; /* the one being listed */
	tracefs_event_fn visit;
	void *context;
};

/* A pattern that is a plain name costs no listing. */
static int each_match(struct event_search *search, const char *path, const char *pattern,
		      int (*visit)(struct event_search *search, const char *name))
{
	if (!strpbrk(pattern, "*?["))
		return visit(search, pattern);

	AUTO_DIR DIR *listing = directory_open(search->dir, path);
	int result = 0;

	for (const struct dirent *entry; result >= 0 && (entry = directory_next(listing, pattern));)
		if (entry->d_type != DT_REG)
			result = visit(search, entry->d_name);
	return result;
}

static int visit_event(struct event_search *search, const char *name)
{
	/* Of what a listing gives, only the tracers' own records lack the file. */
	bool is_listed = name != search->names && strcmp(search->group, "ftrace") != 0;

	if (!is_listed &&
	    !tracefs_has(search->dir,
			 tracefs_path("events/%s/%s/enable", search->group, name).text))
		return 0;
	return search->visit(search->context, search->group, name);
}

static int visit_group(struct event_search *search, const char *group)
{
	search->group = group;
	return each_match(search, tracefs_path("events/%s", group).text, search->names,
			  visit_event);
}

int tracefs_each_event(int dir, const char *groups, const char *names, tracefs_event_fn visit,
		       void *context)
{
	struct event_search search = { dir, names, NULL, visit, context };

	return each_match(&search, "events", groups, visit_group);
}

/* Only for behaviour that no file tells of. */
static bool is_linux_since(const char *release)
{
	struct utsname system = { 0 };

	uname(&system);
	return strverscmp(system.release, release) >= 0;
}

bool tracefs_poll_heeds_percent(void)
{
	return is_linux_since("6.1");
}

bool tracefs_poll_is_reliable(void)
{
	return is_linux_since("6.9");
}

/* The rest of the last line of a file that holds `key` and has `quoted` somewhere after it. */
static bool find_last(int dir, const char *path, const char *key, const char *quoted,
		      struct tracefs_path *rest)
{
	AUTO_FREE char *text = NULL;
	bool found = false;

	if (file_read(dir, path, MIB, &text) < 0)
		return false;
	for (const char *at = text; (at = strstr(at, key)) && strstr(at, quoted); found = true) {
		at += strlen(key);
		*rest = tracefs_path("%.*s", (int)strcspn(at, "\n"), at);
	}
	return found;
}

struct tracefs_path tracefs_complaint(int dir, const char *path, const char *written, int code)
{
	struct tracefs_path reason = tracefs_path("%s", strerror(code));

	/* The log also has other programs' errors, and old kernels leave some of ours out. */
	if (code == EINVAL && !find_last(dir, path, "parse_error: ", "", &reason))
		find_last(dir, "error_log", ": error: ", written, &reason);
	return reason;
}
