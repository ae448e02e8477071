/* Each snapshot and each rotated file names the inodes that it mentions. */
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "tests/live/files_fixture.h"

/* With field names in each event, which protobuf-c can read. */
#define READABLE AT_ONCE "denser_generic_event_encoding: false "

static void add_mentions(struct map *inodes, const FtraceEventBundle *bundle)
{
	for (size_t i = 0; bundle && i < bundle->n_event; i++) {
		const GenericFtraceEvent *event = bundle->event[i]->generic;

		for (size_t j = 0; event && j < event->n_field; j++)
			if (strcmp(event->field[j]->name, "i_ino") == 0)
				map_put(inodes, &event->field[j]->uint_value, sizeof(uint64_t),
					NULL);
	}
}

/* Returns the number of inodes that events mention. */
static size_t assert_all_named(const char *path)
{
	const struct trace_file *trace = trace_load(path);
	struct map unnamed = MAP_OF(bool);

	TRACE_FOR_EACH(packet, trace)
		add_mentions(&unnamed, packet->ftrace_events);
	size_t count = map_count(&unnamed);
	TRACE_FOR_EACH(packet, trace) {
		const InodeFileMap *map = packet->inode_file_map;

		for (size_t i = 0; map && i < map->n_entries; i++) {
			bool *entry = map_find(&unnamed, &map->entries[i]->inode_number,
					       sizeof(uint64_t));

			if (entry)
				map_remove(&unnamed, entry);
		}
	}
	ck_assert_msg(!map_count(&unnamed), "%s: %zu of %zu inodes have no path", path,
		      map_count(&unnamed), count);
	return count;
}

/* One file is named once and used all along, one needs a scan, and the rest come and go. */
static void work(int round, int count)
{
	for (int i = 0; i < count; i++) {
		const char *path = test_format("disk/round%d-%d", round, i);

		files_use(path);
		unlink(path);
	}
	files_use("disk/steady");
	files_use(test_format("disk/old%d/file", round));
}

static void make_disk(void)
{
	files_mount("tmpfs", "disk");
	files_need_fanotify("disk");
	shell_ok("cd disk && touch steady && for i in 0 1 2 3; do mkdir old$i; touch old$i/file; "
		 "done");
}

TEST(each_snapshot_of_a_wrapped_ring_names_its_files)
{
	make_disk();
	struct job recording = recording_start_config(
		test_format("buffers { size_kb: 128 } %s", files_config(READABLE, "")));

	for (int round = 0; round < 4; round++) {
		work(round, 2000);
		shell_ok("tracetap snapshot -o snapshot.pftrace %d", recording.pid);
		size_t count = assert_all_named("snapshot.pftrace");
		struct trace_file *trace = trace_load("snapshot.pftrace");

		ck_assert(count > 100 && count < 2000);
		assert_named(trace, "disk/steady");
		assert_named(trace, test_format("disk/old%d/file", round));
		if (round >= 2)
			ck_assert_uint_eq(count_paths(trace, "*/round0-*"), 0);
	}
	recording_stop(&recording);
	ck_assert_uint_gt(assert_all_named(TRACE), 100);
}

TEST(a_full_discarding_buffer_still_gets_its_names)
{
	make_disk();
	struct job recording = recording_start_config(
		test_format("buffers { size_kb: 128 fill_policy: DISCARD } %s",
			    files_config(AT_STOP "denser_generic_event_encoding: false", "")));

	work(0, 2000);
	recording_stop(&recording);
	size_t count = assert_all_named(TRACE);
	ck_assert(count > 100 && count < 2000);
}

TEST(each_rotated_file_names_its_files)
{
	size_t count = 0;
	glob_t pieces;

	make_disk();
	test_write_file("config.pbtxt",
			test_format("buffers { size_kb: 16384 } file_write_period_ms: 100 %s",
				    files_config(READABLE, "")));
	struct job recording =
		recording_start("-c config.pbtxt --rotate-size 200kb -o piece.pftrace");
	for (int round = 0; round < 4; round++) {
		work(round, 1000);
		shell_ok("tracetap flush %d", recording.pid);
	}
	recording_stop(&recording);

	ck_assert_int_eq(glob("piece*.pftrace", 0, NULL, &pieces), 0);
	ck_assert_uint_ge(pieces.gl_pathc, 4);
	for (size_t i = 0; i < pieces.gl_pathc; i++)
		count += assert_all_named(pieces.gl_pathv[i]);
	ck_assert_uint_ge(count, 4 * 1000 + 4 + 1);
	globfree(&pieces);
}
