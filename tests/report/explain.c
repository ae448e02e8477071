#include "report/explain/cause.h"
#include "tests/report/relay.h"
#include "tests/report/story.h"

#define FUTEX "schedule;futex_wait_queue;futex_wait;do_futex;__x64_sys_futex"
#define SLEEP "schedule;do_nanosleep;hrtimer_nanosleep"
#define EPOLL "schedule;schedule_hrtimeout_range_clock;ep_poll;do_epoll_wait"
#define WAIT4 "schedule;do_wait;kernel_wait4"
#define READ "io_schedule;folio_wait_bit_common;filemap_get_pages;filemap_read;vfs_read"
#define BY_TIMER "try_to_wake_up;hrtimer_wakeup;__hrtimer_run_queues;hrtimer_interrupt"
#define BY_PACKET "try_to_wake_up;sock_def_readable;tcp_v4_rcv;process_backlog;__do_softirq;"
#define HARDIRQ 0x08
#define SOFTIRQ 0x10

static void wake_from_interrupt(int64_t us, unsigned flags, int bystander, int tid,
				const char *stack)
{
	story_flags = flags;
	story_wake(us, bystander, tid, story_cpu, stack);
	story_flags = 0;
}

/* 1 waits from 10 to 60 for a lock that 2 holds while it sleeps. */
static void lock_held_by_sleeper(int64_t at, int64_t sleep)
{
	story_switch(at, 0, STORY_RUNNABLE, 1);
	story_begin(at, 1, "request");
	story_block(at + 10, 1, FUTEX, 2);
	story_block(at + 15, 2, SLEEP, 9);
	wake_from_interrupt(at + 15 + sleep, HARDIRQ, 9, 2, BY_TIMER ";futex_wake");
	story_switch(at + 17 + sleep, 9, STORY_PREEMPTED, 2);
	story_wake(at + 20 + sleep, 2, 1, 0, "try_to_wake_up;futex_wake");
	story_switch(at + 23 + sleep, 2, STORY_RUNNABLE, 1);
	story_end(at + 27 + sleep, 1);
	story_switch(at + 30 + sleep, 1, STORY_RUNNABLE, 0);
}

TEST(a_lock_leads_to_its_holder_and_not_to_a_bystander)
{
	lock_held_by_sleeper(0, 40);
	ck_assert_str_eq(story_time(""), "lock 50 t2, running 14, cpu_wait 3 t2");
	ck_assert_str_eq(story_path("--slice request"),
			 "t1 running 10, t2 running 5, t2 timer 40, t2 cpu_wait 2, t2 running 3, "
			 "t1 cpu_wait 3, t1 running 4");
	assert_json(story_explain(""), "subjects/0",
		    "{'name': 'request', 'pid': 1, 'tid': 1, 'start_ns': 0, 'duration_ns': 67000,"
		    " 'sentence': 'request took 67.0 us; 50.0 us of it waiting for a lock that t2 2"
		    " released, which was asleep on a timer'}");
	assert_json(story_explain(""), "advice", "[]");
	assert_contains(shell_ok("tracetap explain t.pftrace"),
			"50.0 us    75%  lock      t2 2  futex_wait");
}

TEST(slices_come_slowest_first_and_are_compared_with_the_median)
{
	static const int64_t sleeps[] = { 10, 500, 20, 30, 100 };

	for (size_t i = 0; i < ARRAY_SIZE(sleeps); i++)
		lock_held_by_sleeper(1000 * (int64_t)i, sleeps[i]);
	assert_json(story_explain("--slice 'req*' --top 2"), "subjects",
		    "[{'duration_ns': 527000, 'median': {'count': 5, 'duration_ns': 57000,"
		    "  'differences': [{'kind': 'lock', 'more_ns': 470000}, {'more_ns': 0}, {}]}},"
		    " {'duration_ns': 127000}]");
	assert_json(story_explain("--from 1.5ms --to 3.5ms"), "subjects",
		    "[{'duration_ns': 57000}, {'duration_ns': 47000}]");
	assert_contains(shell_ok("tracetap explain --top 1 t.pftrace"),
			"The median of 5 took 57.0 us; this one has 470 us more lock.");
}

