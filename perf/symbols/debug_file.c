#include "perf/symbols/debug_file.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "base/unaligned.h"
#include "perf/elf/libraries.h"
#include "perf/elf/table_memory.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MOST_CHECKSUMMED (256 * MIB)
#define MOST_PACKED (8 * MIB)
#define MOST_UNPACKED (32 * MIB)
/* The dictionary of xz -9. Only the part that is used is touched. */
#define MOST_FOR_XZ (80 * MIB)

static PRINTF_LIKE(1, 2) struct elf_file *open_candidate(const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	int size = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (size < 0 || (size_t)size >= sizeof(path))
		return NULL;
	return elf_file_open(untrusted_file_open(AT_FDCWD, path, 0, &status));
}

static bool has_checksum(const struct elf_file *file, uint32_t wanted)
{
	uint8_t piece[32 * KIB];
	uint32_t sum = 0;
	size_t size;

	if (file->size > MOST_CHECKSUMMED)
		return false;
	for (uint64_t at = 0; (size = elf_file_read_some(file, at, piece, sizeof(piece)));
	     at += size)
		sum = libdeflate_crc32(sum, piece, size);
	return sum == wanted;
}

/* Frees the candidate unless it belongs to the file. */
static struct elf_file *verify(struct elf_file *candidate, const struct elf_file *file,
			       uint32_t checksum)
{
	if (candidate && candidate->symtab.entries.size &&
	    (file->build_id.size
		     ? memcmp(&file->build_id, &candidate->build_id, sizeof(file->build_id)) == 0
		     : has_checksum(candidate, checksum)))
		return candidate;
	elf_file_free(candidate);
	return NULL;
}

static struct elf_file *find_by_build_id(const struct elf_file *file, const char *root)
{
	char hex[2 * ELF_MOST_BUILD_ID + 1];

	if (file->build_id.size < 2)
		return NULL;
	for (size_t i = 0; i < file->build_id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", file->build_id.bytes[i]);
	return verify(
		open_candidate("%s" DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", root, hex, hex + 2),
		file, 0);
}

static struct elf_file *find_by_link(const struct elf_file *file, const char *path,
				     const char *root)
{
	static const struct {
		const char *before, *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	char link[NAME_MAX + 1 + sizeof(uint32_t)];
	size_t size = MIN(file->debuglink.size, sizeof(link));
	const char *slash = strrchr(path, '/');
	struct elf_file *found = NULL;

	if (!slash || size < 8 || !elf_file_read(file, file->debuglink.offset, link, size) ||
	    !memchr(link, '\0', size - sizeof(uint32_t)) || strchr(link, '/'))
		return NULL;
	for (size_t i = 0; !found && i < ARRAY_SIZE(places); i++)
		found = verify(open_candidate("%s%s%.*s%s/%s", root, places[i].before,
					      (int)(slash - path), path, places[i].after, link),
			       file, load32((uint8_t *)link + size - sizeof(uint32_t)));
	return found;
}

static struct elf_file *unpack_mini_debug_info(const struct elf_file *file)
{
	size_t packed_size = file->debugdata.size <= MOST_PACKED ? file->debugdata.size : 0;
	AUTO_FREE uint8_t *packed = packed_size ? malloc(packed_size) : NULL;
	uint8_t *bytes = packed ? table_memory_take(MOST_UNPACKED, 1) : NULL;
	uint64_t memory_limit = MOST_FOR_XZ;
	size_t taken = 0;
	size_t size = 0;

	if (!bytes || !elf_file_read(file, file->debugdata.offset, packed, packed_size) ||
	    elf_libraries.lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &taken,
						    packed_size, bytes, &size,
						    MOST_UNPACKED) != LZMA_OK) {
		table_memory_release(bytes);
		return NULL;
	}
	bytes = table_memory_trim(bytes, size);

	struct elf_file *unpacked = elf_file_of_bytes(bytes, size);
	if (!unpacked)
		table_memory_release(bytes);
	return unpacked;
}

struct elf_file *debug_file_find(const struct elf_file *file, const char *path, const char *root)
{
	struct elf_file *found = find_by_build_id(file, root) ?: find_by_build_id(file, "");

	if (!found)
		found = find_by_link(file, path, root) ?: find_by_link(file, path, "");
	return found ?: unpack_mini_debug_info(file);
}

void debug_file_free(struct elf_file *debug_file)
{
	if (debug_file)
		table_memory_release((void *)debug_file->bytes);
	elf_file_free(debug_file);
}
