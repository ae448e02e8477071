#include "inode/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/libc.h"
#include "inode/path.h"

#ifndef STATX_TYPE
#include <linux/stat.h>
#endif

#define MOST_LINKS 8192 /* in one directory of /proc: a server may hold a million sockets */
#define XINO_BITS 8	/* overlayfs may put a layer's number at the top of an inode number */

struct hunt {
	struct lead *leads;
	size_t count, open_count;
	struct inode_sink *sink;
};

static uint64_t low_bits(uint64_t inode)
{
	return inode & UINT64_MAX >> XINO_BITS;
}

int lead_compare(const void *left, const void *right)
{
	const struct inode_question *a = &((const struct lead *)left)->question;
	const struct inode_question *b = &((const struct lead *)right)->question;

	if (a->tid != b->tid)
		return a->tid < b->tid ? -1 : 1;
	return (low_bits(a->key.inode) > low_bits(b->key.inode)) -
	       (low_bits(a->key.inode) < low_bits(b->key.inode));
}

static bool matches(struct lead *lead, const char *link, const struct statx *file)
{
	struct inode_key key = lead->question.key;
	uint64_t device = makedev(file->stx_dev_major, file->stx_dev_minor);
	bool has_number = file->stx_ino == key.inode;
	bool is_stored = S_ISREG(file->stx_mode) || S_ISDIR(file->stx_mode);
	struct statfs system;

	if (device == key.device)
		return has_number;
	if (!key.device)
		return has_number && is_stored;
	if (!(lead->may_be_btrfs || lead->may_be_overlaid) || file->stx_dev_major ||
	    statfs(link, &system) < 0)
		return false;
	if ((uint32_t)system.f_type == BTRFS_SUPER_MAGIC)
		return lead->may_be_btrfs && has_number && !major(key.device);
	if (!lead->may_be_overlaid || system.f_type != OVERLAYFS_SUPER_MAGIC ||
	    !S_ISREG(file->stx_mode))
		return false;
	lead->overlay_device = has_number ? device : 0;
	return true;
}

static bool look_at(const char *link, struct statx *file)
{
	struct stat status;

	/* Cached attributes do, so a dead file server is never asked. */
	if (syscall(SYS_statx, AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, file) ==
	    0)
		return true;
	/* It came with Linux 4.11, and old sandboxes say EPERM. */
	if ((errno != ENOSYS && errno != EPERM) || stat(link, &status) < 0)
		return false;
	*file = (struct statx){ .stx_ino = status.st_ino,
				.stx_mode = status.st_mode,
				.stx_dev_major = major(status.st_dev),
				.stx_dev_minor = minor(status.st_dev) };
	return true;
}

static void try_link(struct hunt *hunt, const char *link)
{
	struct lead wanted = { .question.tid = hunt->leads->question.tid };
	struct statx file;
	char path[PATH_MAX];
	bool is_unlinked;

	if (!look_at(link, &file))
		return;
	wanted.question.key.inode = file.stx_ino;
	struct lead *lead =
		bsearch(&wanted, hunt->leads, hunt->count, sizeof(wanted), lead_compare);
	if (!lead)
		return;
	while (lead > hunt->leads && lead_compare(lead - 1, &wanted) == 0)
		lead--;
	for (; lead < hunt->leads + hunt->count && lead_compare(lead, &wanted) == 0; lead++) {
		struct statx again;

		/* The descriptor may have been reused between the two looks. */
		if (lead->state == INODE_NAMED || !matches(lead, link, &file) ||
		    !path_read_link(AT_FDCWD, link, path, &is_unlinked) || !look_at(link, &again) ||
		    again.stx_ino != file.stx_ino)
			continue;
		hunt->sink->named(hunt->sink, lead->question.key, path, file.stx_mode);
		lead->state = INODE_NAMED;
		hunt->open_count--;
	}
}

static void try_directory(struct hunt *hunt, const char *name)
{
	char link[64 + NAME_MAX];
	int size = snprintf(link, sizeof(link), "/proc/%d/%s/", hunt->leads->question.tid, name);
	AUTO_DIR DIR *links = hunt->open_count ? directory_open(AT_FDCWD, link) : NULL;
	const struct dirent *entry;

	for (int i = 0; hunt->open_count && i < MOST_LINKS && (entry = directory_next(links, "*"));
	     i++) {
		snprintf(link + size, sizeof(link) - size, "%s", entry->d_name);
		try_link(hunt, link);
	}
}

void open_files_find(struct lead *leads, size_t count, struct inode_sink *sink)
{
	struct hunt hunt = { leads, count, count, sink };
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/cwd", leads->question.tid);
	try_link(&hunt, link);
	try_directory(&hunt, "fd");
	try_directory(&hunt, "map_files");
}

bool open_files_directory(int32_t tid, char path[PATH_MAX])
{
	char link[32];
	bool is_unlinked;

	snprintf(link, sizeof(link), "/proc/%d/cwd", tid);
	return path_read_link(AT_FDCWD, link, path, &is_unlinked) && !is_unlinked;
}
