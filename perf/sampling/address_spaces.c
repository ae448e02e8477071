#include "perf/sampling/address_spaces.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "perf/sampling/task_status.h"

#define MOST_MAPPINGS 16384
#define MOST_IDLE_FILES 256
/* A compiler comes back soon; but an open file keeps its filesystem busy. */
#define IDLE_FILE_NS (5 * NS_PER_S)
#define EXITED_NS (100 * NS_PER_MS)
/* A JIT reuses addresses, and lists a function only after it may have run. */
#define GENERATED_NAMES_NS NS_PER_S
#define DELETED " (deleted)"

struct binary_key {
	uint64_t inode;
	uint32_t major, minor;
	char path[PATH_MAX]; /* btrfs repeats inode numbers within a device */
};

static void clear_mappings(struct address_space *space)
{
	for (size_t i = 0; i < space->mappings.count; i++)
		binary_release(space->mappings.items[i].binary);
	space->mappings.count = 0;
}

static void release_space(void *value)
{
	struct address_space *space = value;

	clear_mappings(space);
	free(space->mappings.items);
	free(space->program);
	binary_release(space->generated);
}

static void release_listed(void *value)
{
	binary_release(*(struct binary **)value);
}

void address_spaces_clear(struct address_spaces *spaces)
{
	map_clear(&spaces->by_pid, release_space);
	map_clear(&spaces->binaries, release_listed);
	spaces->last = NULL;
}

struct address_space *address_spaces_find(struct address_spaces *spaces, int32_t pid)
{
	if (!spaces->last || spaces->last->pid != pid)
		spaces->last = map_find(&spaces->by_pid, &pid, sizeof(pid));
	return spaces->last;
}

struct address_space *address_spaces_get(struct address_spaces *spaces, int32_t pid)
{
	struct address_space *space = address_spaces_find(spaces, pid)
					      ?: map_put(&spaces->by_pid, &pid, sizeof(pid), NULL);

	if (space)
		space->pid = pid;
	return space;
}

static void remove_space(struct address_spaces *spaces, struct address_space *space)
{
	release_space(space);
	map_remove(&spaces->by_pid, space);
	spaces->last = NULL;
}

void address_spaces_forget(struct address_spaces *spaces, int32_t pid)
{
	struct address_space *space = address_spaces_find(spaces, pid);

	if (space)
		remove_space(spaces, space);
}

/* The first mapping that ends after `address`. */
static size_t position_of(const struct address_space *space, uint64_t address)
{
	return PARTITION_POINT(space->mappings.count, i, space->mappings.items[i].end <= address);
}

struct code_mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t at = position_of(space, address);

	if (at == space->mappings.count || space->mappings.items[at].start > address)
		return NULL;
	return &space->mappings.items[at];
}

void code_mapping_seek(struct code_mapping *mapping, int32_t tid)
{
	struct binary *old = mapping->binary;

	mapping->was_sought = true;
	if (!old || old->file)
		return;
	if (!old->was_sought) {
		binary_seek(old, tid, mapping->start, mapping->end);
		return;
	}

	/* The process that was asked had gone. The old binary's frames are out, so it must stay. */
	struct binary *again = binary_new(old->kind, old->path);
	if (!again)
		return;
	again->inode = old->inode;
	again->generation = old->generation;
	binary_seek(again, tid, mapping->start, mapping->end);
	if (again->file)
		mapping->binary = again;
	binary_release(again->file ? old : again);
}

static struct code_mapping part_of(struct code_mapping mapping, uint64_t start, uint64_t end)
{
	return (struct code_mapping){ start, end, mapping.offset + (start - mapping.start),
				      mapping.binary ? RETAIN(mapping.binary) : NULL };
}

