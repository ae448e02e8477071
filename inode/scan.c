#include "inode/scan.h"

#include "base/cleanup.h"
#include "inode/path.h"
#include "inode/walk.h"

#define MOST_SOUGHT 65536
#define MOST_HINTS 64
#define NEARBY_ENTRIES 20000
#define NEARBY_STEPS 8
#define MOST_ROOTS 64

struct sought {
	uint64_t inode;
	enum scan_reach reach;
	bool joined_late; /* the walk under way may have passed it already */
};

/* The work on one device. */
struct search {
	struct walk_visitor visitor;
	struct scan *scan;
	uint64_t device;
	uint64_t overlay_device; /* or 0 */
	struct map sought;	 /* by inode number */
	struct walk walk;
	bool has_news;
};

void scan_init(struct scan *scan, const struct inode_settings *settings,
	       const struct mounts *mounts, struct inode_sink *sink)
{
	*scan = (struct scan){ settings, mounts, sink, MAP_OF(struct search), MAP_OF(bool) };
}

static void search_release(void *value)
{
	struct search *search = value;

	map_clear(&search->sought, NULL);
	walk_clear(&search->walk);
}

void scan_clear(struct scan *scan)
{
	map_clear(&scan->searches, search_release);
	map_clear(&scan->hints, NULL);
}

static bool is_on(const struct scan *scan, const char *path, uint64_t device)
{
	const struct mount *mount = mounts_holding(scan->mounts, path);

	return mount && mount->device == device;
}

static bool search_wants(struct walk_visitor *visitor, uint64_t inode)
{
	struct search *search = CONTAINER_OF(visitor, struct search, visitor);

	return map_find(&search->sought, &inode, sizeof(inode));
}

static void search_found(struct walk_visitor *visitor, const char *path, const struct stat *status)
{
	struct search *search = CONTAINER_OF(visitor, struct search, visitor);
	struct inode_sink *sink = search->scan->sink;

	/* An overlay makes up numbers for directories, and other layers have other devices. */
	if (is_on(search->scan, path, search->device) ||
	    (S_ISREG(status->st_mode) && status->st_dev == search->overlay_device))
		sink->named(sink, (struct inode_key){ search->device, status->st_ino }, path,
			    status->st_mode);
}

bool scan_seek(struct scan *scan, struct inode_key key, const struct volume *overlay,
	       enum scan_reach reach)
{
	bool added;

	if (scan->sought_count >= MOST_SOUGHT)
		return false;
	struct search *search = map_put(&scan->searches, &key.device, sizeof(key.device), &added);
	if (!search)
		return false;
	if (added)
		*search = (struct search){ { search_wants, search_found },
					   scan,
					   key.device,
					   .sought = MAP_OF(struct sought) };
	if (overlay)
		search->overlay_device = overlay->device;
	struct sought *sought = map_put(&search->sought, &key.inode, sizeof(key.inode), &added);
	if (sought && added) {
		*sought = (struct sought){ key.inode, reach, .joined_late = true };
		search->has_news = true;
		scan->sought_count++;
	}
	return sought;
}

void scan_forget(struct scan *scan, struct inode_key key)
{
	struct search *search = map_find(&scan->searches, &key.device, sizeof(key.device));
	struct sought *sought =
		search ? map_find(&search->sought, &key.inode, sizeof(key.inode)) : NULL;

	if (sought) {
		map_remove(&search->sought, sought);
		scan->sought_count--;
	}
}

static void add_hint(struct scan *scan, const char *directory, size_t size)
{
	void *hint = size < PATH_MAX ? map_put(&scan->hints, directory, size, NULL) : NULL;

	if (hint)
		map_touch(&scan->hints, hint);
	if (map_count(&scan->hints) > MOST_HINTS)
		map_remove(&scan->hints, map_first(&scan->hints));
}

void scan_hint(struct scan *scan, const char *directory)
{
	add_hint(scan, directory, strlen(directory));
}

void scan_learn(struct scan *scan, struct inode_key key, const char *path)
{
	scan_forget(scan, key);
	add_hint(scan, path, (size_t)(strrchr(path, '/') - path) ?: 1);
}

static void add_configured_root(struct scan *scan, const struct volume *volume,
				const struct scan_root *root, struct walk *walk)
{
	AUTO_FREE char *path = realpath(root->path, NULL);
	char text[PATH_MAX];

	if (path && is_on(scan, path, volume->device)) {
		walk_add_root(walk, path, true);
		return;
	}
	snprintf(text, sizeof(text), "mount_point_mapping: cannot scan '%s' for '%s': %s",
		 root->path, root->mount_point,
		 path ? "it is on another file system" : strerror(errno));
	scan->sink->warn(scan->sink, text);
}