TEST(a_thread_is_cut_to_the_period)
{
	lock_held_by_sleeper(0, 40);
	ck_assert_str_eq(story_time("--tid 1 --from 5us --to 30us"), "lock 20 t2, running 5");
	ck_assert_str_eq(story_path("--pid 1 --from 5us --to 30us"),
			 "t1 running 5, t2 running 5, t2 timer 15");
}

TEST(what_is_not_there_is_refused_by_name)
{
	static const char *const cases[][2] = {
		{ "--slice other", "it has no slice 'other'" },
		{ "--slice request --tid 2", "it has no slice 'request' in those threads" },
		{ "--slice request --from 50us", "no such slice begins in that period" },
		{ "--tid 77", "it has no thread 77" },
		{ "--pid 77", "it has no process 77" },
		{ "--from 1s", "--from and --to leave nothing of it" },
	};

	lock_held_by_sleeper(0, 40);
	story_explain("");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome = shell("tracetap explain %s t.pftrace", cases[i][0]);

		ck_assert_int_eq(outcome.status, 1);
		ck_assert_str_eq(outcome.out, "");
		assert_contains(outcome.err, cases[i][1]);
	}
}

TEST(a_slice_that_never_ends_counts_to_the_end)
{
	lock_held_by_sleeper(0, 40);
	story_switch(100, 0, STORY_RUNNABLE, 1);
	story_begin(100, 1, "request");
	story_block(110, 1, FUTEX, 0);
	story_switch(900, 0, STORY_RUNNABLE, 9);
	ck_assert_str_eq(story_time("--slice request"), "lock 790, running 10");
	assert_json(story_explain("--slice request"), "subjects/0/unfinished", "true");
}

/* 1 is blocked in `stack` from 10 to 50, while 2 runs. */
static void start_wait(const char *stack)
{
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_block(10, 1, stack, 2);
}

static void end_wait(int running)
{
	story_switch(50, running, STORY_ASLEEP, 1);
	story_end(50, 1);
}

TEST_LOOP(a_poll_is_what_ended_it, 6)
{
	static const struct {
		unsigned flags;
		const char *stack, *time;
	} cases[] = {
		{ 0, "ep_poll_callback;anon_pipe_write.llvm.12;vfs_write", "pipe 40 t2" },
		{ 0, "ep_poll_callback;eventfd_write", "other 40 t2" },
		{ HARDIRQ, BY_TIMER ";asm_sysvec_apic_timer_interrupt;pipe_write", "timer 40" },
		{ SOFTIRQ, BY_PACKET "do_softirq;__local_bh_enable_ip;__dev_queue_xmit;tcp_sendmsg",
		  "network 40 t2" },
		/* The packet is not the one that the interrupted thread is sending. */
		{ SOFTIRQ, BY_PACKET "irq_exit_rcu;asm_common_interrupt;tcp_sendmsg",
		  "network 40" },
		{ SOFTIRQ,
		  "sock_def_readable;napi_complete;net_rx_action;__do_softirq;do_softirq;tcp_"
		  "sendmsg",
		  "network 40" },
	};

	start_wait(EPOLL);
	wake_from_interrupt(50, cases[_i].flags, 2, 1, cases[_i].stack);
	end_wait(2);
	ck_assert_str_eq(story_time(""), test_format("%s, running 10", cases[_i].time));
}

TEST(stacks_of_other_kernels_have_the_same_kinds)
{
	static const struct {
		const char *stack;
		enum cause_kind kind;
	} cases[] = {
		{ "schedule;pipe_wait;pipe_read;__vfs_read", CAUSE_PIPE },
		{ "schedule;schedule_preempt_disabled;__mutex_lock.constprop.0;pipe_read",
		  CAUSE_LOCK },
		{ "schedule;rwsem_down_read_slowpath;do_user_addr_fault;exc_page_fault",
		  CAUSE_LOCK },
		{ "io_schedule;wait_on_page_bit;filemap_fault;handle_mm_fault", CAUSE_PAGE_FAULT },
		{ "schedule_timeout;reclaim_throttle;shrink_node;handle_mm_fault", CAUSE_MEMORY },
		{ "io_schedule_timeout;balance_dirty_pages;generic_perform_write", CAUSE_DISK },
		{ "schedule;jbd2_log_wait_commit;ext4_sync_file", CAUSE_DISK },
		{ "io_schedule;filemap_splice_read;splice_to_socket;sock_sendmsg", CAUSE_DISK },
		{ "schedule_timeout;inet_csk_accept;inet_accept;__sys_accept4", CAUSE_NETWORK },
		{ "schedule_timeout;wait_for_completion_state;kernel_clone;__do_sys_vfork",
		  CAUSE_CHILD },
		{ "wait_for_completion;synchronize_rcu;packet_release;inet_release", CAUSE_OTHER },
		{ "schedule;something_new", CAUSE_OTHER },
	};
	struct diagnostics diagnostics = { .warnings = NOTES_INIT };
	struct name_pool names;

	name_pool_init(&names, &diagnostics);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct blocked_stack stack =
			blocked_stack_read(&names, span_of_text(cases[i].stack));

		ck_assert_str_eq(cause_name(cause_of_wait(stack.blocked_in, WOKEN_OTHER)),
				 cause_name(cases[i].kind));
	}
	name_pool_clear(&names);
}

