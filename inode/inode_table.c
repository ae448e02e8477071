#include "inode/inode_table.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/macros.h"

#define KEPT_BYTES (4 * MIB)
#define MOST_BYTES (32 * MIB)
#define INODE_BYTES (sizeof(struct known_inode) + 96) /* with the map's share */

void inode_table_init(struct inode_table *table)
{
	*table = (struct inode_table){ .inodes = MAP_OF(struct known_inode),
				       .kept_bytes = KEPT_BYTES,
				       .most_bytes = MOST_BYTES };
}

void inode_table_clear(struct inode_table *table)
{
	table->kept_bytes = table->most_bytes = 0;
	inode_table_trim(table, 0);
}

struct known_inode *inode_table_find(const struct inode_table *table, struct inode_key key)
{
	return map_find(&table->inodes, &key, sizeof(key));
}

struct known_inode *inode_table_add(struct inode_table *table, struct inode_key key)
{
	struct known_inode *inode = map_put(&table->inodes, &key, sizeof(key), NULL);

	table->counts[INODE_SOUGHT]++;
	if (inode) {
		inode->key = key;
		table->bytes += INODE_BYTES;
	}
	return inode;
}

void inode_table_mention(struct inode_table *table, struct known_inode *inode, uint64_t now_ns)
{
	inode->mentioned_ns = now_ns;
	map_touch(&table->inodes, inode);
}

void inode_table_set_state(struct inode_table *table, struct known_inode *inode,
			   enum inode_state state)
{
	if (inode->state == INODE_NAMED)
		return;
	table->counts[inode->state]--;
	table->counts[state]++;
	inode->state = state;
}

static size_t bytes_of(const char *text)
{
	return sizeof(struct known_path) + strlen(text) + 1;
}

struct known_path *inode_table_add_path(struct inode_table *table, struct known_inode *inode,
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
		*(table->oldest_replaced ? &table->newest_replaced->next_replaced
					 : &table->oldest_replaced) = last;
		table->newest_replaced = last;
	}
	*(last ? &last->next : &inode->first) = path;
	inode->last = path;
	table->bytes += bytes_of(text);
	inode_table_set_state(table, inode, INODE_NAMED);
	return path;
}

static void drop_first_path(struct inode_table *table, struct known_inode *inode)
{
	struct known_path *path = inode->first;

	inode->first = path->next;
	table->bytes -= bytes_of(path->text);
	free(path);
}

/* The oldest replaced path is its inode's first. */
static void drop_oldest_replaced(struct inode_table *table)
{
	struct known_path *path = table->oldest_replaced;

	table->oldest_replaced = path->next_replaced;
	drop_first_path(table, path->inode);
}

void inode_table_trim(struct inode_table *table, uint64_t horizon_ns)
{
	/* An inode may be mentioned again, but a path that it no longer has cannot be. */
	while (table->oldest_replaced && table->oldest_replaced->replaced_ns < horizon_ns)
		drop_oldest_replaced(table);
	while (table->bytes > table->kept_bytes) {
		struct known_inode *inode = map_first(&table->inodes);
		struct known_path *path = table->oldest_replaced;
		/* An inode goes after its paths. */
		bool takes_path = path && (path->replaced_ns <= inode->mentioned_ns ||
					   inode->first != inode->last);
		uint64_t needed_ns = takes_path ? path->replaced_ns : inode->mentioned_ns;

		/* A streamed file has its events already, and still waits for its path. */
		if (needed_ns < horizon_ns && !takes_path && inode->state == INODE_SOUGHT) {
			inode_table_mention(table, inode, horizon_ns);
			continue;
		}
		if (needed_ns >= horizon_ns) {
			if (table->bytes <= table->most_bytes)
				return;
			table->lost_until_ns = MAX(table->lost_until_ns, needed_ns);
		}
		if (takes_path) {
			drop_oldest_replaced(table);
			continue;
		}
		if (inode->first)
			drop_first_path(table, inode);
		map_remove(&table->inodes, inode);
		table->bytes -= INODE_BYTES;
	}
}
