#include "inode/resolver.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "inode/btrfs.h"
#include "inode/open_files.h"

#define MOST_ANNOUNCED_POINTS 16
#define QUESTIONS_PER_READ 256 /* of the kernel's queue of changes, which must not overflow */
#define KERNEL_MINOR_BITS 20
#define LAST_BOOT_TIME_MINOR 8 /* of the file systems that the kernel mounts for itself */

/* The file system that a device holds. Loop devices and USB disks see one after another. */
struct tenant {
	fsid_t id;
	uint64_t mounted_by_ns;
};

static struct resolver *resolver_of(struct inode_sink *relay)
{
	return CONTAINER_OF(relay, struct resolver, relay);
}

static void report_path(struct resolver *resolver, struct inode_key key, const char *path,
			mode_t mode)
{
	struct volume *volume = mounts_volume(&resolver->mounts, key.device);
	struct inode_sink *sink = resolver->sink;

	if (volume && !volume->is_announced) {
		volume->is_announced = true;
		for (size_t i = 0; i < MIN(volume->mount_count, MOST_ANNOUNCED_POINTS); i++)
			sink->mounted(sink, volume->device, volume->mounts[i].point, i == 0);
	}
	sink->named(sink, key, path, mode);
}

static void relay_named(struct inode_sink *relay, struct inode_key key, const char *path,
			mode_t mode)
{
	scan_learn(&resolver_of(relay)->scan, key, path);
	report_path(resolver_of(relay), key, path, mode);
}

/* The file may have been moved or deleted while it waited for the scan. */
static void relay_gave_up(struct inode_sink *relay, struct inode_key key, enum inode_state state)
{
	struct resolver *resolver = resolver_of(relay);
	struct volume *volume = mounts_volume(&resolver->mounts, key.device);

	scan_forget(&resolver->scan, key);
	if (!volume || !history_find_last(&resolver->history, volume, key, relay))
		resolver->sink->gave_up(resolver->sink, key, state);
}

static void relay_warn(struct inode_sink *relay, const char *text)
{
	struct inode_sink *sink = resolver_of(relay)->sink;

	sink->warn(sink, text);
}

void resolver_init(struct resolver *resolver, const struct inode_settings *settings,
		   struct inode_sink *sink)
{
	*resolver = (struct resolver){
		.relay = { .named = relay_named, .gave_up = relay_gave_up, .warn = relay_warn },
		.sink = sink,
		.settings = settings,
		.overlays = OVERLAYS_INIT,
		.tenants = MAP_OF(struct tenant),
	};
	notify_open(&resolver->notify);
	history_init(&resolver->history);
	scan_init(&resolver->scan, settings, &resolver->mounts, &resolver->relay);
}

void resolver_clear(struct resolver *resolver)
{
	map_clear(&resolver->tenants, NULL);
	overlays_clear(&resolver->overlays);
	scan_clear(&resolver->scan);
	history_clear(&resolver->history);
	mounts_clear(&resolver->mounts);
	notify_close(&resolver->notify);
}

/* Only ext4 comes to harm by a number from another file system. */
static uint64_t date_volume(struct resolver *resolver, struct volume *volume)
{
	struct statfs status;

	if (volume->kind != VOLUME_EXT)
		return 0;
	if (fstatfs(volume_open(volume), &status) < 0)
		return UINT64_MAX;
	bool is_new;
	struct tenant *tenant =
		map_put(&resolver->tenants, &volume->device, sizeof(volume->device), &is_new);
	if (!tenant)
		return UINT64_MAX;
	if (is_new || memcmp(&tenant->id, &status.f_fsid, sizeof(tenant->id)) != 0) {
		bool is_original = !resolver->has_loaded && !resolver->settings->has_older_events;

		*tenant = (struct tenant){ status.f_fsid, is_original ? 0 : clock_boot_ns() };
	}
	return tenant->mounted_by_ns;
}

void resolver_load_mounts(struct resolver *resolver)
{
	if (mounts_load(&resolver->mounts) < 0)
		relay_warn(&resolver->relay, "cannot read " MOUNTS_FILE "; mount /proc");
	notify_read(&resolver->notify, &resolver->history);
	notify_forget_volumes(&resolver->notify);
	overlays_clear(&resolver->overlays);
	MAP_FOR_EACH(struct volume, volume, &resolver->mounts.volumes) {
		if (!inode_settings_cover(resolver->settings, volume))
			continue;
		volume->mounted_by_ns = date_volume(resolver, volume);
		notify_watch(&resolver->notify, volume);
	}
	resolver->has_loaded = true;
}