TEST(a_read_has_its_file_and_includes_its_start)
{
	story_packet("inode_file_map { block_device_id: 2049 entries { inode_number: 7 paths: "
		     "'/db' } }");
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_event(6, 1, "mm_filemap_add_to_page_cache", "2=7 4=2049");
	story_block(10, 1, READ, 2);
	wake_from_interrupt(50, SOFTIRQ, 2, 1, "folio_wake_bit;bio_endio;blk_done_softirq");
	end_wait(2);
	ck_assert_str_eq(story_time(""), "disk 44 /db, running 6");
}

TEST(a_kernel_worker_leads_to_whoever_queued_its_item)
{
	start_wait("schedule;wait_woken;n_tty_read");
	story_event(30, 2, "workqueue_queue_work", "1=77");
	story_wake(30, 2, 3, 0, NULL);
	story_switch(35, 2, STORY_ASLEEP, 3);
	story_event(36, 3, "workqueue_execute_start", "1=77");
	story_wake(50, 3, 1, 0, "n_tty_receive_buf;flush_to_ldisc");
	end_wait(3);
	ck_assert_str_eq(story_time(""), "other 40 t2, running 10");
	assert_json(story_explain(""), "subjects/0/time/0",
		    "{'function': 'n_tty_read', 'parts': [{'via': {'tid': 3}}]}");
	ck_assert_str_eq(story_path(""),
			 "t1 running 10, t2 running 20, t3 cpu_wait 5, t3 running 15");
}

TEST(interrupts_and_reclaim_are_taken_out_of_running_and_waiting)
{
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_event(1, 1, "mm_vmscan_direct_reclaim_begin", "1=0");
	story_event(3, 1, "irq_handler_entry", "1=9 2:eth0");
	story_event(8, 1, "irq_handler_exit", "1=9");
	story_event(10, 1, "mm_vmscan_direct_reclaim_end", "1=0");
	story_switch(12, 1, STORY_PREEMPTED, 2);
	story_event(20, 2, "softirq_entry", "1=3");
	story_event(40, 2, "softirq_exit", "1=3");
	end_wait(2);
	ck_assert_str_eq(story_time(""), "interrupt 25, cpu_wait 18 t2, memory 4, running 3");
	assert_json(story_explain(""), "subjects/0/time/0/function", "'NET_RX'");
}

TEST_LOOP(a_wait_for_a_cpu_follows_the_queue_or_names_nobody, 2)
{
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_switch(10, 1, STORY_PREEMPTED, 2);
	story_cpu = 1;
	story_switch(0, 0, STORY_RUNNABLE, 3);
	if (_i)
		story_event(42, 3, "sched_migrate_task", "1:t1 2=1 4=0 5=1");
	end_wait(3);
	ck_assert_str_eq(story_time(""), _i ? "cpu_wait 32 t2, running 10, cpu_wait 8 t3"
					    : "cpu_wait 40, running 10");
	assert_json(report_json(""), "preemptions/worst",
		    _i ? "[{'latency_ns': 40000, 'held_by': {'tid': 2}, 'held_ns': 32000}]"
		       : "[{'latency_ns': 40000, 'held_by': null}]");
}

