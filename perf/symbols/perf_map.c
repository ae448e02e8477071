#include "perf/symbols/perf_map.h"

#include <fcntl.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "perf/elf/table_memory.h"

#define MOST_BYTES (128 * MIB)
#define MOST_UNSORTED 2048
#define MOST_OVERLAPS 256
#define PIECE_SIZE (64 * KIB)

struct jit_symbol {
	uint64_t address;
	uint32_t size;
	uint32_t name; /* its place in the file, which is also its age */
};

struct perf_map {
	int dir_fd, fd;
	int32_t pid;
	uid_t owner;
	uint32_t bytes_read;
	bool is_in_long_line, is_full;
	struct jit_symbol *items;
	size_t count, capacity, sorted_count;
};

struct perf_map *perf_map_new(int dir_fd, int32_t pid, uid_t owner)
{
	AUTO_FD int owned = dir_fd;
	struct perf_map *map = malloc(sizeof(*map));

	if (map)
		*map = (struct perf_map){ fd_take(&owned), -1, pid, owner };
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	fd_cleanup(&map->dir_fd);
	fd_cleanup(&map->fd);
	table_memory_release(map->items);
	free(map);
}

static bool grow(struct perf_map *map)
{
	size_t capacity = MAX(2 * map->capacity, 256);
	struct jit_symbol *items = table_memory_take(capacity, sizeof(*items));

	if (!items)
		return false;
	if (map->count)
		memcpy(items, map->items, map->count * sizeof(*items));
	table_memory_release(map->items);
	map->items = items;
	map->capacity = capacity;
	return true;
}

/* "START SIZE NAME", the numbers in hex. */
static void add_line(struct perf_map *map, const char *line, uint32_t offset)
{
	char *after_address;
	char *name;
	uint64_t address = strtoull(line, &after_address, 16);
	uint64_t size = strtoull(after_address, &name, 16);

	if (!size || size > UINT32_MAX || (*name != ' ' && *name != '\t'))
		return;
	name += strspn(name, " \t");
	map->is_full = map->count == map->capacity && !grow(map);
	if (!map->is_full)
		map->items[map->count++] =
			(struct jit_symbol){ address, size, offset + (name - line) };
}

/* A last line without its end is left for later, as it may be half written. */
static bool read_piece(struct perf_map *map)
{
	char piece[PIECE_SIZE];
	ssize_t size = pread(map->fd, piece, sizeof(piece), map->bytes_read);
	char *line = piece;

	for (char *end; size > 0 && (end = memchr(line, '\n', piece + size - line));
	     line = end + 1) {
		*end = '\0';
		if (!map->is_in_long_line)
			add_line(map, line, map->bytes_read + (line - piece));
		map->is_in_long_line = false;
	}
	if (line == piece && size == sizeof(piece)) {
		map->is_in_long_line = true;
		line += size;
	}
	map->bytes_read += line - piece;
	return size == sizeof(piece);
}

static int compare_symbols(const void *a, const void *b)
{
	const struct jit_symbol *left = a;
	const struct jit_symbol *right = b;

	if (left->address != right->address)
		return left->address < right->address ? -1 : 1;
	return (left->name > right->name) - (left->name < right->name);
}

static bool open_file(struct perf_map *map)
{
	char name[32];
	struct stat status;

	snprintf(name, sizeof(name), "perf-%d.map", map->pid);
	map->fd = untrusted_file_open(map->dir_fd, name, O_NOFOLLOW, &status);
	if (map->fd >= 0 && status.st_uid != map->owner && status.st_uid != 0)
		fd_cleanup(&map->fd);
	return map->fd >= 0;
}

void perf_map_update(struct perf_map *map)
{
	struct stat status;

	if ((map->fd < 0 && !open_file(map)) || fstat(map->fd, &status) < 0)
		return;
	if (status.st_size < map->bytes_read) {
		map->count = map->sorted_count = map->bytes_read = 0;
		map->is_in_long_line = map->is_full = false;
	}
	while (!map->is_full && map->bytes_read < MOST_BYTES && read_piece(map))
		continue;
	if (map->count - map->sorted_count > MOST_UNSORTED) {
		qsort(map->items, map->count, sizeof(*map->items), compare_symbols);
		map->sorted_count = map->count;
	}
}

static const struct jit_symbol *latest_among(const struct perf_map *map, size_t first, size_t end,
					     uint64_t address)
{
	const struct jit_symbol *latest = NULL;

	for (size_t i = first; i < end; i++)
		if (address - map->items[i].address < map->items[i].size &&
		    (!latest || map->items[i].name > latest->name))
			latest = &map->items[i];
	return latest;
}

bool perf_map_find(const struct perf_map *map, uint64_t address, char name[SYMBOL_MOST_NAME])
{
	size_t end = PARTITION_POINT(map->sorted_count, i, map->items[i].address <= address);

	const struct jit_symbol *symbol =
		latest_among(map, map->sorted_count, map->count, address)
			?: latest_among(map, end - MIN(end, MOST_OVERLAPS), end, address);
	ssize_t size = symbol ? pread(map->fd, name, SYMBOL_MOST_NAME - 1, symbol->name) : 0;
	name[MAX(size, 0)] = '\0';
	name[strcspn(name, "\r\n")] = '\0';
	return name[0];
}
