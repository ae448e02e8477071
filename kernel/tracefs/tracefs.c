#include "kernel/tracefs/tracefs.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <tracefs.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/linux_release.h"

struct tracefs_path tracefs_path(const char *format, ...)
{
	struct tracefs_path path;
	va_list args;

	va_start(args, format);
	vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	return path;
}

int tracefs_open(struct tracefs_instance *dir, const char *path, int flags)
{
	int fd = tracefs_instance_file_open(dir, path, flags | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool tracefs_has(struct tracefs_instance *dir, const char *path)
{
	return tracefs_file_exists(dir, path) || tracefs_dir_exists(dir, path);
}

ssize_t tracefs_read(struct tracefs_instance *dir, const char *path, char **text)
{
	int size = 0;

	/* Only errno tells an empty file from a failure. */
	errno = 0;
	*text = tracefs_instance_file_read(dir, path, &size);
	if (!*text && !errno)
		*text = strdup("");
	return *text ? size : -errno;
}

uint64_t tracefs_number(struct tracefs_instance *dir, const char *path)
{
	long long number = 0;

	tracefs_instance_file_read_number(dir, path, &number);
	return number;
}

/* Lists of functions and events take one word from each write. */
static int write_rest(struct tracefs_instance *dir, const char *path, const char *value,
		      int written)
{
	while (written > 0 && *(value += written))
		written = tracefs_instance_file_append(dir, path, value);
	return written < 0 ? -errno : 0;
}

int tracefs_set(struct tracefs_instance *dir, const char *path, const char *value)
{
	return write_rest(dir, path, value,
			  tracefs_instance_file_write(dir, path, value[0] ? value : NULL));
}

int tracefs_add(struct tracefs_instance *dir, const char *path, const char *value)
{
	return write_rest(dir, path, value, tracefs_instance_file_append(dir, path, value));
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

int tracefs_get(struct tracefs_instance *dir, const char *path, char **value)
{
	ssize_t length = tracefs_read(dir, path, value);

	if (!*value)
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

bool tracefs_is(struct tracefs_instance *dir, const char *path, const char *value)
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
	struct tracefs_instance *dir;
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

	/* The library's listing would stat each of several thousand names. */
	AUTO_FD int fd = tracefs_open(search->dir, path, O_RDONLY);
	AUTO_DIR DIR *listing = directory_open(fd, ".");
	int result = 0;

	for (const struct dirent *entry; result >= 0 && (entry = directory_next(listing, pattern));)
		if (entry->d_type != DT_REG && entry->d_name[0] != '.')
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

int tracefs_each_event(struct tracefs_instance *dir, const char *groups, const char *names,
		       tracefs_event_fn visit, void *context)
{
	struct event_search search = { dir, names, NULL, visit, context };

	return each_match(&search, "events", groups, visit_group);
}

bool tracefs_poll_heeds_percent(void)
{
	return linux_is_since("6.1");
}

bool tracefs_poll_is_reliable(void)
{
	return linux_is_since("6.9");
}

/* The rest of the last line of a file that holds `key` and has `quoted` somewhere after it. */
static bool find_last(struct tracefs_instance *dir, const char *path, const char *key,
		      const char *quoted, struct tracefs_path *rest)
{
	AUTO_FREE char *text = NULL;
	bool found = false;

	if (tracefs_read(dir, path, &text) < 0)
		return false;
	for (const char *at = text; (at = strstr(at, key)) && strstr(at, quoted); found = true) {
		at += strlen(key);
		*rest = tracefs_path("%.*s", (int)strcspn(at, "\n"), at);
	}
	return found;
}

struct tracefs_path tracefs_complaint(struct tracefs_instance *dir, const char *path,
				      const char *written, int code)
{
	struct tracefs_path reason = tracefs_path("%s", strerror(code));

	/* The log also has other programs' errors, and old kernels leave some of ours out. */
	if (code == EINVAL && !find_last(dir, path, "parse_error: ", "", &reason))
		find_last(dir, "error_log", ": error: ", written, &reason);
	return reason;
}