TEST_LOOP(a_quota_is_told_from_a_busy_cpu, 4)
{
	static const char *const times[] = {
		"throttled 80000 /a, cpu_wait 5000 t2, running 1000",
		"cpu_wait 85000 t2, running 1000", /* another cgroup was throttled */
		"throttled 80000 /a/b, unknown 5000, running 1000", /* an idle CPU needs no counter
								     */
		"unknown 85000, running 1000",			    /* nor a timer */
	};
	int other = _i < 2 ? 2 : 0;

	story_packet("timestamp: 1000000 cgroups { members { tid: 1 path: '/a/b' } }");
	story_packet("timestamp: 101000000 cgroups { throttling { path: '%s' periods: 1"
		     " throttled_ns: 80000000 since_last_ns: 100000000 } }",
		     _i ? "/a/bb" : "/a");
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_switch(1000, 1, STORY_RUNNABLE, other);
	story_switch(86000, other, STORY_RUNNABLE, 1);
	story_end(86000, 1);
	story_cpu = 1;
	if (_i < 3)
		story_event(81000, 0, "hrtimer_expire_entry", "3@sched_cfs_period_timer");
	ck_assert_str_eq(story_time(""), times[_i]);
}

/* Make (1) starts a long step (2) and a short one (3). */
TEST_LOOP(the_path_of_a_build_is_the_step_that_ended_last, 2)
{
	story_packet(
		"trace_attributes { attribute { key: 'tracetap.command_pid' long_value: 1 } }");
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_fork(1, 1, 2);
	story_fork(2, 1, 3);
	story_block(3, 1, WAIT4, 3);
	story_wake(40, 3, 1, 0, "do_notify_parent;do_exit");
	story_switch(40, 3, STORY_DEAD, 1);
	if (_i)
		story_event(41, 1, "signal_generate", "4=2 6=15");
	story_block(42, 1, WAIT4, 0);
	story_switch(100, 0, STORY_RUNNABLE, 1);
	story_switch(101, 1, STORY_DEAD, 0);
	story_cpu = 1;
	story_switch(2, 0, STORY_RUNNABLE, 2);
	story_wake(99, 2, 1, 0, "do_notify_parent;do_exit");
	story_switch(99, 2, STORY_DEAD, 0);
	ck_assert_str_eq(story_path(""),
			 _i ? "t1 running 3, t3 running 37, t1 running 2, t2 running 57, "
			      "t1 cpu_wait 1, t1 running 1"
			    : "t1 running 3, t2 running 96, t1 cpu_wait 1, t1 running 1");
}

TEST(scheduling_events_alone_give_wakers_and_no_kinds)
{
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_switch(10, 1, STORY_ASLEEP, 2);
	story_wake(50, 2, 1, 0, NULL);
	end_wait(2);
	ck_assert_str_eq(story_time(""), "unknown 40 t2, running 10");
	ck_assert_str_eq(story_path(""), "t1 running 10, t2 running 40");
	assert_contains(shell_ok("tracetap explain t.pftrace"), "Record with --explain");
}

TEST_LOOP(a_wait_from_before_the_trace_is_what_ended_it_unless_a_ring_wrapped, 2)
{
	if (_i)
		story_packet("trace_attributes { attribute { key: 'tracetap.events_overwritten' "
			     "long_value: 9 } }");
	start_wait(FUTEX);
	wake_from_interrupt(40, HARDIRQ, 2, 3, BY_TIMER);
	story_switch(40, 2, STORY_PREEMPTED, 3);
	story_wake(50, 3, 1, 0, NULL);
	end_wait(3);
	ck_assert_str_eq(story_path(""), test_format("t1 running 10, t3 %s 30, t3 running 10",
						     _i ? "unknown" : "timer"));
}

TEST(a_stopped_thread_waits_for_whoever_continues_it)
{
	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_switch(10, 1, 4, 2);
	story_wake(50, 2, 1, 0, NULL);
	end_wait(2);
	ck_assert_str_eq(story_time(""), "other 40 t2, running 10");
}

TEST(a_waking_that_comes_before_the_switch_leaves_no_sleep)
{
	start_wait(FUTEX);
	end_wait(2);
	ck_assert_str_eq(story_time(""), "unknown 40, running 10");
	story_cpu = 1;
	story_wake(9, 3, 1, 0, NULL);
	ck_assert_str_eq(story_time(""), "cpu_wait 40 t2, running 10");
}

