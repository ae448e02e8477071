#include "tests/live/planted.h"

TEST_LOOP(planted_stalls_are_explained_in_a_guest, 2)
{
	test_need_guest();
	test_run_alone();
	shell_ok("echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control");
	planted_stalls_check("all", _i);
}
