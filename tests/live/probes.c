/* --probe PATH:FUNCTION. */
#include <signal.h>
#include <unistd.h>

#include "tests/live/stacks_support.h"

/* A copy, since a probe fires in every process that runs the file. */
static void need_uprobes(void)
{
	test_need_kernel();
	if (access(TEST_TRACEFS "/uprobe_events", F_OK) != 0)
		test_skip("this kernel has no uprobes");
	shell_ok("cp \"$(command -v stack_actor)\" 'my: server'");
#ifdef __arm__
	assert_contains(shell("tracetap -o t --probe 'my: server:main' -- true").err, "32-bit ARM");
	test_skip("32-bit ARM code cannot be probed");
#endif
}

static bool has_probes_of(pid_t pid)
{
	return strstr(test_read_file(TEST_TRACEFS "/uprobe_events", NULL),
		      test_format("tracetap_%d_", pid));
}

TEST(each_call_is_a_slice_that_explain_places_in_the_code)
{
	need_uprobes();
	shell_ok("tracetap -o " TRACE
		 " --explain --only-command --probe './my: server:handle_request' -- "
		 "'./my: server' serve 300");
	ck_assert_str_eq(trace_report(TRACE, ".slices[] | select(.name == \"handle_request\")"
					     "| [.count, .max_ns >= 300000000]"),
			 "[5,true]");
	if (unwind_native) {
		const char *text =
			shell_ok("tracetap explain --top 1 --slice handle_request " TRACE);

		assert_contains(text, "in sleep_leaf, called by handle_request");
		ck_assert_str_eq(shell_ok("tracetap explain --json --slice handle_request " TRACE
					  "| jq -jc '.subjects[0].time[] | select(.kind == "
					  "\"timer\").code | [.function, .caller]'"),
				 "[\"sleep_leaf\",\"handle_request\"]");
	}
	ck_assert_int_eq(
		trace_query_number(
			TRACE,
			"select count(*) from slice where name = 'handle_request' and dur > 0"),
		5);
}

TEST(probes_are_removed_at_the_end)
{
	need_uprobes();

	struct job recording = recording_start("-o " TRACE " -t 30s --probe './my: server:serve'");
	ck_assert(has_probes_of(recording.pid));
	recording_stop(&recording);
	ck_assert(!has_probes_of(recording.pid));
}

TEST(a_cpp_name_takes_every_overload)
{
	need_uprobes();
	test_need_program("g++");
	test_write_file(
		"cache.cpp",
		"namespace cache { int lookup(int) { return 0; } int lookup(char) { return 0; }\n"
		"template <class T> int lookup(T *) { return 0; } int lookups() { return 0; } }\n"
		"int main() { using namespace cache; return lookup(1) + lookup('a') + lookup(\"\") "
		"+ lookups(); }\n");
	shell_ok("g++ -no-pie -o cache cache.cpp");
	assert_contains(shell("tracetap -o " TRACE " --probe ./cache:lookup").err,
			"did you mean cache::lookup");
	assert_contains(shell("tracetap -o " TRACE " --probe ./cache:cache::lookup -- ./cache").err,
			"an exception");
	ck_assert_str_eq(
		trace_report(TRACE, ".slices[] | select(.name == \"cache::lookup\").count"), "3");
}

TEST(what_cannot_be_probed_is_refused_at_once)
{
	static const char *const cases[][2] = {
		{ "./actor:handle_reqest", "did you mean handle_request?" },
		{ "./absent:main", "there is no file ./absent" },
		{ "./actor", "write PATH:FUNCTION" },
		{ "./actor:", "write PATH:FUNCTION" },
		{ "./text:main", "no ELF program" },
		{ "./actor:_start", "would break it" },
	};

	shell_ok("cp \"$(command -v stack_actor)\" actor; seq 100 >text");
	for (size_t i = 0; i < ARRAY_SIZE(cases) - !unwind_native; i++) {
		struct outcome outcome =
			shell("tracetap -o " TRACE " -t 50ms --probe %s", cases[i][0]);

		ck_assert_int_eq(outcome.status, 1);
		assert_contains(outcome.err, cases[i][1]);
		ck_assert_int_ne(access(TRACE, F_OK), 0);
	}
}