/* Unmapping leaves no record, so a new mapping replaces whatever it overlaps. */
static bool insert_mapping(struct address_space *space, struct code_mapping mapping)
{
	if (space->mappings.count >= MOST_MAPPINGS || !ARRAY_RESERVE(&space->mappings, 2))
		return false;

	struct code_mapping *items = space->mappings.items;
	struct code_mapping pieces[3];
	size_t count = 0;
	size_t first = position_of(space, mapping.start);
	size_t end = first;

	while (end < space->mappings.count && items[end].start < mapping.end)
		end++;
	if (first < end && items[first].start < mapping.start)
		pieces[count++] = part_of(items[first], items[first].start, mapping.start);
	pieces[count++] = part_of(mapping, mapping.start, mapping.end);
	if (first < end && items[end - 1].end > mapping.end)
		pieces[count++] = part_of(items[end - 1], mapping.end, items[end - 1].end);
	for (size_t i = first; i < end; i++)
		binary_release(items[i].binary);
	memmove(items + first + count, items + end, (space->mappings.count - end) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (end - first);
	return true;
}

static bool is_out_of_date(const struct binary *binary, const struct mapping_report *report)
{
	if (binary->generation && report->generation && binary->generation != report->generation)
		return true;
	/* A file that was out of reach may not be so through this process. */
	return binary->file ? elf_file_has_changed(binary->file) : binary->was_sought;
}

static struct binary *binary_for(struct address_spaces *spaces, const struct mapping_report *report)
{
	struct binary_key key;
	struct span path = report->path;
	/* A 32-bit process has another vdso than ours. */
	bool is_vdso = span_is(path, "[vdso]") && report->start > UINT32_MAX;

	if (!is_vdso && (!report->inode || !span_starts_with(path, "/")))
		return NULL;
	if (path.size > strlen(DELETED) &&
	    span_is(span_of(path.data + path.size - strlen(DELETED), strlen(DELETED)), DELETED))
		path.size -= strlen(DELETED);
	path.size = MIN(path.size, sizeof(key.path) - 1);
	key.inode = report->inode;
	key.major = report->major;
	key.minor = report->minor;
	*(char *)mempcpy(key.path, path.data, path.size) = '\0';

	struct binary **listed = map_put(&spaces->binaries, &key,
					 offsetof(struct binary_key, path) + path.size, NULL);
	if (!listed)
		return NULL;
	if (*listed && !is_out_of_date(*listed, report)) {
		(*listed)->stamp_ns = 0;
		return *listed;
	}
	binary_release(*listed);
	*listed = binary_new(is_vdso ? BINARY_VDSO : BINARY_FILE, key.path);
	if (!*listed) {
		map_remove(&spaces->binaries, listed);
		return NULL;
	}
	(*listed)->inode = report->inode;
	(*listed)->generation = report->generation;
	return *listed;
}

static bool add_mapping(struct address_spaces *spaces, struct address_space *space,
			const struct mapping_report *report)
{
	return report->start >= report->end ||
	       insert_mapping(space,
			      (struct code_mapping){ report->start, report->end, report->offset,
						     binary_for(spaces, report) });
}

static bool parse_maps_line(const char *line, struct mapping_report *report)
{
	const char *modes = strchr(line, ' ');
	int path_at = 0;

	*report = (struct mapping_report){ 0 };
	if (!modes || strnlen(modes, 4) < 4 || modes[3] != 'x' ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &report->start, &report->end, &report->offset, &report->major, &report->minor,
		   &report->inode, &path_at) != 6)
		return false;
	report->path = span_of(line + path_at, strcspn(line + path_at, "\n"));
	return true;
}

