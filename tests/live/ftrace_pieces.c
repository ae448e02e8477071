/* Pieces that are cut by size, in the middle of reading the kernel's buffers. */
#include <glob.h>
#include <signal.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

#define MARKERS_PER_CPU 2500

TEST(the_importer_keeps_every_marker_of_every_piece)
{
	int cpu_count = MIN(get_nprocs(), 2);
	uint64_t kept = 0;
	long long imported = 0;
	glob_t pieces;

	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
	struct job recording =
		recording_start("--rotate-size 64kb -o t.pftrace --pid %d ftrace/print", getpid());
	/* Each CPU's markers then span the whole time, and are read after one another. */
	recording_pause(&recording);
	for (int i = 0; i < 10 * cpu_count; i++) {
		ftrace_pin_to_cpu(i % cpu_count);
		ftrace_write_markers("piece", MARKERS_PER_CPU / 10);
	}
	kill(recording.pid, SIGCONT);
	recording_stop(&recording);

	ck_assert_int_eq(glob("t*pftrace*", 0, NULL, &pieces), 0);
	ck_assert_uint_gt(pieces.gl_pathc, 1);
	for (size_t i = 0; i < pieces.gl_pathc; i++)
		kept += ftrace_count_markers(trace_load(pieces.gl_pathv[i]), "piece");
	ck_assert_uint_eq(kept, (uint64_t)cpu_count * MARKERS_PER_CPU);
	const char *query = test_format("select count(*) from slice join thread_track t on "
					"track_id = t.id join thread using (utid) where tid = %d",
					getpid());
	for (size_t i = 0; i < pieces.gl_pathc; i++)
		imported += trace_query_number(pieces.gl_pathv[i], query);
	ck_assert_int_eq(imported, kept);
	globfree(&pieces);
}
