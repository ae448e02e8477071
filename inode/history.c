#include "inode/history.h"

#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "inode/path.h"

#define KEPT_BYTES (256 * KIB) /* beyond this, only names that may still be asked for */
#define MOST_BYTES (16 * MIB)
#define MAP_ENTRY_BYTES 112
#define MOST_CACHED_PATHS 1024
#define MOST_DELETED_LEVELS 64

/* One name of one inode. */
struct inode_link {
	struct inode_link *next, *next_of_inode;
	struct lives *lives;
	uint64_t noticed_ns;
	uint64_t removed_ns; /* 0 while the name stands */
	struct handle self, directory;
	bool is_directory;
	bool is_reported[2]; /* to events with and without a device */
	char name[];
};

struct lives {
	struct inode_key key;
	struct inode_link *first, *last;
};

struct directory_key {
	uint64_t device;
	struct handle handle;
};

_Static_assert(sizeof(struct directory_key) == sizeof(uint64_t) + sizeof(struct handle), "padding");

static bool is_same(const struct handle *a, const struct handle *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static size_t bytes_of(const struct inode_link *link)
{
	return sizeof(*link) + strlen(link->name) + MAP_ENTRY_BYTES * (1 + link->is_directory);
}

void history_init(struct history *history)
{
	*history = (struct history){ .inodes = MAP_OF(struct lives),
				     .directories = MAP_OF(struct inode_link *),
				     .paths = MAP_OF(char *) };
}

static void drop_oldest(struct history *history)
{
	struct inode_link *link = history->oldest;

	if (link->is_directory) {
		struct directory_key key = { link->lives->key.device, link->self };
		struct inode_link **latest = map_find(&history->directories, &key, sizeof(key));

		if (latest && *latest == link)
			map_remove(&history->directories, latest);
	}
	link->lives->first = link->next_of_inode;
	if (!link->next_of_inode)
		map_remove(&history->inodes, link->lives);
	history->oldest = link->next;
	history->bytes -= bytes_of(link);
	free(link);
}

void history_clear(struct history *history)
{
	while (history->oldest)
		drop_oldest(history);
	map_clear(&history->paths, memory_cleanup);
}

static struct inode_link *append(struct history *history, const struct name_change *change,
				 uint64_t time_ns)
{
	size_t name_size = strlen(change->name) + 1;
	struct inode_link *link = malloc(sizeof(*link) + name_size);
	struct lives *lives =
		link ? map_put(&history->inodes, &change->key, sizeof(change->key), NULL) : NULL;

	if (!lives) {
		free(link);
		return NULL;
	}
	*link = (struct inode_link){ .lives = lives,
				     .noticed_ns = time_ns,
				     .self = change->self,
				     .directory = change->directory,
				     .is_directory = change->is_directory };
	memcpy(link->name, change->name, name_size);
	lives->key = change->key;
	*(lives->first ? &lives->last->next_of_inode : &lives->first) = link;
	lives->last = link;
	*(history->oldest ? &history->newest->next : &history->oldest) = link;
	history->newest = link;
	history->bytes += bytes_of(link);
	return link;
}

void history_add(struct history *history, const struct name_change *change, uint64_t time_ns)
{
	for (; history->bytes > MOST_BYTES; history->has_lost = true)
		drop_oldest(history);

	struct lives *lives = map_find(&history->inodes, &change->key, sizeof(change->key));
	struct inode_link *link = lives ? lives->last : NULL;

	if (!link || !is_same(&link->self, &change->self) ||
	    !is_same(&link->directory, &change->directory) || strcmp(link->name, change->name) != 0)
		link = append(history, change, time_ns);
	if (!link) {
		history->has_lost = true;
		return;
	}
	link->removed_ns = change->is_removal ? time_ns : 0;
	if (link->is_directory) {
		struct directory_key key = { change->key.device, change->self };
		struct inode_link **latest =
			map_put(&history->directories, &key, sizeof(key), NULL);

		if (latest)
			*latest = link;
	}
}

void history_rest(struct history *history, uint64_t since_ns)
{
	while (history->bytes > KEPT_BYTES &&
	       MAX(history->oldest->noticed_ns, history->oldest->removed_ns) < since_ns)
		drop_oldest(history);
	map_clear(&history->paths, memory_cleanup);
}

static char *path_of(struct history *history, struct volume *volume, const struct inode_link *link,
		     int depth);

/* Kept out of the recursion, for the size of its frame. */
__attribute__((noinline)) static char *find_standing(struct volume *volume,
						     const struct handle *handle)
{
	char path[PATH_MAX];
	struct stat status;

	return handle_find(volume, handle, path, &status) == INODE_NAMED ? strdup(path) : NULL;
}

/* Borrowed until the next call. */
static const char *directory_path(struct history *history, struct volume *volume,
				  const struct handle *handle, int depth)
{
	struct directory_key key = { volume->device, *handle };
	char **cached = map_find(&history->paths, &key, sizeof(key));

	if (cached)
		return *cached;
	struct inode_link **known = map_find(&history->directories, &key, sizeof(key));
	AUTO_FREE char *path = known && (*known)->removed_ns ? NULL : find_standing(volume, handle);
	if (!path && known && depth < MOST_DELETED_LEVELS)
		path = path_of(history, volume, *known, depth + 1);
	if (map_count(&history->paths) >= MOST_CACHED_PATHS)
		map_clear(&history->paths, memory_cleanup);
	cached = path ? map_put(&history->paths, &key, sizeof(key), NULL) : NULL;
	if (!cached)
		return NULL;
	free(*cached);
	*cached = TAKE(path);
	return *cached;
}

static char *path_of(struct history *history, struct volume *volume, const struct inode_link *link,
		     int depth)
{
	const char *directory = directory_path(history, volume, &link->directory, depth);

	return directory ? path_join(directory, link->name) : NULL;
}

static bool report(struct history *history, struct volume *volume, const struct inode_link *link,
		   struct inode_key key, struct inode_sink *sink)
{
	AUTO_FREE char *path = path_of(history, volume, link, 0);

	if (path)
		sink->named(sink, key, path, link->is_directory ? S_IFDIR : S_IFREG);
	return path;
}

/* A file that a rename replaces gets no change of its own; the reuse of its number shows it. */
static uint64_t end_of(const struct inode_link *link)
{
	if (link->removed_ns)
		return link->removed_ns;
	return is_same(&link->self, &link->lives->last->self) ? UINT64_MAX
							      : link->next_of_inode->noticed_ns;
}

static struct lives *lives_of(struct history *history, const struct volume *volume, uint64_t inode)
{
	struct inode_key key = { volume->device, inode };

	return map_find(&history->inodes, &key, sizeof(key));
}

enum history_result history_find(struct history *history, struct volume *volume,
				 const struct inode_question *question, struct inode_sink *sink)
{
	struct lives *lives = lives_of(history, volume, question->key.inode);
	bool is_named = false;
	bool has_failed = false;

	for (struct inode_link *link = lives ? lives->first : NULL; link;
	     link = link->next_of_inode) {
		bool *is_reported = &link->is_reported[!question->key.device];

		if (end_of(link) < question->since_ns || (*is_reported && !question->is_first))
			continue;
		*is_reported = report(history, volume, link, question->key, sink);
		is_named |= *is_reported;
		has_failed |= !*is_reported;
	}
	if (has_failed)
		return HISTORY_INCOMPLETE;
	return is_named ? HISTORY_NAMED : HISTORY_NOTHING;
}

bool history_find_last(struct history *history, struct volume *volume, struct inode_key key,
		       struct inode_sink *sink)
{
	struct lives *lives = lives_of(history, volume, key.inode);

	return lives && report(history, volume, lives->last, key, sink);
}