void address_spaces_load(struct address_spaces *spaces, struct address_space *space, int32_t tid)
{
	if (space->has_mappings)
		return;

	AUTO_FILE FILE *maps = fopen(task_path(tid, "maps").text, "re")
				       ?: fopen(task_path(space->pid, "maps").text, "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct mapping_report report;

	clear_mappings(space);
	space->has_mappings = true;
	while (maps && getline(&line, &capacity, maps) > 0)
		if (parse_maps_line(line, &report) && !add_mapping(spaces, space, &report))
			break;
}

void address_spaces_map(struct address_spaces *spaces, struct address_space *space, int32_t tid,
			const struct mapping_report *report, bool open_now)
{
	if (open_now)
		address_spaces_load(spaces, space, tid);
	if (!space->has_mappings)
		return;
	/* Many of them will have been unmapped since. */
	space->has_mappings = add_mapping(spaces, space, report);

	struct code_mapping *mapping = address_space_find(space, report->start);
	if (open_now && mapping)
		code_mapping_seek(mapping, tid);
}

void address_spaces_fork(struct address_spaces *spaces, int32_t parent, int32_t parent_tid,
			 int32_t child)
{
	address_spaces_forget(spaces, child);

	struct address_space *original = address_spaces_get(spaces, parent);
	struct address_space *copy = original ? address_spaces_get(spaces, child) : NULL;
	if (!copy || copy == original)
		return;
	address_spaces_load(spaces, original, parent_tid);
	copy->is_followed = original->is_followed;
	copy->program = original->program ? strdup(original->program) : NULL;
	copy->is_program_sure = copy->program && original->is_program_sure;
	copy->has_mappings = ARRAY_RESERVE(&copy->mappings, original->mappings.count);
	for (size_t i = 0; copy->has_mappings && i < original->mappings.count; i++) {
		struct code_mapping mapping = original->mappings.items[i];

		copy->mappings.items[copy->mappings.count++] =
			part_of(mapping, mapping.start, mapping.end);
	}
}

void address_space_exec(struct address_space *space, struct span comm)
{
	clear_mappings(space);
	binary_release(TAKE(space->generated));
	free(space->program);
	space->program = strndup((const char *)comm.data, comm.size);
	space->is_program_sure = false;
	space->has_mappings = true;
	space->exited_ns = 0;
}

void address_spaces_distrust(struct address_spaces *spaces, uint64_t now_ns)
{
	MAP_FOR_EACH(struct address_space, space, &spaces->by_pid) {
		space->has_mappings = false;
		space->is_program_sure = false;
		space->exited_ns = space->exited_ns ?: now_ns;
	}
}

void address_spaces_sweep(struct address_spaces *spaces, uint64_t now_ns)
{
	size_t idle = 0;

	/* Other threads may outlive the first. */
	MAP_FOR_EACH(struct address_space, space, &spaces->by_pid)
		if (space->exited_ns && space->exited_ns + EXITED_NS < now_ns &&
		    kill(space->pid, 0) < 0 && errno == ESRCH)
			remove_space(spaces, space);
	MAP_FOR_EACH(void, listed, &spaces->binaries) {
		struct binary *binary = *(struct binary **)listed;

		binary->stamp_ns = binary->references > 1 ? 0 : binary->stamp_ns ?: now_ns;
		if (binary->stamp_ns &&
		    (binary->stamp_ns + IDLE_FILE_NS < now_ns || ++idle > MOST_IDLE_FILES)) {
			binary_release(binary);
			map_remove(&spaces->binaries, listed);
		}
	}
}

struct binary *address_space_generated(struct address_space *space, int32_t tid, uint64_t now_ns)
{
	struct binary *binary = space->generated;
	struct task_status status;

	if (!binary) {
		binary = space->generated = binary_new(BINARY_GENERATED, "[anon]");
		if (!binary)
			return NULL;
		/* Of a process that has gone, only what root wrote outside containers is found. */
		if (task_status_read(tid, &status))
			binary->perf_map = perf_map_new(open(task_path(tid, "root/tmp").text,
							     O_PATH | O_DIRECTORY | O_CLOEXEC),
							status.own_pid, status.uid);
		else
			binary->perf_map = perf_map_new(
				open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC), space->pid, 0);
	}
	if (binary->stamp_ns + GENERATED_NAMES_NS < now_ns) {
		binary->stamp_ns = now_ns;
		binary_forget_frames(binary);
	}
	return binary;
}

const char *address_space_program(struct address_space *space, bool is_final)
{
	char text[PROGRAM_NAME_SIZE];

	if (!space->is_program_sure &&
	    file_read_into(AT_FDCWD, task_path(space->pid, "cmdline").text, text, sizeof(text)) >
		    0) {
		free(space->program);
		space->program = strdup(text);
		is_final = true;
	}
	space->is_program_sure |= is_final;
	return space->program ?: "";
}
