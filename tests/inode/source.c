/* The source on its own, told of inodes by the test. None of this needs root. */
#include "inode/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "collector/config/load.h"
#include "inode/packets.h"
#include "tests/inode/paths.h"
#include "tests/support/rig.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static void rig_with(struct rig *rig, const char *settings)
{
	static TraceConfig *config; /* outlives the rig */
	const char *text =
		test_format("data_sources { config { inode_file_config { %s } } }", settings);
	struct notes notes = NOTES_INIT;
	struct error err;

	config = config_parse(span_of_text(text), CONFIG_TEXT, "test", &notes, &err);
	ck_assert_msg(config, "%s", err.text);
	rig_init(rig, &inode_source_type, config->data_sources[0]->config, MIB);
}

static void mention(struct rig *rig, struct inode_key key, pid_t tid)
{
	struct seen_inode inode = { key.device, key.inode, tid };

	inode_source_type.on_seen(rig->source,
				  &(struct seen){ .inodes = &inode, .inode_count = 1 });
}

static const char *explanation(struct rig *rig)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	rig->source = inode_source_type.create(&rig->env, &rig->err);
	ck_assert_msg(rig->source, "%s", rig->err.text);
	inode_source_type.explain(rig->source, out);
	fclose(out);
	return test_keep(text);
}

TEST_LOOP(check_explains_the_settings, 3)
{
	static const char *const cases[][2] = {
		{ "scan_delay_ms: 0", "a scan after 10000 ms, of 15000 entries every 1000 ms\n" },
		{ "scan_delay_ms: 1 scan_batch_size: 2 scan_interval_ms: 3",
		  "a scan after 1 ms, of 2 entries every 3 ms\n" },
		{ "scan_mount_points: '//' do_not_scan: true",
		  "  paths of inodes on /\n  no directory scan\n" },
	};
	struct rig rig;

	rig_with(&rig, cases[_i][0]);
	assert_contains(explanation(&rig), cases[_i][1]);
	ck_assert_str_eq(rig_notes(&rig), "");
	rig_finish(&rig);
}

TEST_LOOP(a_relative_path_is_refused, 3)
{
	static const char *const cases[][2] = {
		{ "scan_mount_points: 'data'", "scan_mount_points: 'data' is not an absolute" },
		{ "mount_point_mapping { scan_roots: '/a' }", "mountpoint: '' is not an absolute" },
		{ "mount_point_mapping { mountpoint: '/' scan_roots: '~/a' }",
		  "scan_roots: '~/a' is not an absolute" },
	};
	struct rig rig;

	rig_with(&rig, cases[_i][0]);
	ck_assert_int_eq(rig_start(&rig), -EINVAL);
	assert_contains(rig.err.text, cases[_i][1]);
	rig_finish(&rig);
}

TEST(a_directory_that_is_no_mount_point_gets_the_one_that_holds_it)
{
	struct rig rig;

	rig_with(&rig, "scan_mount_points: '/proc/self/fd'");
	explanation(&rig);
	assert_contains(rig_notes(&rig), "nothing is mounted at '/proc/self/fd'; name the mount "
					 "point that holds it, '/proc'");
	rig_finish(&rig);
}

TEST(a_mapping_with_no_roots_is_refused)
{
	struct rig rig;

	rig_with(&rig, "mount_point_mapping { mountpoint: '/' }");
	ck_assert_int_eq(rig_start(&rig), -EINVAL);
	assert_contains(rig.err.text, "has no scan_roots");
	rig_finish(&rig);
}

static size_t count_entries(const struct trace_file *trace)
{
	size_t count = 0;

	TRACE_FOR_EACH(packet, trace)
		count += packet->inode_file_map ? packet->inode_file_map->n_entries : 0;
	return count;
}

TEST(a_path_is_written_once_and_again_after_a_clear)
{
	struct rig rig;

	test_write_file("file", "");
	open("file", O_RDONLY | O_CLOEXEC);
	rig_with(&rig, "do_not_scan: true");
	assert_ok(rig_start(&rig), rig.err);
	for (int i = 0; i < 6; i++) {
		if (i == 3)
			inode_source_type.clear_state(rig.source);
		mention(&rig, key_of("file"), getpid());
		rig_flush(&rig, FLUSH_PERIODIC);
		ck_assert_uint_eq(count_entries(rig_trace(&rig, NULL)), i < 3 ? 1 : 2);
	}
	assert_named(rig_trace(&rig, NULL), "file");
	rig_finish(&rig);
}

TEST(the_summary_gives_a_reason_for_each_unresolved_inode)
{
	struct rig rig;

	rig_with(&rig, "");
	assert_ok(rig_start(&rig), rig.err);
	mention(&rig, (struct inode_key){ makedev(4000, 1), 100 }, 0);
	mention(&rig, (struct inode_key){ makedev(4000, 1), 101 }, 0);
	mention(&rig, (struct inode_key){ 0, UINT64_C(1) << 50 }, 0);
	mention(&rig, key_of("/proc/version"), 0);
	rig_stop(&rig);

	assert_contains(rig_notes(&rig),
			"inodes: 0 named, 4 unresolved (on no mounted file system: 2, "
			"in events with no device: 1, not scanned for: 1)");
	rig_finish(&rig);
}

TEST_LOOP(packets_hold_every_path_in_order_and_one_device_each, 3)
{
	enum {
		DEVICES = 3,
		INODES = 40
	};
	const char *expected[DEVICES][INODES] = { 0 };
	struct inode_table table;
	struct packets packets;
	struct rig rig;
	uint64_t seed = _i;

	rig_init(&rig, &(struct source_type){ "none" }, &(DataSourceConfig){ .name = "none" },
		 64 * MIB);
	inode_table_init(&table);
	packets_init(&packets, rig.env.writer);
	for (int i = 0; i < (int[]){ 1, 300, 5000 }[_i]; i++) {
		struct inode_key key = { test_random(&seed) % DEVICES,
					 test_random(&seed) % INODES };
		struct known_inode *inode =
			inode_table_find(&table, key) ?: inode_table_add(&table, key);
		const char *text = test_format("/%0*d", i % 1000 ? 1 : 9000, i);
		const char **lines = &expected[key.device][key.inode];

		packets_queue(&packets, inode_table_add_path(&table, inode, text,
							     i % 7 ? S_IFREG : S_IFDIR, 1));
		*lines = test_format("%s%s\n", *lines ?: "", text);
	}
	packets_write(&packets);

	const struct trace_file *trace = rig_trace(&rig, NULL);
	for (uint64_t i = 0; i < (uint64_t)DEVICES * INODES; i++)
		ck_assert(strcmp(paths_of(trace, (struct inode_key){ i / INODES, i % INODES }),
				 expected[i / INODES][i % INODES] ?: "") == 0);
	packets_clear(&packets);
	inode_table_clear(&table);
	rig_finish(&rig);
}
