#include <unistd.h>

#include "tests/live/planted.h"

TEST_LOOP(planted_stalls_are_explained_in_a_guest, 2)
{
	test_need_guest();
	test_run_alone();
	/* The emulated CPU is slower than its disk, unless that is held back. */
	shell_ok("cd /sys/fs/cgroup && echo +cpu +memory +io >cgroup.subtree_control && "
		 "mkdir -p slow-disk && echo \"$(cat /sys/block/vda/dev) riops=50\" "
		 ">slow-disk/io.max && "
		 "echo %d >slow-disk/cgroup.procs",
		 getpid());
	planted_stalls_check(true, _i);
}
