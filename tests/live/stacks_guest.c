/* Stacks on a kernel that the test may change. */
#include "tests/live/stacks_support.h"

#define ONLINE "/sys/devices/system/cpu/cpu1/online"

TEST(both_kinds_of_stack_are_whole_on_this_kernel)
{
	test_need_guest();
	shell_ok("tracetap -o " TRACE " --profile=200 --stacks --only-command -- "
		 "sh -c 'stack_actor signal 400; stack_actor sleep 300'");
	ck_assert_int_gt(weight_of(folded(TRACE, "cpu"), ";spin_leaf"), 0);
	ck_assert_int_gt(weight_of(folded(TRACE, "blocked"), "nanosleep"), 300000);
	if (!unwind_native)
		return;
	assert_all_match(folded(TRACE, "cpu"), ";spin_leaf",
			 ";main;interrupted;.*;on_signal;spin_outer;spin_leaf");
	assert_all_match(folded(TRACE, "blocked"), ";sleep_outer;",
			 ";main;sleep_in_two_threads;sleep_outer;");
}

TEST(a_cpu_that_comes_back_is_sampled_again_and_the_gap_is_told)
{
	test_need_guest();

	struct job recording = recording_start("-o " TRACE " -t 0 --profile=200");
	shell_ok("echo 0 >" ONLINE "; echo 1 >" ONLINE
		 "; sleep 3; taskset -c 1 stack_actor spin 300");
	assert_contains(recording_stop(&recording), "a CPU that came online");
	ck_assert_int_gt(weight_of(folded(TRACE, "cpu"), ";spin_leaf"), 0);
}

TEST(hidden_kernel_symbols_are_found_or_told)
{
	test_need_guest();
	shell_ok("echo 2 >/proc/sys/kernel/kptr_restrict");

	struct outcome outcome =
		shell("tracetap -o " TRACE " --stacks --only-command -- sleep 0.1");
	shell_ok("echo 0 >/proc/sys/kernel/kptr_restrict");

	bool is_told = strstr(outcome.err, "kernel frames have no names");
	ck_assert_int_gt(
		weight_of(folded(TRACE, "blocked"), is_told ? ";\\[kernel\\]$" : ";do_nanosleep;"),
		0);
}

TEST(a_kernel_function_is_probed_by_its_name_alone)
{
	test_need_guest();
	shell_ok("tracetap -o " TRACE
		 " --probe hrtimer_nanosleep --only-command -- stack_actor serve 100");
	ck_assert_str_eq(trace_report(TRACE, ".slices[] | select(.name == \"hrtimer_nanosleep\")"
					     "| [.count, .max_ns >= 100000000]"),
			 "[5,true]");
}
