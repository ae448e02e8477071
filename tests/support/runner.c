/* run-tests [PART...]: runs the tests whose "folder/file/name" holds any PART; -PART leaves out. */
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "tests/support/test.h"

#define TIME_LIMIT_S 180
#define SKIP_REASON_SIZE 256

struct registration {
	const TTest *test;
	int count;
};

struct tally {
	int passed, failed, skipped;
};

static ARRAY(struct registration) registrations;
static char *skip_reason; /* shared with the test's process, because Check knows no skips */
static char work_directory[PATH_MAX];

void test_register(const TTest *test, int count)
{
	if (!ARRAY_PUSH(&registrations, (struct registration){ test, count }))
		abort();
}

void test_skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(skip_reason, SKIP_REASON_SIZE, format, args);
	va_end(args);
	_exit(0);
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

static void report(const char *label, TestResult *result, struct tally *tally)
{
	if (tr_rtype(result) != CK_PASS) {
		printf("FAIL %s\n     %s:%d: %s\n", label, tr_lfile(result), tr_lno(result),
		       tr_msg(result));
		tally->failed++;
	} else if (*skip_reason) {
		printf("skip %s: %s\n", label, skip_reason);
		tally->skipped++;
	} else {
		if (getenv("TEST_VERBOSE"))
			printf("ok   %s\n", label);
		tally->passed++;
	}
}

static void run_one(const TTest *test, int index, const char *label, struct tally *tally)
{
	Suite *suite = suite_create(test->file);
	TCase *test_case = tcase_create(test->name);

	/* Not /tmp, which is often a tmpfs: the inode tests need a disk. */
	snprintf(work_directory, sizeof(work_directory), "%s/tracetap-test.XXXXXX",
		 getenv("TMPDIR") ?: "/var/tmp");
	if (!mkdtemp(work_directory) || chmod(work_directory, 0755) < 0) {
		perror(work_directory);
		exit(EXIT_FAILURE);
	}
	tcase_set_timeout(test_case, TIME_LIMIT_S);
	tcase_add_checked_fixture(test_case, enter_work_directory, NULL);
	tcase_add_loop_test(test_case, test, index, index + 1);
	suite_add_tcase(suite, test_case);

	SRunner *runner = srunner_create(suite);
	*skip_reason = '\0';
	srunner_run_all(runner, CK_SILENT);
	AUTO_FREE TestResult **results = srunner_results(runner);
	report(label, results[0], tally);
	srunner_free(runner);
	if (getenv("TEST_KEEP"))
		printf("     kept %s\n", work_directory);
	else
		nftw(work_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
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
	struct tally tally = { 0 };

	(void)argc;
	setvbuf(stdout, NULL, _IOLBF, 0);
	export_paths();
	check_set_max_msg_size(64 * KIB);
	skip_reason = mmap(NULL, SKIP_REASON_SIZE, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < registrations.count; i++) {
		const struct registration *entry = &registrations.items[i];
		const char *file = entry->test->file + strlen("tests/");

		for (int index = 0; index < entry->count; index++) {
			char label[256];
			int size = snprintf(label, sizeof(label), "%.*s/%s", (int)strlen(file) - 2,
					    file, entry->test->name);

			if (entry->count > 1)
				snprintf(label + size, sizeof(label) - size, "[%d]", index);
			if (is_chosen(label, argv + 1))
				run_one(entry->test, index, label, &tally);
		}
	}
	printf("%d passed, %d failed, %d skipped\n", tally.passed, tally.failed, tally.skipped);
	return tally.failed || !(tally.passed + tally.skipped) ? EXIT_FAILURE : EXIT_SUCCESS;
}