TEST(a_loss_on_any_cpu_makes_a_wait_unknown)
{
	start_wait(FUTEX);
	story_wake(45, 2, 1, 0, NULL);
	end_wait(2);
	story_cpu = 1;
	story_switch(20, 0, STORY_RUNNABLE, 3);
	story_lose();
	story_switch(30, 3, STORY_RUNNABLE, 0);
	ck_assert_str_eq(story_path(""), "t1 running 10, t1 unknown 35, t1 cpu_wait 5");
	assert_json(story_explain(""), "subjects/0/time/0",
		    "{'by': null, 'reason': 'events were lost'}");
}

/* 1 is woken at 20 and has its turn unseen. It sleeps, and is woken again at 48. */
TEST_LOOP(no_wait_is_reported_across_a_missing_switch, 2)
{
	start_wait(SLEEP);
	wake_from_interrupt(20, HARDIRQ, 2, 1, BY_TIMER);
	/* The compact form would put the switch down to 2. */
	story_switch(22, _i ? 2 : 1, STORY_ASLEEP, 0);
	story_wake(48, 0, 1, 0, NULL);
	end_wait(0);
	ck_assert_str_eq(story_time(""),
			 _i ? "unknown 28, timer 10, running 10, cpu_wait 2"
			    : "unknown 26, timer 10, running 10, unknown 2, cpu_wait 2");
	assert_json(report_json(""), "wakeups/worst", "[{'latency_ns': 2000, 'waker': null}]");
}

TEST(a_pid_filter_hides_holders_and_what_wakers_did)
{
	story_packet(
		"trace_attributes { attribute { key: 'tracetap.traced_pids' string_value: '1' } }");
	start_wait(FUTEX);
	story_wake(29, 4, 3, 0, NULL);
	story_wake(30, 3, 1, 0, NULL);
	end_wait(2);
	ck_assert_str_eq(story_time(""), "cpu_wait 20, lock 20 t3, running 10");
	ck_assert_str_eq(story_path(""), "t1 running 10, t3 unknown 20, t1 cpu_wait 20");
	assert_json(report_json(""), "wakeups/worst", "[{'latency_ns': 20000, 'held_by': null}]");
}

TEST(report_knows_who_held_the_cpu_however_many_turns_follow)
{
	start_wait(SLEEP);
	wake_from_interrupt(20, HARDIRQ, 2, 1, NULL);
	story_switch(5000, 2, STORY_ASLEEP, 3);
	for (int turn = 0; turn < 600; turn++)
		story_switch(5001 + turn, 3 + turn % 2, STORY_RUNNABLE, 4 - turn % 2);
	story_switch(6000, 3, STORY_ASLEEP, 1);
	story_explain("--tid 1");
	assert_json(report_json("--pid 1"), "wakeups/worst",
		    "[{'held_by': {'tid': 2}, 'held_ns': 4980000, 'waker': null, 'woken_in': "
		    "'hardirq'}]");
	assert_contains(report_text(""), "tracetap explain --tid 1 --from 0.0000s --to 0.0061s");
}

