#include "inode/mounts.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/macros.h"

#define LARGEST_TABLE (64 * MIB)

static enum volume_kind kind_of(const struct mount *mount)
{
	static const struct {
		char type[12];
		enum volume_kind kind;
	} kinds[] = {
		{ "ext4", VOLUME_EXT },	    { "ext3", VOLUME_EXT },
		{ "ext2", VOLUME_EXT },	    { "f2fs", VOLUME_F2FS },
		{ "xfs", VOLUME_XFS },	    { "btrfs", VOLUME_BTRFS },
		{ "tmpfs", VOLUME_TMPFS },  { "overlay", VOLUME_OVERLAY },
		{ "rootfs", VOLUME_LOCAL }, { "ramfs", VOLUME_LOCAL },
		{ "zfs", VOLUME_LOCAL },    { "bcachefs", VOLUME_LOCAL },
		{ "ubifs", VOLUME_LOCAL },  { "erofs", VOLUME_LOCAL },
		{ "gfs2", VOLUME_FOREIGN }, { "ocfs2", VOLUME_FOREIGN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strcmp(mount->type, kinds[i].type) == 0)
			return kinds[i].kind;
	/* Of the rest, those on a block device are local, unless a program serves them. */
	return major(mount->device) && strncmp(mount->type, "fuse", 4) != 0 ? VOLUME_LOCAL
									    : VOLUME_FOREIGN;
}

/* The kernel spells a space, tab, newline or backslash as \ooo. */
static const char *take_field(char **line)
{
	char *field = strsep(line, " ");
	char *out = field;

	if (!field)
		return "";
	for (const char *in = field; *in; in++) {
		if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return field;
}

static bool parse_line(char *line, struct mount *mount)
{
	unsigned high;
	unsigned low;

	*mount = (struct mount){ .id = atoi(take_field(&line)), .fd = -1 };
	take_field(&line);
	if (sscanf(take_field(&line), "%u:%u", &high, &low) != 2)
		return false;
	mount->device = makedev(high, low);
	mount->root = take_field(&line);
	mount->point = take_field(&line);
	while (line && strcmp(take_field(&line), "-") != 0)
		continue;
	mount->type = take_field(&line);
	mount->source = take_field(&line);
	return mount->point[0] == '/' && mount->type[0];
}

static int compare_mounts(const void *left, const void *right)
{
	const struct mount *a = left;
	const struct mount *b = right;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (int)strlen(a->root) - (int)strlen(b->root) ?: (a->point < b->point ? -1 : 1);
}

static bool index_mount(struct mounts *mounts, struct mount *mount)
{
	struct volume *volume =
		map_put(&mounts->volumes, &mount->device, sizeof(mount->device), NULL);
	struct mount **top = map_put(&mounts->points, mount->point, strlen(mount->point), NULL);

	if (!volume || !top)
		return false;
	if (!volume->mounts)
		*volume = (struct volume){ mount->device, kind_of(mount), mount };
	volume->mount_count++;
	if (!*top || (*top)->point < mount->point) /* a later line covers an earlier one */
		*top = mount;
	return true;
}

static bool parse_lines(struct mounts *mounts)
{
	struct mount mount;

	for (char *rest = mounts->text; rest;)
		if (parse_line(strsep(&rest, "\n"), &mount) && !ARRAY_PUSH(&mounts->all, mount))
			return false;
	if (mounts->all.count)
		qsort(mounts->all.items, mounts->all.count, sizeof(mount), compare_mounts);
	for (size_t i = 0; i < mounts->all.count; i++)
		if (!index_mount(mounts, &mounts->all.items[i]))
			return false;
	return true;
}

int mounts_parse(struct mounts *mounts, char *text)
{
	mounts_clear(mounts);
	mounts->text = text;
	mounts->volumes = MAP_OF(struct volume);
	mounts->points = MAP_OF(struct mount *);
	if (parse_lines(mounts))
		return 0;
	mounts_clear(mounts);
	return -ENOMEM;
}

int mounts_load(struct mounts *mounts)
{
	char *text = NULL;
	ssize_t size = file_read(AT_FDCWD, MOUNTS_FILE, LARGEST_TABLE, &text);

	return size < 0 ? (int)size : mounts_parse(mounts, text);
}

void mounts_clear(struct mounts *mounts)
{
	mounts_release(mounts);
	map_clear(&mounts->volumes, NULL);
	map_clear(&mounts->points, NULL);
	free(mounts->all.items);
	free(mounts->text);
	*mounts = (struct mounts){ 0 };
}

struct volume *mounts_volume(const struct mounts *mounts, uint64_t device)
{
	return map_find(&mounts->volumes, &device, sizeof(device));
}

struct mount *mounts_at(const struct mounts *mounts, const char *point, size_t size)
{
	struct mount **top = map_find(&mounts->points, point, size);

	return top ? *top : NULL;
}

struct mount *mounts_holding(const struct mounts *mounts, const char *path)
{
	for (size_t size = strlen(path); size > 1; size--) {
		bool ends_name = path[size] == '/' || !path[size];
		struct mount *mount = ends_name ? mounts_at(mounts, path, size) : NULL;

		if (mount)
			return mount;
	}
	return mounts_at(mounts, "/", 1);
}

bool volume_is_mounted_at(const struct volume *volume, const char *point)
{
	for (size_t i = 0; i < volume->mount_count; i++)
		if (strcmp(volume->mounts[i].point, point) == 0)
			return true;
	return false;
}

bool volume_is_whole(const struct volume *volume)
{
	return strcmp(volume->mounts->root, "/") == 0;
}

int volume_open(struct volume *volume)
{
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < volume->mount_count; i++)
		fd = mount_open(&volume->mounts[i]);
	return fd;
}

static int mount_id_of(int fd)
{
	char name[48];
	char text[256];

	snprintf(name, sizeof(name), "/proc/self/fdinfo/%d", fd);
	if (file_read_into(AT_FDCWD, name, text, sizeof(text)) < 0)
		return -1;
	const char *field = strstr(text, "mnt_id:");
	return field ? atoi(field + strlen("mnt_id:")) : -1;
}

int mount_open(struct mount *mount)
{
	if (mount->was_tried)
		return mount->fd;
	/* O_PATH asks nothing of whatever else may be mounted there, and starts no automount. */
	AUTO_FD int place = open(mount->point, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (place >= 0 && mount_id_of(place) == mount->id)
		mount->fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	mount->was_tried = true;
	return mount->fd;
}

void mount_release(struct mount *mount)
{
	fd_cleanup(&mount->fd);
	mount->was_tried = false;
}

void mounts_release(struct mounts *mounts)
{
	for (size_t i = 0; i < mounts->all.count; i++)
		mount_release(&mounts->all.items[i]);
}
