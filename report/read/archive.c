#include "report/read/archive.h"

#include <jansson.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "report/read/byte_stream.h"
#include "report/read/scratch.h"

#define BLOCK 512
#define MOST_MANIFEST_BYTES MIB
#define MOST_MEMBERS 10000

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, link[100];
	char magic[6], version[2], user[32], group[32], major[8], minor[8], prefix[155],
		padding[12];
};

struct tar_reading {
	int fd;
	off_t origin;
	struct diagnostics *diagnostics;
	struct byte_stream *stream;
	uint64_t stream_bytes;
	char path[PATH_MAX]; /* of the current member */
	uint64_t size, unread;
	json_t *manifest;
	struct map traces; /* their paths, as keys */
	uint8_t buffer[MOST_MANIFEST_BYTES];
};

static size_t read_fully(struct tar_reading *tar, void *bytes, size_t size)
{
	size_t done = 0;

	for (size_t got;
	     done < size &&
	     (got = byte_stream_read(tar->stream, (uint8_t *)bytes + done, size - done));)
		done += got;
	tar->stream_bytes += done;
	if (tar->stream_bytes >
	    LIMIT_INFLATION_ALLOWANCE +
		    LIMIT_INFLATION_RATIO * byte_stream_progress(tar->stream)->file_bytes)
		diagnostics_refuse(tar->diagnostics, EFBIG,
				   "it inflates past the limit of %d times its size",
				   LIMIT_INFLATION_RATIO);
	return tar->diagnostics->failure.code ? 0 : done;
}

/* The next part of the member, and nothing at its end. */
static struct span read_part(struct tar_reading *tar)
{
	size_t wanted = (size_t)MIN(tar->unread, sizeof(tar->buffer));
	size_t got = read_fully(tar, tar->buffer, wanted);

	tar->unread = got == wanted ? tar->unread - got : 0;
	if (got < wanted)
		notes_add(&tar->diagnostics->warnings, NOTE_SHORTFALL,
			  "the archive is truncated within %.200s", tar->path);
	return span_of(tar->buffer, got);
}

static uint64_t size_in(const struct tar_header *header)
{
	bool is_binary = header->size[0] & 0x80;
	uint64_t size = 0;

	for (size_t i = is_binary; i < sizeof(header->size); i++)
		if (is_binary)
			size = size << 8 | (uint8_t)header->size[i];
		else if (header->size[i] >= '0' && header->size[i] <= '7')
			size = size << 3 | (uint64_t)(header->size[i] - '0');
	return size;
}

/* GNU tar puts a long path in a member of its own, and pax among that member's records. */
static bool read_long_path(struct tar_reading *tar, char type)
{
	struct span text = read_part(tar);
	const uint8_t *key =
		type == 'x' ? memmem(text.data, text.size, " path=", strlen(" path=")) : NULL;
	size_t skipped = key ? (size_t)(key - text.data) + strlen(" path=") : 0;

	snprintf(tar->path, sizeof(tar->path), "%.*s", (int)(text.size - skipped),
		 text.data + skipped);
	if (key)
		tar->path[strcspn(tar->path, "\n")] = '\0';
	return key || type == 'L';
}

/* Goes to the next regular file. */
static bool next_member(struct tar_reading *tar)
{
	struct tar_header header;

	for (bool has_path = false;;) {
		while (read_part(tar).size)
			continue;
		read_fully(tar, tar->buffer, (size_t)(-tar->size % BLOCK));
		if (read_fully(tar, &header, BLOCK) < BLOCK ||
		    memcmp(header.magic, "ustar", strlen("ustar")) != 0)
			return false;
		tar->size = tar->unread = size_in(&header);
		if (!has_path) {
			int prefix = header.magic[5]
					     ? 0
					     : (int)strnlen(header.prefix, sizeof(header.prefix));

			snprintf(tar->path, sizeof(tar->path), "%.*s%s%.100s", prefix,
				 header.prefix, prefix ? "/" : "", header.name);
		}
		if (header.type == '0' || !header.type)
			return true;
		has_path = (header.type == 'L' || header.type == 'x') &&
			   read_long_path(tar, header.type);
	}
}

static bool rewind_archive(struct tar_reading *tar)
{
	byte_stream_free(tar->stream);
	lseek(tar->fd, tar->origin, SEEK_SET);
	tar->size = tar->unread = tar->stream_bytes = 0;
	return (tar->stream = byte_stream_open(tar->fd, tar->diagnostics));
}

static const char *without_dot(const char *path)
{
	return span_starts_with(span_of_text(path), "./") ? path + 2 : path;
}

/* The manifest's name for a file's machine, or else the file's own name up to its extension. */
static struct span machine_of(const struct tar_reading *tar, const char *path)
{
	const json_t *files =
		json_object_get(json_object_get(tar->manifest, "perfetto_manifest"), "files");
	const char *file_name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	const char *extension = strstr(file_name, ".pftrace") ?: strrchr(file_name, '.');

