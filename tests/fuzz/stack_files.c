/* What linux.perf reads from other users: ELF files, their unwind rules and names, and perf maps.
 */
#include <fcntl.h>

#include "base/file.h"
#include "perf/sampling/sample_record.h"
#include "perf/symbols/perf_map.h"
#include "tests/perf/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void exercise_name(struct span text)
{
	char name[SYMBOL_MOST_NAME];

	snprintf(name, sizeof(name), "_%c%.*s", text.size % 2 ? 'Z' : 'R', (int)text.size,
		 text.data);
	demangle(name);
}

static void exercise_perf_map(struct span text)
{
	int dir = open(file_temporary_directory(), O_PATH | O_DIRECTORY);
	struct perf_map *map = perf_map_new(dir, getpid(), geteuid());
	char name[SYMBOL_MOST_NAME];

	snprintf(name, sizeof(name), "perf-%d.map", getpid());

	AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	file_write_all(fd, text.data, text.size / 2);
	perf_map_update(map);
	if (fd >= 0)
		unlinkat(dir, name, 0);
	file_write_all(fd, text.data + text.size / 2, text.size - text.size / 2);
	perf_map_update(map);
	for (uint64_t address = 0; address < 64; address++)
		perf_map_find(map, address, name);
	perf_map_free(map);
}

static void exercise_sample(struct span bytes)
{
	struct perf_event_attr attributes = { .sample_regs_user = 7 };
	size_t size = 8 + bytes.size / 8 * 8;
	AUTO_FREE struct perf_event_header *header = malloc(size);
	struct sample_record sample;

	if (bytes.size < 8 || size > UINT16_MAX)
		return;
	header->size = size;
	memcpy(header + 1, bytes.data, size - 8);
	memcpy(&attributes.sample_type, bytes.data, 2);
	if (sample_record_parse(header, &attributes, &sample) &&
	    (sample.stack.size > size || sample.raw.size > size || sample.chain_size > size / 8))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	struct span rest = span_of(data + 1, size - 1);
	switch (data[0] % 4) {
	case 0:
		exercise_name(rest);
		break;
	case 1:
		exercise_perf_map(rest);
		break;
	case 2:
		exercise_sample(rest);
		break;
	default:
		exercise_patched_vdso(rest);
		break;
	}
	return 0;
}
