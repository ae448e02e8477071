/* What Perfetto makes of pieces that are opened one by one. */
#include <glob.h>

#include "tests/live/serials.h"

TEST_LOOP(each_piece_keeps_all_its_markers, 2)
{
	long long imported = 0;
	glob_t found;

	test_need_kernel();
	test_write_file(
		"config.pbtxt",
		"buffers { size_kb: 4096 } data_sources { config { name: 'linux.ftrace' "
		"ftrace_config { ftrace_events: ['ftrace/print', 'sched/sched_switch'] } } }");
	shell_ok("tracetap --only-command -c config.pbtxt -o t.pftrace %s -- numbered_events "
		 "marker 4000 slow",
		 _i ? "--rotate-size 64kb" : "--rotate-time 200ms");
	ck_assert_int_eq(glob("t.*.pftrace", 0, NULL, &found), 0);
	ck_assert_uint_ge(found.gl_pathc, 2);

	int kept = atoi(
		shell_ok("for f in t.*.pftrace; do tracetap dump $f; done | grep -c 'mark#[0-9]'"));
	ck_assert_int_ge(kept, 4000);
	for (size_t i = 0; i < found.gl_pathc; i++)
		imported += trace_query_number(
			found.gl_pathv[i], "select count(*) from slice where name glob 'mark#*'");
	ck_assert_int_eq(imported, kept);
	globfree(&found);
}
