#include "sdk/discovery.h"

#include <errno.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/span.h"
#include "protos/shared_memory.h"

#define PATH_SIZE sizeof(((struct sockaddr_un *)0)->sun_path)

/* Nothing announces listen(), so a socket that is this new and refuses is tried again. */
#define NEW_SOCKET_MS 5000
#define MAX_RETRY_MS 50

/* For abstract names, and when inotify has run out. */
#define BLIND_RETRY_MS 1000

#define DIRECTORY_EVENTS (IN_CREATE | IN_MOVED_TO | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR)

struct directory_watch {
	int id;
	struct span awaited; /* the directory's entry that matters; empty for the socket */
};

static char chosen[PATH_SIZE + 1]; /* empty for the standard paths */
static int inotify_fd = -1;
static struct directory_watch watches[3];
static size_t watch_count;

void tracetap_discovery_init(void)
{
	strncpy(chosen, producer_socket_chosen() ?: "", sizeof(chosen) - 1);
}

void tracetap_discovery_after_fork(void)
{
	fd_cleanup(&inotify_fd);
	watch_count = 0;
}

void tracetap_discovery_disown(void)
{
	inotify_fd = -1;
}

static const char *socket_path(void)
{
	return chosen[0] ? chosen : producer_socket_standard();
}

/* Returns the socket or -errno. */
static int connect_to(const char *path)
{
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, path);

	if (!size)
		return -ENAMETOOLONG;

	AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
		return -errno;
	return fd_take(&fd);
}

/* The descriptor is kept, because closing one takes milliseconds. */
static void stop_watching(void)
{
	while (watch_count > 0)
		inotify_rm_watch(inotify_fd, watches[--watch_count].id);
}

/*
 * Watches the deepest directory that exists on the way to `path`. Each is watched before the next
 * is tried, so one that appears meanwhile is not missed. False if the socket could be.
 */
static bool watch_way_to(const char *path)
{
	struct directory_watch deepest = { .id = -1 };
	char directory[PATH_SIZE + 1];
	int error = 0;

	for (size_t at = strspn(path, "/"); path[at] && error != ENOENT;) {
		struct span entry = span_of(path + at, strcspn(path + at, "/"));

		*(char *)mempcpy(directory, path, at) = '\0';

		int id = inotify_add_watch(inotify_fd, at ? directory : ".", DIRECTORY_EVENTS);
		error = id < 0 ? errno : 0;
		if (id >= 0 && deepest.id >= 0 && deepest.id != id)
			inotify_rm_watch(inotify_fd, deepest.id);
		if (id >= 0)
			deepest = (struct directory_watch){ id, entry };
		at += entry.size;
		at += strspn(path + at, "/");
	}
	if (deepest.id >= 0)
		watches[watch_count++] = deepest;
	return deepest.id >= 0 && (error == 0 || error == ENOENT);
}

static bool watch(const char *path)
{
	stop_watching();
	if (path[0] == '@')
		return false;
	if (inotify_fd < 0)
		inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify_fd < 0)
		return false;

	/* Making or removing /run/perfetto moves the standard socket. */
	if (!chosen[0])
		watch_way_to(strcmp(path, PRODUCER_SOCKET_IN_RUN) == 0 ? PRODUCER_SOCKET_IN_TMP
								       : PRODUCER_SOCKET_IN_RUN);

	bool watching = watch_way_to(path);
	int id = inotify_add_watch(inotify_fd, path, IN_ATTRIB | IN_MASK_ADD);
	if (id >= 0)
		watches[watch_count++] = (struct directory_watch){ .id = id };
	return watching;
}

void tracetap_discovery_watch(void)
{
	watch(socket_path());
}

static int retry_for_new_socket(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return -1;

	int64_t age_ms = (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS) -
			 ((int64_t)status.st_ctim.tv_sec * 1000 + status.st_ctim.tv_nsec / 1000000);
	return llabs(age_ms) < NEW_SOCKET_MS ? (int)MIN(llabs(age_ms) / 4 + 1, MAX_RETRY_MS) : -1;
}

int tracetap_discovery_connect(int *retry_ms)
{
	const char *path = socket_path();
	int fd = connect_to(path);

	*retry_ms = -1;
	if (fd < 0 && fd != -ENAMETOOLONG) {
		bool watching = watch(path);

		fd = connect_to(path);
		if (fd == -EAGAIN || path != socket_path())
			*retry_ms = MAX_RETRY_MS;
		else if (fd == -ECONNREFUSED || fd == -EACCES)
			*retry_ms = path[0] == '@' ? -1 : retry_for_new_socket(path);
		if (*retry_ms < 0 && (!watching || fd == -EMFILE || fd == -ENFILE))
			*retry_ms = BLIND_RETRY_MS;
	}
	if (fd >= 0)
		stop_watching();
	return MAX(fd, -1);
}

int tracetap_discovery_fd(void)
{
	return inotify_fd;
}

static bool is_news(const struct inotify_event *event)
{
	for (size_t i = 0; i < watch_count; i++)
		if (watches[i].id == event->wd &&
		    (event->len == 0 || span_is(watches[i].awaited, event->name)))
			return true;
	return event->mask & IN_Q_OVERFLOW;
}

bool tracetap_discovery_has_news(void)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t size = read(inotify_fd, events, sizeof(events));
	bool news = false;

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(events + at);

		news |= is_news(event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return news;
}