void resolver_rest(struct resolver *resolver, uint64_t since_ns)
{
	history_rest(&resolver->history, since_ns);
	mounts_release(&resolver->mounts);
}

static bool is_internal(const struct volume *volume, uint64_t inode)
{
	switch (volume ? volume->kind : VOLUME_FOREIGN) {
	case VOLUME_EXT:
		return inode < 11 && inode != 2;
	case VOLUME_F2FS:
		return inode < 3;
	case VOLUME_BTRFS:
		return inode < 256 || inode > (uint64_t)-256;
	default:
		return inode == 0;
	}
}

/* Of the events that name an inode but no device, only those of btrfs can be placed. */
static struct volume *next_volume(struct resolver *resolver, struct inode_key key,
				  struct volume *after)
{
	if (key.device)
		return after ? NULL : mounts_volume(&resolver->mounts, key.device);
	struct volume *volume = after ? map_next(after) : map_first(&resolver->mounts.volumes);
	while (volume &&
	       (volume->kind != VOLUME_BTRFS || !inode_settings_cover(resolver->settings, volume)))
		volume = map_next(volume);
	return volume;
}

static bool find_in_history(struct resolver *resolver, const struct inode_question *question)
{
	struct history *history = &resolver->history;
	struct inode_question again = *question;
	bool is_named = false;

	again.is_first = false;
	for (struct volume *volume = NULL; (volume = next_volume(resolver, again.key, volume));) {
		enum history_result result =
			history_find(history, volume, question, &resolver->relay);

		if (result == HISTORY_INCOMPLETE && notify_read(&resolver->notify, history))
			result = history_find(history, volume, &again, &resolver->relay);
		is_named |= result == HISTORY_NAMED;
	}
	return is_named;
}

/* The routes that cost a few system calls at most. INODE_NAMED also if nothing is to be done. */
static enum inode_state ask_kernel(struct resolver *resolver, struct volume *volume,
				   struct lead *lead)
{
	const struct inode_question *question = &lead->question;
	bool was_named = question->state == INODE_NAMED;
	enum inode_state state = INODE_SOUGHT;
	char path[PATH_MAX];
	struct stat file;

	if (find_in_history(resolver, question) || (was_named && !question->is_due))
		return INODE_NAMED;
	if (question->key.device && volume && question->since_ns >= volume->mounted_by_ns)
		state = handle_find_number(volume, question->key.inode, path, &file);
	/* Of several hard links a handle gives any, such as the one in a cache that nobody used. */
	lead->has_any_link = state == INODE_NAMED && !S_ISDIR(file.st_mode) && file.st_nlink > 1;
	if (lead->has_any_link && !was_named) {
		report_path(resolver, question->key, path, file.st_mode);
		return INODE_SOUGHT;
	}
	if (state == INODE_NAMED && !lead->has_any_link)
		relay_named(&resolver->relay, question->key, path, file.st_mode);
	/* It may have gone since the last look at the changes. */
	if (state == INODE_DELETED && notify_read(&resolver->notify, &resolver->history) &&
	    find_in_history(resolver, question))
		return INODE_NAMED;
	return was_named ? INODE_NAMED : state;
}

/* True if the question is still open, and `lead` was filled in. */
static bool open_lead(struct resolver *resolver, const struct inode_question *question,
		      struct lead *lead)
{
	struct volume *volume = next_volume(resolver, question->key, NULL);
	bool is_covered = inode_settings_cover(resolver->settings, volume);

	if (!is_covered || is_internal(volume, question->key.inode)) {
		if (question->is_due)
			resolver->sink->gave_up(resolver->sink, question->key,
						is_covered ? INODE_INTERNAL : INODE_EXCLUDED);
		return false;
	}
	*lead = (struct lead){ .question = *question,
			       .may_be_btrfs = !volume || volume->kind == VOLUME_BTRFS,
			       .may_be_overlaid = !volume || !volume_is_whole(volume) };
	lead->state = ask_kernel(resolver, volume, lead);
	return lead->state != INODE_NAMED && question->is_due;
}

