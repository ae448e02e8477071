/* Recording where little memory is left, as told by a /proc/meminfo of the test's own. */
#include <fcntl.h>
#include <sys/mount.h>

#include "tests/live/serials.h"

/* In one write of one length, since the recording may be reading it. */
static void set_available(unsigned kb)
{
	const char *text = test_format("MemTotal: 53248 kB\nMemAvailable: %8u kB\n", kb);
	int fd = open("meminfo", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	ck_assert_int_gt(write(fd, text, strlen(text)), 0);
	close(fd);
}

static void shrink_machine(unsigned available_kb)
{
	test_need_kernel();
	set_available(available_kb);
	ck_assert_int_eq(mount("meminfo", "/proc/meminfo", NULL, MS_BIND, NULL), 0);
}

TEST(the_default_ring_fits_and_a_given_one_is_warned_of)
{
	shrink_machine(24 * KIB);
	const char *err = shell("tracetap -t 1ms -o t task/task_rename").err;
	assert_lacks(err, "the buffers total");
	const struct trace_file *trace = trace_load("t");
	TRACE_FOR_EACH(packet, trace)
		if (packet->trace_config)
			ck_assert_uint_eq(packet->trace_config->buffers[0]->size_kb, 3 * KIB);
	assert_contains(
		shell("tracetap -t 1ms -b 32mb -o t task/task_rename").err,
		"only 24.0 MiB of the machine's memory is left; they will hold about 10.0 MiB");

	set_available(2 * KIB);
	struct outcome outcome = shell("tracetap -t 1ms -o u task/task_rename");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "recording needs 3.00 MiB");
}

TEST(an_instance_that_cannot_fit_is_not_made)
{
	shrink_machine(5 * KIB);

	struct outcome outcome = shell("tracetap -t 1ms -o t task/task_rename");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "only 5.00 MiB of the machine's memory is left");
	ck_assert_int_lt(access("t", F_OK), 0);
}

TEST(a_ring_gives_way_to_programs_that_grow)
{
	shrink_machine(48 * KIB);
	struct job job = serials_record("-o t", "");
	unsigned last = 0;

	for (int i = 0; i < 20; i++) {
		last = serials_emit(2000);
		shell_ok("tracetap flush");
	}
	set_available(KIB);
	test_wait_until(atoi(shell_ok("tracetap list --json | jq '.[0].bytes'")) <=
			(int)(512 * KIB));
	assert_contains(recording_stop(&job), "is running out");

	struct serial_range range = serials_in("t");
	ck_assert_uint_eq(range.last, last);
	ck_assert_int_eq(serials_attribute("t", "tracetap.events_overwritten"), range.first - 1);
}
