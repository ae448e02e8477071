#include "base/memory.h"

#include "tests/support/shell.h"
#include "tests/support/test.h"

static void put(const char *path, const char *text)
{
	shell_ok("mkdir -p $(dirname %s)", path);
	test_write_file(path, text);
}

static void assert_room(uint64_t total_mib, uint64_t available_mib)
{
	struct memory_room room = memory_measure(".");

	ck_assert_uint_eq(room.total, total_mib * MIB);
	ck_assert_uint_eq(room.available, available_mib * MIB);
	ck_assert_uint_eq(memory_machine_available("."), 512 * MIB);
}

#define MEMINFO "MemTotal: 1048576 kB\nMemFree: 4 kB\nMemAvailable:   524288 kB\n"

TEST(the_tightest_of_the_machine_and_the_cgroups_above_counts)
{
	put("proc/meminfo", MEMINFO);
	put("proc/self/cgroup", "0::/a/b\n");
	put("sys/fs/cgroup/a/b/memory.max", "max\n");
	assert_room(1024, 512);
	put("sys/fs/cgroup/a/memory.max", "104857600\n");
	put("sys/fs/cgroup/a/memory.current", "62914560\n");
	put("sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 10485760\nactive_file 5242880\n");
	assert_room(100, 55);
	put("sys/fs/cgroup/a/b/memory.high", "20971520\n");
	assert_room(20, 20);
}

TEST(slab_that_tracefs_may_pin_is_not_available)
{
	put("proc/meminfo", MEMINFO "SReclaimable: 7168 kB\n");
	assert_room(1024, 505);
	put("proc/meminfo", MEMINFO "SReclaimable: 204800 kB\n");
	assert_room(1024, 496);
}

TEST(a_container_finds_its_version_1_limit_at_the_mount_point)
{
	put("proc/meminfo", MEMINFO);
	put("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc\n");
	put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
	assert_room(1024, 512);
	put("sys/fs/cgroup/memory/memory.limit_in_bytes", "67108864\n");
	put("sys/fs/cgroup/memory/memory.usage_in_bytes", "68157440\n");
	assert_room(64, 0);
}
