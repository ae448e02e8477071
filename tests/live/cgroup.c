#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

/* Runs a script with $G set to a new cgroup, which is removed whatever happens. */
static const char *with_cgroup(const char *script)
{
	const char *top = access("/sys/fs/cgroup/cpu/cgroup.procs", W_OK) == 0
				  ? "/sys/fs/cgroup/cpu"
				  : "/sys/fs/cgroup";
	const char *group = test_format("%s/tracetap-test-%d.service", top, getpid());

	test_need_kernel();
	if (access(test_format("%s/cgroup.procs", top), W_OK) < 0 || mkdir(group, 0755) < 0)
		test_skip("no cgroup can be made here");
	test_write_file("script", script);

	struct outcome outcome = shell("G=%s timeout 60 sh -e script", group);
	rmdir(test_format("%s/inner", group));
	test_wait_until(rmdir(group) == 0);
	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	return outcome.out;
}

#define PROGRAMS "ln -s /bin/sleep early; ln -s /bin/sleep late; ln -s /bin/sleep outsider\n"
#define RAN                                                                                       \
	"[.processes[] | select(.cpu_ns > 0) | .name | select(test(\"early|late|outsider\"))] | " \
	"unique"

TEST(members_and_later_joiners_are_recorded_and_others_are_not)
{
	with_cgroup(
		PROGRAMS
		"mkfifo go joined\n"
		"sh -c 'echo $$ >$G/cgroup.procs; echo >joined; read x <go; ./early 0.01; :' &\n"
		"read x <joined\n"
		"tracetap -q --cgroup $G -o t.pftrace -- sh -c '"
		"echo >go; ./outsider 0.01; mkdir $G/inner;"
		"sh -c \"echo 0 >$G/inner/cgroup.procs; sleep 0.5; sleep 0.3; ./late 0.01; :\"'\n"
		"wait\n");
	ck_assert_str_eq(trace_report("t.pftrace", RAN " | map(ltrimstr(\"./\"))"),
			 "[\"early\",\"late\"]");
	ck_assert_str_eq(
		trace_report("t.pftrace",
			     ".groups | map(select(.name | test(\"tracetap-test\")) | .type)"),
		"[\"unit\"]");
}

TEST(an_empty_cgroup_records_nobody)
{
	with_cgroup(PROGRAMS
		    "tracetap -q --cgroup ${G#/sys/fs/cgroup} -o t.pftrace -- ./outsider 0.01\n");
	ck_assert_str_eq(
		trace_dump("t.pftrace", "map(select(.event | startswith(\"sched_\"))) | length"),
		"0");
}

TEST(a_cgroup_that_does_not_exist_is_refused)
{
	struct outcome outcome = shell("tracetap --cgroup /no/such.service -o t.pftrace");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "there is no cgroup '/no/such.service'");
}
