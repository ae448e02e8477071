#include "inode/packets.h"

#include <stdlib.h>

#define MOST_PATHS 128	    /* in one packet */
#define MOST_TEXT (4 * KIB) /* likewise, unless one path is longer */
#define MOST_QUEUED 4096

struct device {
	ARRAY(char *) points;
};

void packets_init(struct packets *packets, struct writer *writer)
{
	*packets = (struct packets){ .devices = MAP_OF(struct device) };
	sequence_init_names(&packets->sequence, writer);
}

static void device_clear(void *value)
{
	struct device *device = value;

	for (size_t i = 0; i < device->points.count; i++)
		free(device->points.items[i]);
	free(device->points.items);
	*device = (struct device){ 0 };
}

void packets_clear(struct packets *packets)
{
	map_clear(&packets->devices, device_clear);
	free(packets->queue.items);
}

void packets_add_mount_point(struct packets *packets, uint64_t number, char *point, bool is_first)
{
	struct device *device = map_put(&packets->devices, &number, sizeof(number), NULL);

	if (device && is_first)
		device_clear(device);
	if (!device || !ARRAY_PUSH(&device->points, point))
		free(point);
}

static InodeFileMap__Entry entry_for(const struct known_path *path, char **texts)
{
	InodeFileMap__Entry entry = INODE_FILE_MAP__ENTRY__INIT;

	entry.has_inode_number = entry.has_type = true;
	entry.inode_number = path->inode->key.inode;
	entry.paths = texts;
	if (path->is_directory)
		entry.type = INODE_FILE_MAP__ENTRY__TYPE__DIRECTORY;
	else if (path->is_file)
		entry.type = INODE_FILE_MAP__ENTRY__TYPE__FILE;
	return entry;
}

/* Returns how many of the paths went into the packet. */
static size_t write_packet(struct packets *packets, const struct queued_path *paths, size_t count)
{
	InodeFileMap__Entry entries[MOST_PATHS];
	InodeFileMap__Entry *pointers[MOST_PATHS];
	char *texts[MOST_PATHS];
	InodeFileMap map = INODE_FILE_MAP__INIT;
	TracePacket packet = TRACE_PACKET__INIT;
	uint64_t number = paths->path->inode->key.device;
	const struct device *device = map_find(&packets->devices, &number, sizeof(number));
	size_t taken = 0;

	for (size_t size = 0; taken < MIN(count, MOST_PATHS) && size < MOST_TEXT; taken++) {
		const struct known_path *path = paths[taken].path;
		const struct known_path *previous = taken ? paths[taken - 1].path : NULL;

		if (path->inode->key.device != number)
			break;
		if (!previous || previous->inode != path->inode ||
		    previous->is_directory != path->is_directory) {
			entries[map.n_entries] = entry_for(path, &texts[taken]);
			pointers[map.n_entries] = &entries[map.n_entries];
			map.n_entries++;
		}
		texts[taken] = (char *)path->text;
		entries[map.n_entries - 1].n_paths++;
		size += strlen(path->text);
	}
	map.has_block_device_id = true;
	map.block_device_id = number;
	map.entries = pointers;
	map.mount_points = device ? device->points.items : NULL;
	map.n_mount_points = device ? device->points.count : 0;
	packet.inode_file_map = &map;
	sequence_write(&packets->sequence, &packet);
	return taken;
}

static int compare_queued(const void *left, const void *right)
{
	const struct queued_path *a = left;
	const struct queued_path *b = right;
	struct inode_key first = a->path->inode->key;
	struct inode_key second = b->path->inode->key;

	if (first.device != second.device)
		return first.device < second.device ? -1 : 1;
	if (first.inode != second.inode)
		return first.inode < second.inode ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

void packets_write(struct packets *packets)
{
	struct queued_path *paths = packets->queue.items;
	size_t count = packets->queue.count;

	if (count)
		qsort(paths, count, sizeof(*paths), compare_queued);
	for (size_t done = 0; done < count;)
		done += write_packet(packets, paths + done, count - done);
	packets->queue.count = 0;
}

void packets_queue(struct packets *packets, const struct known_path *path)
{
	struct queued_path queued = { path, packets->queue.count };

	if (packets->queue.count < MOST_QUEUED && ARRAY_PUSH(&packets->queue, queued))
		return;
	packets_write(packets);
	write_packet(packets, &queued, 1);
}
