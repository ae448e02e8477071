/*
 * run-tests [PART...]: runs the tests whose "folder/file/name" holds any PART; -PART leaves out.
 * TEST_JOBS of them run at a time. Many watch the whole machine, whose kernel may leave out an
 * event and whose other tests may flood them, so one that fails is shown and then run once more,
 * alone.
 */
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "tests/support/test.h"

#define TIME_LIMIT_S 180

struct test_run {
	const TTest *test;
	int index, count;
};

struct result_counts {
	atomic_int passed, failed, skipped;
};

/* Shared by the jobs. */
struct run_totals {
	atomic_size_t next_run;
	struct result_counts bodies, imports;
	atomic_int repeated;
};

/* Shared with the test's process, because Check knows neither skips nor two results. */
struct test_progress {
	char skip_reason[256];
	bool has_reached_import;
};

static ARRAY(struct test_run) runs;
static struct test_progress *progress;
static char work_directory[PATH_MAX];
/* Each running test shares the first. One that waits to be alone keeps others at the second. */
static int running_lock, entry_lock;

void test_register(const TTest *test, int count)
{
	for (int index = 0; index < count; index++)
		if (!ARRAY_PUSH(&runs, (struct test_run){ test, index, count }))
			abort();
}

void test_skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(progress->skip_reason, sizeof(progress->skip_reason), format, args);
	va_end(args);
	_exit(0);
}

void test_begin_import(void)
{
	progress->has_reached_import = true;
}

void test_run_alone(void)
{
	flock(running_lock, LOCK_UN);
	flock(entry_lock, LOCK_EX);
	flock(running_lock, LOCK_EX);
	flock(entry_lock, LOCK_UN);
}

static void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

