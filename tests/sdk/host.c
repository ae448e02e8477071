/* What the library must not do to the program that it is in. */
#include "tests/sdk/recorder.h"

#include <sched.h>

#define PRELUDE                                                                                \
	"#define _GNU_SOURCE 1\n#include <tracetap/track_event.h>\n#include <fcntl.h>\n"       \
	"#include <sched.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <sys/mman.h>\n" \
	"#include <unistd.h>\nTRACETAP_CATEGORY(c, \"c\");\n"                                  \
	"void touch(const char *path) { close(creat(path, 0600)); }\n"                         \
	"void await(const char *path) { while (access(path, F_OK)) usleep(2000); }\n"          \
	"void await_recorder(void) { while (!TRACETAP_ENABLED(c)) usleep(2000); }\n"

static void build(const char *command, const char *code)
{
	test_need_program("g++");
	test_write_file("program.c", test_format(PRELUDE "%s", code));
	shell_ok("%s -I%s program.c -x none %s -pthread", command, test_source_path("sdk/include"),
		 sdk_built("libtracetap.a"));
}

static const char *library_thread(pid_t pid)
{
	const char *find = test_format("grep -l libtracetap /proc/%d/task/*/comm", pid);

	test_wait_until(shell("%s", find).status == 0);
	return shell_ok("dirname $(%s) | tr -d '\\n'", find);
}

static long locked_kb(pid_t pid)
{
	return atol(shell_ok("sed -n 's/^VmLck://p' /proc/%d/status", pid));
}

TEST_LOOP(options_may_point_into_temporaries, 2)
{
	build(_i ? "g++ -x c++ -std=c++11 -O2" : "g++ -x c++ -std=c++20",
	      "struct text { char bytes[8] = \"alive\"; const char *get() { return bytes; }\n"
	      "  ~text() { *(volatile char *)bytes = 'X'; } };\n"
	      "int main() { TRACETAP_INSTANT(c, \"a\", tracetap_string(\"k\", text().get()));\n"
	      "  TRACETAP_SLICE(c, \"b\", tracetap_string(\"k\", text().get())); }\n");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_uint_eq(count_in(shell_ok("tracetap dump " TRACE), "alive"), 2);
}

TEST_LOOP(old_dialects_and_static_programs_build_without_a_warning, 2)
{
	build(_i ? "g++ -x c++ -std=c++98 -Wall -Werror" : "gcc -static -Wl,--fatal-warnings",
	      "int main(void) { TRACETAP_SLICE(c, \"in\", tracetap_int(\"a\", 1), "
	      "tracetap_int(\"b\", 2)); }\n");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	assert_contains(shell_ok("tracetap dump " TRACE), "args.a=1 args.b=2");
}

TEST(a_plugin_with_the_static_library_may_be_closed)
{
	build("gcc -shared -fPIC -o plugin.so",
	      "void run(void) { TRACETAP_INSTANT(c, \"in\"); }\n");
	test_write_file("host.c",
			"#include <dlfcn.h>\n#include <stdlib.h>\n"
			"int main(void) { void *plugin = dlopen(\"./plugin.so\", RTLD_NOW);\n"
			"  ((void (*)(void))dlsym(plugin, \"run\"))(); dlclose(plugin);\n"
			"  return system(\"tracetap flush\"); }\n");
	shell_ok("gcc host.c -ldl");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_str_eq(events_in(TRACE), "c/in ");
}

TEST(thread_takes_neither_priority_nor_cpu_from_its_starter)
{
	if (shell("chrt -f 80 taskset -c 0 true").status != 0)
		test_skip("real-time priorities are refused here");

	struct job actor = job_start("chrt -f 80 taskset -c 0 sdk_actor init touch=up await=done");
	await_file("up");

	const char *thread = library_thread(actor.pid);
	ck_assert_str_eq(shell_ok("cut -d' ' -f40,41 %s/stat", thread), "0 0\n");
	if (shell("grep -q '^Seccomp:.0' /proc/self/status").status == 0)
		ck_assert_str_eq(shell_ok("grep Cpus_allowed_list %s/status", thread),
				 shell_ok("grep Cpus_allowed_list /proc/1/status"));
	touch("done");
	actor_finish(&actor);
}