TEST(report_lists_the_kernels_slices)
{
	start_wait(SLEEP);
	story_event(11, 2, "funcgraph_entry", "2@vfs_read");
	story_event(12, 2, "irq_handler_entry", "1=9 2:eth0");
	story_event(15, 2, "irq_handler_exit", "1=9");
	story_event(20, 2, "funcgraph_exit", "3@vfs_read");
	end_wait(2);
	story_explain("");
	assert_json(report_json(""), "slices",
		    "[{'name': 'request', 'kernel': false, 'thread_time_ns': null, 'instructions': "
		    "null},"
		    " {'name': 'vfs_read', 'kernel': true, 'total_ns': 9000, 'max_in': {'pid': 2}},"
		    " {'name': 'IRQ (eth0)', 'total_ns': 3000, 'max_in': null}]");
	ck_assert_str_eq(story_time("--slice vfs_read"), "running 6, interrupt 3");
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "6f1a2b3c-0000-4111-8222-333344445555"

TEST(services_containers_and_pods_come_from_cgroup_paths)
{
	static const char *const cases[][2] = {
		{ "/system.slice/cron.service", "{'unit': 'cron.service', 'container': null}" },
		{ "/user.slice/user@0.service/app.slice/x.scope", "{'unit': 'x.scope'}" },
		{ "/system.slice/docker-" ID ".scope/init.scope",
		  "{'unit': null, 'container': '" ID "'}" },
		{ "/kubepods/burstable/pod" POD "/" ID,
		  "{'pod': '" POD "', 'container': '" ID "'}" },
		{ "/kubepods.slice/kubepods-pod6f1a2b3c_0000_4111_8222_333344445555.slice/crio-" ID
		  ".scope",
		  "{'pod': '" POD "', 'container': '" ID "'}" },
		{ "/podman/lxc.payload.web", "{'pod': null, 'container': 'web'}" },
		{ "/batch", "{'cgroup': '/batch', 'unit': null}" },
	};

	story_switch(0, 0, STORY_RUNNABLE, 1);
	story_begin(0, 1, "request");
	story_fork(1, 1, 2);
	story_switch(10, 1, STORY_PREEMPTED, 4);
	story_switch(40, 4, STORY_ASLEEP, 5);
	end_wait(5);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		story_packet("timestamp: 1060000 cgroups { members { tid: %zu path: '%s' } }",
			     i ? i + 2 : 1, cases[i][0]);
	assert_json(story_explain(""), "subjects/0",
		    "{'unit': 'cron.service', 'groups': [{'type': 'container', 'kind': 'cpu_wait',"
		    " 'ns': 40000}, {'type': 'pod', 'name': '" POD "', 'ns': 10000}]}");

	json_t *report = report_json("");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_json(
			json_entry(json_at(report, "processes"), "pid", test_format("%zu", i + 2)),
			"", cases[i][1]);
	assert_json(json_entry(json_at(report, "groups"), "name", "'cron.service'"), "",
		    "{'type': 'unit', 'process_count': 2}");
	assert_contains(report_text(""), "container 0123456789ab");
}

TEST(json_keys_of_explain_are_documented)
{
	lock_held_by_sleeper(0, 40);

	json_t *explanation = story_explain("");
	json_object_clear(json_at(explanation, "trust"));
	test_write_file("keys.json", test_keep(json_dumps(explanation, 0)));
	ck_assert_str_eq(
		shell_ok(
			"jq -r '[.. | objects | keys[]] | unique[]' keys.json | while read -r key; "
			"do grep -q \"\\`$key\\`\" '%s' || echo $key; done",
			test_source_path("docs/explain.md")),
		"");
}

static void simulate(struct simulation *sim)
{
	sim->out = fopen("t.pftrace", "we");
	sim_run(sim);
	test_keep(sim->threads);
	ck_assert_int_eq(fclose(sim->out), 0);
}

TEST_LOOP(random_schedules_add_up_in_every_thread, 6)
{
	uint64_t seed = (uint64_t)_i;
	struct simulation sim = { NULL, seed, _i ? 3000 : 100000 };
	json_t *subject;
	size_t i;

	sim.cpu_count = _i ? 1 + test_random(&seed) % 6 : 2;
	sim.thread_count = SIM_THREADS_PER_PROCESS * (_i ? 1 + test_random(&seed) % 5 : 1);
	sim.bundled = 1 + test_random(&seed) % SIM_MOST_BUNDLED;
	sim.is_compact = _i % 2;
	simulate(&sim);

	json_t *subjects = json_at(story_explain("--pid 1000 --top 0"), "subjects");
	ck_assert_uint_eq(json_array_size(subjects), SIM_THREADS_PER_PROCESS);
	json_array_foreach(subjects, i, subject)
	{
		const struct sim_thread *thread =
			&sim.threads[number_at(subject, "tid") - SIM_FIRST_TID + 1];

		/* The simulation leaves out a turn that has not ended. */
		if (thread->state != SIM_RUNNING)
			ck_assert_int_eq(number_at(subject, "kinds/running"), thread->cpu);
		ck_assert_uint_le(json_array_size(json_at(subject, "critical_path")), 10000);
	}
}

TEST(a_long_chain_of_wakings_needs_no_deep_stack)
{
	struct simulation sim = { fopen("t.pftrace", "we"), 1,	 100000, 1, 50001,
				  SIM_MOST_BUNDLED,	    true };

	sim_relay(&sim);
	ck_assert_int_eq(fclose(sim.out), 0);
	shell_ok("ulimit -s 512 && tracetap explain --tid 51000 t.pftrace");
	assert_json(story_explain("--tid 51000"), "subjects/0", "{'step_count': 50001}");
	assert_json(story_explain("--tid 51000"), "subjects/0/critical_path/0/folded", "true");
}
