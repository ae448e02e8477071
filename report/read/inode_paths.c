#include "report/read/inode_paths.h"

#include <stdlib.h>

#include "protos/wire.h"

void path_table_init(struct path_table *table, struct name_pool *names)
{
	*table = (struct path_table){ names, MAP_OF(struct inode_paths), MAP_OF(bool) };
}

static void release_paths(void *value)
{
	free(((struct inode_paths *)value)->others.items);
}

void path_table_clear(struct path_table *table)
{
	map_clear(&table->by_file, release_paths);
	map_clear(&table->pairs, NULL);
}

static void add_path(struct path_table *table, struct file_id file, struct span path)
{
	struct diagnostics *diagnostics = table->names->diagnostics;
	const struct name *name = name_of(table->names, path);
	struct inode_paths *paths = name ? diagnostics_put(diagnostics, &table->by_file,
							   KEY_OF(file), LIMIT_FILES, "paths")
					 : NULL;

	if (paths && !paths->first)
		paths->first = name;
	if (!paths || paths->first == name)
		return;

	const void *pair[] = { paths, name };
	bool *is_known =
		diagnostics_put(diagnostics, &table->pairs, KEY_OF(pair), LIMIT_FILES, "paths");
	if (is_known && !*is_known)
		*is_known = diagnostics_check_memory(diagnostics, ARRAY_PUSH(&paths->others, name));
}

void path_table_read(struct path_table *table, struct span inode_file_map)
{
	struct file_id file = {
		.device = wire_find(inode_file_map, FIELD_InodeFileMap_block_device_id).value
	};
	struct wire_field entry;
	struct wire_field field;

	WIRE_FOR_EACH(entry, inode_file_map) {
		if (entry.number != FIELD_InodeFileMap_entries)
			continue;
		file.inode = wire_find(entry.bytes, FIELD_InodeFileMap_Entry_inode_number).value;
		WIRE_FOR_EACH(field, entry.bytes)
			if (field.number == FIELD_InodeFileMap_Entry_paths)
				add_path(table, file, field.bytes);
	}
}

void path_table_learn(struct path_table *table, struct file_id file, const struct fields *fields)
{
	const struct named_value *path = fields_find(fields, "pathbuf");

	if (path)
		add_path(table, file, path->text);
}

const struct inode_paths *path_table_find(const struct path_table *table, struct file_id file)
{
	return map_find(&table->by_file, &file, sizeof(file));
}
