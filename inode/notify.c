#include "inode/notify.h"

#include <errno.h>
#include <sys/fanotify.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

#ifndef FAN_RENAME /* the headers are from before Linux 5.17 */
#define FAN_RENAME 0x10000000
#define FAN_REPORT_TARGET_FID 0x1000
#define FAN_EVENT_INFO_TYPE_OLD_DFID_NAME 10
#define FAN_EVENT_INFO_TYPE_NEW_DFID_NAME 12
#endif

#define READ_SIZE (16 * KIB)
#define MOST_READS 256 /* empties a full queue, yet ends if programs outrun us */

struct watched {
	uint64_t device;
	enum volume_kind kind;
};

/* One info record of an event. */
struct record {
	const struct watched *volume; /* NULL if the event has no such record */
	struct handle handle;
	const char *name;
};

void notify_open(struct notify *notify)
{
	unsigned flags = FAN_CLASS_NOTIF | FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_DFID_NAME |
			 FAN_REPORT_FID;

	*notify = (struct notify){ .mask = FAN_CREATE | FAN_DELETE | FAN_RENAME | FAN_ONDIR,
				   .volumes = MAP_OF(struct watched) };
	notify->fd = fanotify_init(flags | FAN_REPORT_TARGET_FID, O_RDONLY);
	if (notify->fd < 0 && errno == EINVAL) {
		/* Before Linux 5.17 those events do not identify the file, but this one does. */
		notify->mask = FAN_CLOSE_WRITE;
		notify->fd = fanotify_init(flags, O_RDONLY);
	}
	notify->error = notify->fd < 0 ? errno : 0;
}

void notify_close(struct notify *notify)
{
	fd_cleanup(&notify->fd);
	notify_forget_volumes(notify);
}

void notify_forget_volumes(struct notify *notify)
{
	map_clear(&notify->volumes, NULL);
}

static bool watch_through(struct notify *notify, const struct volume *volume, int fd)
{
	struct statfs status;

	if (fd < 0 || fstatfs(fd, &status) < 0)
		return false;
	if (fanotify_mark(notify->fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, notify->mask, fd, NULL)) {
		if (errno == EPERM)
			notify->error = errno;
		return false;
	}
	struct watched *watched =
		map_put(&notify->volumes, &status.f_fsid, sizeof(status.f_fsid), NULL);
	if (watched)
		*watched = (struct watched){ volume->device, volume->kind };
	return true;
}

void notify_watch(struct notify *notify, struct volume *volume)
{
	if (notify->fd < 0 || !handle_is_readable(volume->kind))
		return;
	/* Any mount will do, but for btrfs, where only the top-level subvolume can be watched. */
	for (size_t i = 0; i < volume->mount_count; i++) {
		struct mount *mount = &volume->mounts[i];
		bool is_watched = watch_through(notify, volume, mount_open(mount));

		mount_release(mount);
		if (is_watched)
			return;
	}
}

static struct record parse_record(const struct notify *notify, const uint8_t *at)
{
	const struct fanotify_event_info_fid *info = (const void *)at;
	const struct file_handle *handle = (const void *)info->handle;
	struct record record = { .name = (const char *)handle->f_handle + handle->handle_bytes };

	if (handle_copy(&record.handle, handle->handle_type, handle->f_handle,
			handle->handle_bytes))
		record.volume = map_find(&notify->volumes, &info->fsid, sizeof(info->fsid));
	return record;
}

static void add_event(const struct notify *notify, uint64_t mask, struct span rest,
		      struct history *history, uint64_t time_ns)
{
	struct record records[FAN_EVENT_INFO_TYPE_NEW_DFID_NAME + 1] = { 0 };
	static const uint8_t named_types[] = { FAN_EVENT_INFO_TYPE_DFID_NAME,
					       FAN_EVENT_INFO_TYPE_OLD_DFID_NAME,
					       FAN_EVENT_INFO_TYPE_NEW_DFID_NAME };
	const struct record *file = &records[FAN_EVENT_INFO_TYPE_FID];

	while (rest.size) {
		const struct fanotify_event_info_header *head = (const void *)rest.data;

		if (head->info_type == FAN_EVENT_INFO_TYPE_FID ||
		    memchr(named_types, head->info_type, sizeof(named_types)))
			records[head->info_type] = parse_record(notify, rest.data);
		rest = span_of(rest.data + head->len, rest.size - head->len);
	}
	for (size_t i = 0; file->volume && i < ARRAY_SIZE(named_types); i++) {
		const struct record *place = &records[named_types[i]];
		struct name_change change = {
			.key = { file->volume->device,
				 handle_inode(&file->handle, file->volume->kind) },
			.self = file->handle,
			.directory = place->handle,
			.name = place->name,
			.is_directory = mask & FAN_ONDIR,
			.is_removal = mask & FAN_DELETE ||
				      named_types[i] == FAN_EVENT_INFO_TYPE_OLD_DFID_NAME,
		};

		if (place->volume)
			history_add(history, &change, time_ns);
	}
}

static void add_events(struct notify *notify, struct span rest, struct history *history)
{
	uint64_t now_ns = clock_boot_ns();
	struct fanotify_event_metadata event; /* a copy, since events are aligned to 4 bytes only */

	while (rest.size >= sizeof(event)) {
		memcpy(&event, rest.data, sizeof(event));
		notify->has_overflowed |= (event.mask & FAN_Q_OVERFLOW) != 0;
		add_event(notify, event.mask,
			  span_of(rest.data + event.metadata_len,
				  event.event_len - event.metadata_len),
			  history, now_ns);
		rest = span_of(rest.data + event.event_len, rest.size - event.event_len);
	}
}

bool notify_read(struct notify *notify, struct history *history)
{
	uint32_t events[READ_SIZE / sizeof(uint32_t)];
	int reads = 0;

	while (notify->fd >= 0 && reads < MOST_READS) {
		ssize_t size = read(notify->fd, events, sizeof(events));

		if (size <= 0)
			break;
		add_events(notify, span_of(events, size), history);
		reads++;
		/* Reading on would chase a busy program event by event, and contend for its lock.
		 */
		if ((size_t)size < READ_SIZE - KIB)
			break;
	}
	return reads;
}