static void add_mount_roots(const struct volume *volume, struct walk *walk)
{
	const struct mount *chosen[MOST_ROOTS];
	size_t count = 0;

	for (size_t i = 0; i < volume->mount_count && count < MOST_ROOTS; i++) {
		struct mount *mount = &volume->mounts[i];
		bool is_shown = false; /* as a part of a wider mount */

		for (size_t j = 0; j < count; j++)
			is_shown |= path_is_under(mount->root, chosen[j]->root);
		if (!is_shown && mount_open(mount) >= 0)
			chosen[count++] = mount;
	}
	while (count)
		walk_add_root(walk, chosen[--count]->point, true);
}

/* Adds the volume's scan_roots. False if it has none. */
static bool add_configured_roots(struct scan *scan, const struct volume *volume, struct walk *walk)
{
	bool is_mapped = false;

	for (size_t i = scan->settings->roots.count; i--;) {
		const struct scan_root *root = &scan->settings->roots.items[i];

		if (volume_is_mounted_at(volume, root->mount_point)) {
			add_configured_root(scan, volume, root, walk);
			is_mapped = true;
		}
	}
	return is_mapped;
}

static bool is_under_a_root(const struct walk *roots, const char *path)
{
	for (size_t i = 0; i < roots->stack.count; i++)
		if (path_is_under(path, roots->stack.items[i].name))
			return true;
	return false;
}

static void search_nearby(struct search *search, uint64_t device)
{
	struct scan *scan = search->scan;
	const struct volume *volume = mounts_volume(scan->mounts, device);

	if (!volume)
		return;
	AUTO(walk_clear) struct walk roots = { 0 };
	AUTO(walk_clear) struct walk walk = { 0 };
	bool is_mapped = add_configured_roots(scan, volume, &roots);
	size_t budget = MIN(NEARBY_ENTRIES, scan->settings->batch_size);

	MAP_FOR_EACH(bool, hint, &scan->hints) {
		const char *path = (const char *)map_key(hint).data;

		if (is_on(scan, path, volume->device) &&
		    (!is_mapped || is_under_a_root(&roots, path)))
			walk_add_root(&walk, path, false);
	}
	for (int i = 0; i < NEARBY_STEPS && map_count(&search->sought); i++)
		budget -= walk_step(&walk, scan->mounts, budget, &search->visitor);
}

void scan_nearby(struct scan *scan)
{
	MAP_FOR_EACH(struct search, search, &scan->searches) {
		if (!search->has_news)
			continue;
		search_nearby(search, search->device);
		search_nearby(search, search->overlay_device);
		MAP_FOR_EACH(struct sought, sought, &search->sought)
			if (sought->reach == SCAN_NEARBY)
				scan_forget(scan,
					    (struct inode_key){ search->device, sought->inode });
		search->has_news = false;
	}
}

/* Ends a walk that is over or needless, and then perhaps the search. */
static void settle(struct search *search)
{
	struct scan *scan = search->scan;

	if (!walk_is_finished(&search->walk) && map_count(&search->sought))
		return;
	walk_clear(&search->walk);
	MAP_FOR_EACH(struct sought, sought, &search->sought) {
		struct inode_key key = { search->device, sought->inode };

		if (sought->joined_late)
			continue;
		scan_forget(scan, key);
		scan->sink->gave_up(scan->sink, key, INODE_NOT_FOUND);
	}
	if (!map_count(&search->sought))
		map_remove(&scan->searches, search);
}

static void add_roots(struct search *search, uint64_t device)
{
	const struct volume *volume = mounts_volume(search->scan->mounts, device);

	if (volume && map_count(&search->sought) &&
	    !add_configured_roots(search->scan, volume, &search->walk))
		add_mount_roots(volume, &search->walk);
}

void scan_begin(struct scan *scan)
{
	MAP_FOR_EACH(struct search, search, &scan->searches) {
		if (!walk_is_finished(&search->walk))
			continue;
		MAP_FOR_EACH(struct sought, sought, &search->sought)
			sought->joined_late = false;
		add_roots(search, search->overlay_device);
		add_roots(search, search->device);
		settle(search);
	}
}

static struct search *next_walking(const struct scan *scan)
{
	MAP_FOR_EACH(struct search, search, &scan->searches)
		if (!walk_is_finished(&search->walk))
			return search;
	return NULL;
}

bool scan_is_walking(const struct scan *scan)
{
	return next_walking(scan);
}

size_t scan_step(struct scan *scan, size_t budget)
{
	struct search *search = next_walking(scan);
	size_t count = 0;

	if (!search)
		return 0;
	map_touch(&scan->searches, search);
	/* Once the volume is unmounted, its paths lead into another file system. */
	if (!mounts_volume(scan->mounts, search->overlay_device ?: search->device))
		walk_clear(&search->walk);
	if (map_count(&search->sought))
		count = walk_step(&search->walk, scan->mounts, budget, &search->visitor);
	settle(search);
	return count;
}