static void enter_work_directory(void)
{
	ck_assert_int_eq(chdir(work_directory), 0);
	setenv("TRACETAP_RUNTIME_DIR", test_format("%s/.run", work_directory), 1);
	setenv("TRACETAP_STATE_DIR", test_format("%s/.state", work_directory), 1);
	setenv("PERFETTO_PRODUCER_SOCK_NAME", test_format("%s/.producer", work_directory), 1);
	setenv("PERFETTO_CONSUMER_SOCK_NAME", test_format("%s/.consumer", work_directory), 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	remove(path);
	return 0;
}

static void report(const char *label, TestResult *result, uint64_t took_ns,
		   struct run_totals *totals)
{
	const char *part = progress->has_reached_import ? " (import)" : "";
	struct result_counts *counts = *part ? &totals->imports : &totals->bodies;

	totals->bodies.passed += progress->has_reached_import;
	if (tr_rtype(result) != CK_PASS) {
		printf("FAIL %s%s\n     %s:%d: %s\n", label, part, tr_lfile(result), tr_lno(result),
		       tr_msg(result));
		counts->failed++;
	} else if (*progress->skip_reason) {
		if (!*part || getenv("TEST_VERBOSE"))
			printf("skip %s%s: %s\n", label, part, progress->skip_reason);
		counts->skipped++;
	} else {
		counts->passed++;
	}
	if (getenv("TEST_VERBOSE"))
		printf("ran  %s in %.2f s\n", label, (double)took_ns / NS_PER_S);
	if (getenv("TEST_KEEP"))
		printf("     kept %s\n", work_directory);
	fflush(stdout);
}

static const char *label_of(const struct test_run *run)
{
	static char label[256];
	const char *file = run->test->file + strlen("tests/");
	int size = snprintf(label, sizeof(label), "%.*s/%s", (int)strlen(file) - 2, file,
			    run->test->name);

	if (run->count > 1)
		snprintf(label + size, sizeof(label) - size, "[%d]", run->index);
	return label;
}

/* Returns whether it has its result. */
static bool run_one(const struct test_run *run, bool is_second_try, struct run_totals *totals)
{
	Suite *suite = suite_create(run->test->file);
	TCase *test_case = tcase_create(run->test->name);

	/* Not /tmp, which is often a tmpfs: the inode tests need a disk. */
	snprintf(work_directory, sizeof(work_directory), "%s/tracetap-test.XXXXXX",
		 getenv("TMPDIR") ?: "/var/tmp");
	if (!mkdtemp(work_directory) || chmod(work_directory, 0755) < 0) {
		perror(work_directory);
		exit(EXIT_FAILURE);
	}
	tcase_set_timeout(test_case, TIME_LIMIT_S);
	tcase_add_checked_fixture(test_case, enter_work_directory, NULL);
	tcase_add_loop_test(test_case, run->test, run->index, run->index + 1);
	suite_add_tcase(suite, test_case);

	SRunner *runner = srunner_create(suite);
	*progress = (struct test_progress){ 0 };
	flock(entry_lock, LOCK_EX);
	flock(running_lock, is_second_try ? LOCK_EX : LOCK_SH);
	flock(entry_lock, LOCK_UN);
	uint64_t start_ns = clock_boot_ns();
	srunner_run_all(runner, CK_SILENT);
	flock(running_lock, LOCK_UN);
	flock(entry_lock, LOCK_UN); /* in case the test ran out of time while it waited */

	AUTO_FREE TestResult **results = srunner_results(runner);
	bool is_final = is_second_try || tr_rtype(results[0]) == CK_PASS;
	if (is_final) {
		report(label_of(run), results[0], clock_boot_ns() - start_ns, totals);
	} else {
		printf("again %s\n     %s:%d: %s\n", label_of(run), tr_lfile(results[0]),
		       tr_lno(results[0]), tr_msg(results[0]));
		fflush(stdout);
		totals->repeated++;
	}
	srunner_free(runner);
	if (!getenv("TEST_KEEP"))
		nftw(work_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return is_final;
}

static bool is_chosen(const char *label, char **parts)
{
	bool any_wanted = false;
	bool matches = false;

	for (; *parts; parts++) {
		if (**parts == '-' && strstr(label, *parts + 1))
			return false;
		any_wanted |= **parts != '-';
		matches |= strstr(label, *parts) != NULL;
	}
	return matches || !any_wanted;
}

/* An flock belongs to an open file, so each job opens its own. */
static int reopen(int fd)
{
	return open(test_format("/proc/self/fd/%d", fd), O_RDONLY | O_CLOEXEC);
}

static _Noreturn void run_job(char **parts, struct run_totals *totals)
{
	progress = shared_memory(sizeof(*progress));
	running_lock = reopen(running_lock);
	entry_lock = reopen(entry_lock);
	for (size_t i; (i = totals->next_run++) < runs.count;)
		if (is_chosen(label_of(&runs.items[i]), parts) &&
		    !run_one(&runs.items[i], false, totals))
			run_one(&runs.items[i], true, totals);
	exit(EXIT_SUCCESS);
}

static void export_paths(void)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	AUTO_FREE char *checkout = getcwd(NULL, 0);
	const char *build = dirname(program);

	setenv("PATH",
	       test_format("%s:%s/tests/programs:%s/sdk/examples:%s", build, build, build,
			   getenv("PATH") ?: "/usr/bin:/bin"),
	       1);
	setenv("TEST_CHECKOUT", checkout, 1);
	/* So that a sanitizer's report cannot pass for an expected exit status of 1. */
	setenv("ASAN_OPTIONS", "exitcode=99", 0);
	setenv("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1", 0);
}

int main(int argc, char **argv)
{
	struct run_totals *totals = shared_memory(sizeof(*totals));
	struct result_counts *bodies = &totals->bodies, *imports = &totals->imports;
	int status;

	(void)argc;
	export_paths();
	check_set_max_msg_size(64 * KIB);
	running_lock = memfd_create("running", MFD_CLOEXEC);
	entry_lock = memfd_create("entry", MFD_CLOEXEC);
	for (int jobs = atoi(getenv("TEST_JOBS") ?: "1"); jobs > 0; jobs--)
		if (fork() == 0)
			run_job(argv + 1, totals);
	while (wait(&status) > 0)
		bodies->failed += status != 0;

	printf("tests: %d pass, %d fail, %d skip; their imports by trace_processor_shell: %d pass, "
	       "%d fail, %d skip; %d took a second try\n",
	       bodies->passed, bodies->failed, bodies->skipped, imports->passed, imports->failed,
	       imports->skipped, totals->repeated);
	printf("%d passed, %d failed, %d skipped\n", bodies->passed + imports->passed,
	       bodies->failed + imports->failed, bodies->skipped + imports->skipped);
	return bodies->failed || imports->failed || !(bodies->passed + bodies->skipped);
}
