#include "inode/catalog.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/macros.h"

#define KEPT_BYTES (4 * MIB)
#define MOST_BYTES (32 * MIB)
#define INODE_BYTES (sizeof(struct known_inode) + 96) /* with the map's share */

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){ .inodes = MAP_OF(struct known_inode),
				     .kept_bytes = KEPT_BYTES,
				     .most_bytes = MOST_BYTES };
}

void catalog_clear(struct catalog *catalog)
{
	catalog->kept_bytes = catalog->most_bytes = 0;
	catalog_trim(catalog, 0);
}

struct known_inode *catalog_find(const struct catalog *catalog, struct inode_key key)
{
	return map_find(&catalog->inodes, &key, sizeof(key));
}

struct known_inode *catalog_add(struct catalog *catalog, struct inode_key key)
{
	struct known_inode *inode = map_put(&catalog->inodes, &key, sizeof(key), NULL);

	catalog->counts[INODE_SOUGHT]++;
	if (inode) {
		inode->key = key;
		catalog->bytes += INODE_BYTES;
	}
	return inode;
}

void catalog_mention(struct catalog *catalog, struct known_inode *inode, uint64_t now_ns)
{
	inode->mentioned_ns = now_ns;
	map_touch(&catalog->inodes, inode);
}

void catalog_set_state(struct catalog *catalog, struct known_inode *inode, enum inode_state state)
{
	if (inode->state == INODE_NAMED)
		return;
	catalog->counts[inode->state]--;
	catalog->counts[state]++;
	inode->state = state;
}

static size_t bytes_of(const char *text)
{
	return sizeof(struct known_path) + strlen(text) + 1;
}

struct known_path *catalog_add_path(struct catalog *catalog, struct known_inode *inode,
				    const char *text, mode_t mode, uint64_t now_ns)
{
	struct known_path *last = inode->last;

	if (last && strcmp(last->text, text) == 0)
		return NULL;
	struct known_path *path = malloc(bytes_of(text));
	if (!path)
		return NULL;
	*path = (struct known_path){ .inode = inode,
				     .is_directory = S_ISDIR(mode),
				     .is_file = S_ISREG(mode) };
	memcpy(path->text, text, strlen(text) + 1);
	if (last) {
		last->replaced_ns = now_ns;
		*(catalog->oldest_replaced ? &catalog->newest_replaced->next_replaced
					   : &catalog->oldest_replaced) = last;
		catalog->newest_replaced = last;
	}
	*(last ? &last->next : &inode->first) = path;
	inode->last = path;
	catalog->bytes += bytes_of(text);
	catalog_set_state(catalog, inode, INODE_NAMED);
	return path;
}

static void drop_first_path(struct catalog *catalog, struct known_inode *inode)
{
	struct known_path *path = inode->first;

	inode->first = path->next;
	catalog->bytes -= bytes_of(path->text);
	free(path);
}

/* The oldest replaced path is its inode's first. */
static void drop_oldest_replaced(struct catalog *catalog)
{
	struct known_path *path = catalog->oldest_replaced;

	catalog->oldest_replaced = path->next_replaced;
	drop_first_path(catalog, path->inode);
}

void catalog_trim(struct catalog *catalog, uint64_t horizon_ns)
{
	/* An inode may be mentioned again, but a path that it no longer has cannot be. */
	while (catalog->oldest_replaced && catalog->oldest_replaced->replaced_ns < horizon_ns)
		drop_oldest_replaced(catalog);
	while (catalog->bytes > catalog->kept_bytes) {
		struct known_inode *inode = map_first(&catalog->inodes);
		struct known_path *path = catalog->oldest_replaced;
		/* An inode goes after its paths. */
		bool takes_path = path && (path->replaced_ns <= inode->mentioned_ns ||
					   inode->first != inode->last);
		uint64_t needed_ns = takes_path ? path->replaced_ns : inode->mentioned_ns;

		/* A streamed file has its events already, and still waits for its path. */
		if (needed_ns < horizon_ns && !takes_path && inode->state == INODE_SOUGHT) {
			catalog_mention(catalog, inode, horizon_ns);
			continue;
		}
		if (needed_ns >= horizon_ns) {
			if (catalog->bytes <= catalog->most_bytes)
				return;
			catalog->lost_until_ns = MAX(catalog->lost_until_ns, needed_ns);
		}
		if (takes_path) {
			drop_oldest_replaced(catalog);
			continue;
		}
		if (inode->first)
			drop_first_path(catalog, inode);
		map_remove(&catalog->inodes, inode);
		catalog->bytes -= INODE_BYTES;
	}
}