TEST(idle_it_has_one_descriptor_and_ignores_other_files)
{
	build("gcc", "int main(void) { touch(\"bare\"); await(\"go\"); tracetap_init();\n"
		     "  await(\"done\"); }\n");

	struct job job = job_start("./a.out");
	const char *count = test_format("ls /proc/%d/fd | wc -l", job.pid);
	await_file("bare");

	long before = atol(shell_ok("%s", count));
	touch("go");

	const char *thread = library_thread(job.pid);
	test_wait_until(atol(shell_ok("%s", count)) == before + 1);
	for (int i = 0; i < 200; i++) {
		touch(test_format("%s.%d", getenv("PERFETTO_PRODUCER_SOCK_NAME"), i));
		usleep(500);
	}
	ck_assert_int_lt(
		atol(shell_ok("sed -n 's/^voluntary_ctxt_switches://p' %s/status", thread)), 20);
	ck_assert_int_eq(atol(shell_ok("%s", count)), before + 1);
	touch("done");
	actor_finish(&job);
}

TEST(little_is_locked_under_mlockall)
{
	build("gcc", "int main(void) { if (mlockall(MCL_CURRENT | MCL_FUTURE)) return 1;\n"
		     "  touch(\"bare\"); await(\"go\"); tracetap_init(); await_recorder();\n"
		     "  TRACETAP_INSTANT(c, \"in\"); touch(\"on\"); await(\"done\"); }\n");
	if (geteuid() != 0)
		test_skip("needs root, to lock memory");

	struct job job = job_start("./a.out");
	await_file("bare");

	long bare = locked_kb(job.pid);
	touch("go");
	library_thread(job.pid);
	ck_assert_int_lt(locked_kb(job.pid) - bare, 512);

	struct recorder recorder = recorder_start(TRACETAP, TRACK_EVENTS);
	await_file("on");
	ck_assert_int_lt(locked_kb(job.pid) - bare, 1024);
	touch("done");
	actor_finish(&job);
	recorder_stop(&recorder);
	ck_assert_str_eq(events_in(TRACE), "c/in ");
}

TEST(large_thread_locals_leave_room_for_the_stack)
{
	build("gcc", "__thread char large[1 << 20];\n"
		     "int main(void) { TRACETAP_INSTANT(c, \"in\"); return large[5]; }\n");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_str_eq(events_in(TRACE), "c/in ");
}

TEST(a_user_namespace_may_be_entered)
{
	if (shell("unshare -U true").status != 0)
		test_skip("user namespaces are refused here");
	build("gcc", "int main(void) { TRACETAP_INSTANT(c, \"before\");\n"
		     "  if (unshare(CLONE_NEWUSER)) return 1;\n"
		     "  TRACETAP_INSTANT(c, \"after\"); }\n");
	shell_ok("./a.out");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_str_eq(events_in(TRACE), "c/before c/after ");
}

/* Its descriptor's number becomes that of a file, which the library must leave alone. */
TEST(a_daemon_may_close_the_idle_descriptor)
{
	build("gcc", "int main(void) { tracetap_init(); usleep(50000);\n"
		     "  for (int fd = 3; fd < 64; fd++) dup2(1, fd);\n"
		     "  touch(\"up\"); await_recorder(); TRACETAP_INSTANT(c, \"in\");\n"
		     "  for (int fd = 3; fd < 64; fd++) if (fcntl(fd, F_GETFD)) return 1; }\n");

	struct job job = job_start("./a.out");
	await_file("up");

	struct recorder recorder = recorder_start(TRACETAP, TRACK_EVENTS);
	actor_finish(&job);
	recorder_stop(&recorder);
	ck_assert_str_eq(events_in(TRACE), "c/in ");
}

/* The program cannot look for itself: its sleeps never time out. */
TEST_LOOP(a_recorder_calls_the_programs_that_wait, 2)
{
	if (_i && shell("unshare -n true").status != 0)
		test_skip("network namespaces are refused here");
	build("gcc", "#include <poll.h>\n"
		     "int poll(struct pollfd *fds, nfds_t count, int ms) {\n"
		     "  if (ms >= 1000) touch(\"up\");\n"
		     "  return ppoll(fds, count, ms < 0 || ms >= 1000 ? NULL : "
		     "&(struct timespec){ 0, ms * 1000000 }, NULL); }\n"
		     "int main(void) { await_recorder(); TRACETAP_INSTANT(c, \"in\"); }\n");

	struct job job = job_start("%s ./a.out", _i ? "unshare -n" : "");
	await_file("up");

	struct recorder recorder = recorder_start(TRACETAP, TRACK_EVENTS);
	actor_finish(&job);
	recorder_stop(&recorder);
	ck_assert_str_eq(events_in(TRACE), "c/in ");
}
