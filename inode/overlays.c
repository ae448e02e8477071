#include "inode/overlays.h"

#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/macros.h"

void overlays_clear(struct overlays *overlays)
{
	map_clear(&overlays->above, NULL);
}

void overlays_learn(struct overlays *overlays, uint64_t device, uint64_t overlay_device)
{
	uint64_t *above = map_put(&overlays->above, &device, sizeof(device), NULL);

	if (above)
		*above = overlay_device;
}

static bool read_sizes(const struct mounts *mounts, const struct volume *volume,
		       struct statfs *sizes)
{
	const struct mount *mount = volume->mounts;

	return mounts_at(mounts, mount->point, strlen(mount->point)) == mount &&
	       statfs(mount->point, sizes) == 0;
}

/*
 * Container runtimes bind files such as /etc/hosts from the disk that holds the layers, and an
 * overlay reports the sizes of its upper layer's file system. The free count tells twins apart.
 */
static uint64_t match_by_sizes(const struct mounts *mounts, const struct volume *part)
{
	struct statfs before;
	struct statfs above;
	struct statfs after;

	MAP_FOR_EACH(struct volume, volume, &mounts->volumes)
		if (volume->kind == VOLUME_OVERLAY && read_sizes(mounts, part, &before) &&
		    read_sizes(mounts, volume, &above) && read_sizes(mounts, part, &after) &&
		    above.f_blocks == before.f_blocks &&
		    above.f_ffree >= MIN(before.f_ffree, after.f_ffree) &&
		    above.f_ffree <= MAX(before.f_ffree, after.f_ffree))
			return volume->device;
	return 0;
}

const struct volume *overlays_find(struct overlays *overlays, const struct mounts *mounts,
				   uint64_t device)
{
	const struct volume *volume = mounts_volume(mounts, device);

	if (volume && (volume_is_whole(volume) || volume->kind == VOLUME_FOREIGN))
		return NULL;
	if (volume && major(device) && !map_find(&overlays->above, &device, sizeof(device)))
		overlays_learn(overlays, device, match_by_sizes(mounts, volume));
	const uint64_t *above = map_find(&overlays->above, &device, sizeof(device));
	return above ? mounts_volume(mounts, *above) : NULL;
}
