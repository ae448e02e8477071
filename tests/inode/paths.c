#include "tests/inode/paths.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "tests/support/test.h"

struct inode_key key_of(const char *path)
{
	struct stat status;

	ck_assert_msg(lstat(path, &status) == 0, "no file %s", path);
	return (struct inode_key){ status.st_dev, status.st_ino };
}

const char *here(const char *relative)
{
	return test_format("%s/%s", (char *)test_keep(getcwd(NULL, 0)), relative);
}

const char *paths_of(const struct trace_file *trace, struct inode_key key)
{
	const char *lines = "";
	const char *last = "";

	TRACE_FOR_EACH(packet, trace) {
		const InodeFileMap *map = packet->inode_file_map;

		for (size_t i = 0; map && map->block_device_id == key.device && i < map->n_entries;
		     i++) {
			const InodeFileMap__Entry *entry = map->entries[i];

			for (size_t j = 0; entry->inode_number == key.inode && j < entry->n_paths;
			     j++) {
				if (strcmp(entry->paths[j], last) != 0)
					lines = test_format("%s%s\n", lines, entry->paths[j]);
				last = entry->paths[j];
			}
		}
	}
	return lines;
}

size_t count_paths(const struct trace_file *trace, const char *pattern)
{
	struct map matches = MAP_OF(bool);

	TRACE_FOR_EACH(packet, trace) {
		const InodeFileMap *map = packet->inode_file_map;

		for (size_t i = 0; map && i < map->n_entries; i++) {
			for (size_t j = 0; j < map->entries[i]->n_paths; j++) {
				const char *path = map->entries[i]->paths[j];

				if (fnmatch(pattern, path, 0) == 0)
					map_put(&matches, path, strlen(path), NULL);
			}
		}
	}
	size_t count = map_count(&matches);
	map_clear(&matches, NULL);
	return count;
}
