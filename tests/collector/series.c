#include "collector/output/series.h"

#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"

static void start_series(struct series *series, unsigned keep)
{
	series_init(series, test_format("%s/t.x", (char *)test_keep(getcwd(NULL, 0))),
		    SERIES_BEFORE_EXTENSION, keep);
}

static void add_file(struct series *series)
{
	struct target target;
	struct error err;

	assert_ok(series_open(series, series->files_begun++, false, &target, &err), err);
	assert_ok(target_complete(&target, &err), err);
	target_close(&target, true);
	series_prune(series);
}

TEST(names_stay_in_order_after_one_that_a_stranger_holds)
{
	struct series series;

	test_write_file("t.000001.x", "mine");
	start_series(&series, 3);
	add_file(&series);
	add_file(&series);
	/* As a job that collects the pieces would. */
	shell_ok("rm t.000002.x");
	add_file(&series);
	ck_assert_str_eq(shell_ok("ls"), "t.000000.x\nt.000001.x\nt.000003.x\n");
}

TEST(keep_spares_a_file_that_another_run_is_writing)
{
	struct series slow, quick;
	struct target target;
	struct error err;

	start_series(&slow, 1);
	start_series(&quick, 1);
	assert_ok(series_open(&slow, 0, false, &target, &err), err);
	for (int i = 0; i < 3; i++)
		add_file(&quick);
	ck_assert_str_eq(shell_ok("ls"), "t.000000.x.partial\nt.000003.x\n");
	target_close(&target, false);
}