	for (size_t i = 0; i < MIN(json_array_size(files), MOST_MEMBERS); i++) {
		const char *listed, *name;

		if (json_unpack(json_array_get(files, i), "{ss s{ss}}", "path", &listed, "machine",
				"name", &name) == 0 &&
		    strcmp(without_dot(listed), without_dot(path)) == 0)
			return span_of_text(name);
	}
	return span_of(file_name, extension ? (size_t)(extension - file_name) : strlen(file_name));
}

static void read_manifest(struct tar_reading *tar, struct span text)
{
	size_t mark = span_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
	json_error_t error;

	tar->manifest = json_loadb((const char *)text.data + mark, text.size - mark, 0, &error);
	if (!tar->manifest)
		notes_add(&tar->diagnostics->warnings, NOTE_WARNING,
			  "%.200s, line %d: %s; machines are named after their files", tar->path,
			  error.line, error.text);
}

/* False if it is no archive. */
static bool list_members(struct tar_reading *tar)
{
	bool has_members = false;

	for (; next_member(tar); has_members = true) {
		struct span start = read_part(tar);

		/* A packet, gzip, zstd or a trace.dat. */
		if (start.size && start.data[0] && strchr("\x0a\x1f\x28\x17", start.data[0]))
			diagnostics_put(tar->diagnostics, &tar->traces, span_of_text(tar->path),
					MOST_MEMBERS, "files");
		else if (!tar->manifest && memmem(start.data, MIN(start.size, BLOCK),
						  "perfetto_manifest", strlen("perfetto_manifest")))
			read_manifest(tar, start);
	}
	return has_members;
}

static struct span choose_machine(struct tar_reading *tar, const char **wanted)
{
	struct map machines = MAP_OF(char);
	struct span chosen = span_of_text("");
	char names[300] = "";

	MAP_FOR_EACH(char, path, &tar->traces) {
		struct span name = machine_of(tar, (const char *)map_key(path).data);
		bool is_new = false;

		diagnostics_check_memory(tar->diagnostics,
					 map_put(&machines, name.data, name.size, &is_new));
		if (is_new)
			snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%.*s",
				 *names ? ", " : "", (int)name.size, name.data);
		if (path == map_first(&tar->traces) || (*wanted && span_is(name, *wanted)))
			chosen = name;
	}
	if (!map_count(&machines))
		diagnostics_refuse(tar->diagnostics, EINVAL, "the archive holds no trace");
	else if (*wanted && span_is(chosen, *wanted))
		*wanted = NULL;
	else if (*wanted && map_count(&machines) > 1)
		diagnostics_refuse(tar->diagnostics, ENOENT, "it has no machine '%.100s', only %s",
				   *wanted, names);
	else if (map_count(&machines) > 1)
		notes_add(&tar->diagnostics->warnings, NOTE_WARNING,
			  "this is the machine %.*s; --machine chooses among %s", (int)chosen.size,
			  chosen.data, names);
	map_clear(&machines, NULL);
	return chosen;
}

static int extract(struct tar_reading *tar, struct span machine)
{
	AUTO_FD int copy = scratch_open_file();
	int result = MIN(copy, 0);

	while (result == 0 && next_member(tar)) {
		struct span name = machine_of(tar, tar->path);

		if (!map_find(&tar->traces, tar->path, strlen(tar->path)) ||
		    name.size != machine.size || memcmp(name.data, machine.data, name.size) != 0)
			continue;
		for (struct span part; result == 0 && (part = read_part(tar)).size;)
			result = file_write_all(copy, part.data, part.size);
	}
	if (result < 0)
		scratch_refuse(tar->diagnostics, -result);
	return result == 0 && lseek(copy, 0, SEEK_SET) == 0 ? fd_take(&copy) : -1;
}

int archive_extract_machine(int fd, const char **machine, struct diagnostics *diagnostics)
{
	off_t origin = lseek(fd, 0, SEEK_CUR);
	AUTO_FREE struct tar_reading *tar = origin < 0 ? NULL : calloc(1, sizeof(*tar));
	int copy = -1;

	if (origin < 0 || !diagnostics_check_memory(diagnostics, tar))
		return -1;
	tar->fd = fd;
	tar->origin = origin;
	tar->diagnostics = diagnostics;
	tar->traces = MAP_OF(char);
	if (rewind_archive(tar) && list_members(tar)) {
		struct span chosen = choose_machine(tar, machine);

		if (!diagnostics->failure.code && rewind_archive(tar))
			copy = extract(tar, chosen);
	}
	byte_stream_free(tar->stream);
	json_decref(tar->manifest);
	map_clear(&tar->traces, NULL);
	lseek(fd, origin, SEEK_SET);
	return copy;
}
