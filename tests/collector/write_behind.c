#include "collector/output/write_behind.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "collector/output/trace_sink.h"
#include "tests/support/test.h"

static void write_to(struct trace_sink *sink, size_t size)
{
	struct block_pool *pool = block_pool_new();
	struct block *block = block_new(pool, BLOCK_SIZE, true);
	struct error err;

	memset(block->data, 'x', BLOCK_SIZE);
	for (size_t done = 0; done < size; done += BLOCK_SIZE) {
		struct block_slice slice = { .block = block, .size = BLOCK_SIZE };

		ck_assert_int_eq(trace_sink_take(sink, &(struct sink_item){ slice, true }, 1, &err),
				 1);
	}
	block_release(block);
	block_pool_free(pool);
}

static bool is_cached(const char *path, off_t offset)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, offset);
	unsigned char state;

	ck_assert_int_eq(mincore(page, 1, &state), 0);
	munmap(page, 1);
	return state & 1;
}

static void open_sink(struct trace_sink *sink, const char *path)
{
	struct error err;

	*sink = (struct trace_sink){ .options = { .target = &sink->target,
						  .publish_at_once = true } };
	assert_ok(target_prepare(&sink->target, path, false, &err), err);
	assert_ok(trace_sink_open(sink, &err), err);
}

TEST(only_the_end_of_a_long_trace_stays_in_the_page_cache)
{
	struct statfs place;
	struct trace_sink sink;
	struct error err;

	ck_assert_int_eq(statfs(".", &place), 0);
	if (place.f_type != EXT4_SUPER_MAGIC && place.f_type != XFS_SUPER_MAGIC)
		test_skip("the test directory is on neither ext4 nor XFS");
	open_sink(&sink, "t");
	write_to(&sink, WRITE_BEHIND_KEPT);
	ck_assert_int_eq(fdatasync(sink.target.fd), 0);
	ck_assert(is_cached("t", 0));

	write_to(&sink, 2 * WRITE_BEHIND_STEP);
	test_wait_until(!is_cached("t", 0) && !is_cached("t", WRITE_BEHIND_STEP));
	assert_ok(trace_sink_close(&sink, false, &err), err);
	ck_assert(is_cached("t", 2 * WRITE_BEHIND_STEP));

	size_t size;
	const char *bytes = test_read_file("t", &size);
	ck_assert_uint_eq(size, WRITE_BEHIND_KEPT + 2 * WRITE_BEHIND_STEP);
	ck_assert_uint_eq(strspn(bytes, "x"), size);
}

TEST(a_device_gets_no_thread)
{
	struct trace_sink sink;
	struct error err;

	open_sink(&sink, "/dev/null");
	write_to(&sink, 2 * WRITE_BEHIND_KEPT);
	ck_assert(!sink.write_behind.is_running);
	assert_ok(trace_sink_close(&sink, false, &err), err);
}