static void ask_open_filess(struct resolver *resolver, struct lead *leads, size_t count)
{
	char directory[PATH_MAX];

	qsort(leads, count, sizeof(*leads), lead_compare);
	for (size_t first = 0, end = 0; first < count; first = end) {
		int32_t tid = leads[first].question.tid;

		while (end < count && leads[end].question.tid == tid)
			end++;
		if (open_files_directory(tid, directory))
			scan_hint(&resolver->scan, directory);
		open_files_find(leads + first, end - first, &resolver->relay);
		notify_read(&resolver->notify, &resolver->history);
	}
}

/* A disk's own page cache, which holds metadata, has the disk's number as its inode number. */
static bool find_block_device(struct resolver *resolver, struct inode_key key)
{
	char link[64];
	char target[PATH_MAX] = "";
	char path[NAME_MAX + 8];

	if (!key.device || key.device > makedev(0, LAST_BOOT_TIME_MINOR) || key.inode > UINT32_MAX)
		return false;
	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u",
		 (unsigned)key.inode >> KERNEL_MINOR_BITS,
		 (unsigned)key.inode & ((1U << KERNEL_MINOR_BITS) - 1));
	if (readlink(link, target, sizeof(target) - 1) < 0)
		return false;
	snprintf(path, sizeof(path), "/dev/%.*s", NAME_MAX, file_name_of(target));
	resolver->sink->named(resolver->sink, key, path, S_IFBLK);
	return true;
}

/* INODE_SOUGHT if the scan took it. */
static enum inode_state hand_to_scan(struct resolver *resolver, const struct lead *lead)
{
	struct inode_key key = lead->question.key;
	struct volume *volume = mounts_volume(&resolver->mounts, key.device);

	if (!key.device)
		return INODE_NO_DEVICE;
	const struct volume *overlay =
		overlays_find(&resolver->overlays, &resolver->mounts, key.device);
	if (!volume && !overlay)
		return INODE_UNMOUNTED;
	/* A second scan would miss it too, and so on for as long as it is in use. */
	if (lead->question.state == INODE_NOT_FOUND)
		return INODE_NOT_FOUND;
	if (lead->question.is_own ||
	    !inode_settings_allow_walk(resolver->settings, volume ?: overlay))
		return INODE_NOT_SCANNED;
	enum scan_reach reach = lead->has_any_link ? SCAN_NEARBY : SCAN_EVERYWHERE;
	return scan_seek(&resolver->scan, key, overlay, reach) ? INODE_SOUGHT : INODE_NOT_SCANNED;
}

static void close_lead(struct resolver *resolver, const struct lead *lead,
		       struct subvolumes *subvolumes)
{
	struct inode_key key = lead->question.key;
	struct volume *first = next_volume(resolver, key, NULL);
	bool is_named = !first && find_block_device(resolver, key);

	for (struct volume *volume = first; volume; volume = next_volume(resolver, key, volume))
		if (volume->kind == VOLUME_BTRFS)
			is_named |= btrfs_find(subvolumes, volume, key, &resolver->relay);
	if (is_named)
		return;
	enum inode_state state =
		lead->state == INODE_DELETED ? INODE_DELETED : hand_to_scan(resolver, lead);
	if (lead->has_any_link)
		return;
	if (state != INODE_SOUGHT)
		relay_gave_up(&resolver->relay, key, state);
	else /* an answer since the question may have said otherwise */
		resolver->sink->gave_up(resolver->sink, key, INODE_SOUGHT);
}

void resolver_answer(struct resolver *resolver, const struct inode_question *questions,
		     size_t count)
{
	AUTO(subvolumes_clear) struct subvolumes subvolumes = { 0 };
	ARRAY(struct lead) leads = { 0 };
	struct lead lead;

	for (size_t i = 0; i < count; i++) {
		if (i % QUESTIONS_PER_READ == 0)
			notify_read(&resolver->notify, &resolver->history);
		if (open_lead(resolver, &questions[i], &lead) && !ARRAY_PUSH(&leads, lead))
			close_lead(resolver, &lead, &subvolumes);
	}
	if (leads.count)
		ask_open_filess(resolver, leads.items, leads.count);
	for (size_t i = 0; i < leads.count; i++)
		if (leads.items[i].overlay_device)
			overlays_learn(&resolver->overlays, leads.items[i].question.key.device,
				       leads.items[i].overlay_device);
	for (size_t i = 0; i < leads.count; i++) {
		if (i % QUESTIONS_PER_READ == 0)
			notify_read(&resolver->notify, &resolver->history);
		if (leads.items[i].state != INODE_NAMED)
			close_lead(resolver, &leads.items[i], &subvolumes);
	}
	free(leads.items);
}
