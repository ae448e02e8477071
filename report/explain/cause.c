#include "report/explain/cause.h"

/*
 * Names vary with the kernel and with inlining, so the patterns below are parts of a text in which
 * every frame stands between two ';'. Each list has spaces between its patterns.
 */
struct frames {
	char text[LIMIT_NAME_LENGTH + 3];
};

/* The first that matches any frame decides: a lock in a page fault is a lock. */
static const struct {
	enum blocked_in blocked_in;
	const char *patterns;
} blocked_rules[] = {
	{ BLOCKED_FUTEX, "futex ;do_semtimedop; ;__do_semtimedop;" },
	{ BLOCKED_KERNEL_LOCK,
	  "mutex_lock ;rwsem_ percpu_rwsem_wait; ;percpu_down_ ;__percpu_down_ ;down_read "
	  ";down_write ;__down ;rt_mutex_ ;rt_spin_lock ;rtlock_ schedule_rtlock; ;rwbase_ "
	  ";__lock_sock; ;__vma_start_write; ;__vma_enter_locked; ;ldsem_down" },
	{ BLOCKED_FILE_LOCK, "_flock; ;flock_lock_ ;fcntl_setlk ;do_lock_file_wait; "
			     ";locks_lock_inode_wait; ;posix_lock_ break_lease;" },
	{ BLOCKED_MEMORY,
	  ";try_to_free_ ;shrink_node ;reclaim_throttle; _handle_over_high; ;try_to_compact_pages; "
	  ";compact_zone; ;__alloc_pages_slowpath; ;__alloc_pages_direct_ ;out_of_memory; "
	  ";mem_cgroup_oom ;throttle_direct_reclaim; ;mempool_alloc ;migration_entry_wait" },
	{ BLOCKED_PAGE_FAULT, "handle_mm_fault; ;do_user_addr_fault; _page_fault; ;filemap_fault; "
			      ";do_swap_page; ;handle_userfault;" },
	{ BLOCKED_OTHER, ";synchronize_rcu ;synchronize_srcu ;__synchronize_srcu ;rcu_barrier; "
			 ";__wait_rcu_gp; ;request_wait_answer; ;do_signal_stop; ;ptrace_stop; "
			 ";do_freezer_trap; refrigerator;" },
	{ BLOCKED_POLL,
	  ";ep_poll; epoll_wait; epoll_pwait ;do_select; ;core_sys_select; ;do_sys_poll; ;do_poll; "
	  ";poll_schedule_timeout; sigsuspend; _pause; sigtimedwait ;signalfd_ ;io_cqring_wait "
	  "_io_uring_enter; ;read_events; ;do_io_getevents;" },
	{ BLOCKED_SOCKET, ";rpc_wait_bit_killable; ;nfs_wait_ ;p9_client_rpc;" },
	{ BLOCKED_DISK,
	  ";io_schedule ;bit_wait_io; ;wait_for_completion_io ;submit_bio_wait; ;blk_io_schedule; "
	  ";balance_dirty_pages ;jbd2_log_wait_ ;jbd2_journal_commit_ ;__jbd2_log_wait_ "
	  ";wait_transaction_ ;vfs_fsync ;do_fsync; _sync_file; _file_fsync; ;xlog_ "
	  ";xfs_buf_iowait; ;btrfs_commit_transaction; ;btrfs_start_ordered_extent "
	  ";wb_wait_for_completion; ;ksys_sync; ;sync_filesystem; ;inode_dio_wait; "
	  ";__wait_on_buffer; ;folio_wait_ ;wait_on_page_ ;rq_qos_wait; ;blk_mq_get_tag;" },
	{ BLOCKED_PIPE, "pipe_read; pipe_write; ;pipe_wait ;wait_for_partner; ;fifo_open; "
			";splice_from_pipe_next; ;wait_for_space;" },
	{ BLOCKED_SOCKET,
	  ";sk_wait_data; ;sk_stream_wait_ ;unix_ ;inet_ ;__inet_ ;tcp_ ;udp_ "
	  "_wait_for_more_packets; "
	  ";sock_alloc_send_ ;sock_recvmsg ;sock_sendmsg ;sock_read_iter; ;sock_write_iter; "
	  ";__sys_accept ;__sys_connect ;__sys_recv ;__sys_send ;wait_for_tcp_" },
	{ BLOCKED_CHILD,
	  ";do_wait; ;kernel_wait ;wait_for_vfork_done; ;wait_for_completion_state;kernel_clone; "
	  ";wait_for_completion_killable;kernel_clone; ;wait_for_completion_killable;_do_fork; "
	  ";schedule_timeout;wait_for_common;kernel_clone;" },
	{ BLOCKED_SLEEP, "nanosleep; ;timerfd_read ;msleep ;usleep_range ;alarmtimer_do_nsleep;" },
};

static const struct {
	enum file_use use;
	const char *patterns;
} file_rules[] = {
	/* A file system's own blocks are not the file's. */
	{ FILE_UNUSED, ";path_openat; ;filename_lookup; ;iterate_dir; ;lookup_slow;" },
	{ FILE_SYNCED, ";vfs_fsync ;do_fsync; _sync_file; _file_fsync;" },
	{ FILE_DIRECT, "iomap_dio_rw; _dio_read _dio_write _direct_IO;" },
	{ FILE_CACHED,
	  ";filemap_ ;page_cache_ ;generic_file_buffered_read; ;generic_perform_write; "
	  ";generic_file_read_iter; ;iomap_file_buffered_write;" },
};

static const struct {
	enum woken_by woken_by;
	const char *patterns;
} waking_rules[] = {
	{ WOKEN_SOCKET, ";sock_def_ ;sk_stream_write_space; ;unix_ ;tcp_ ;udp_ ;net_rx_action;" },
	{ WOKEN_PIPE, "pipe_write; pipe_read; ;pipe_release; ;wakeup_pipe_ ;fifo_open;" },
	{ WOKEN_DISK, ";blk_update_request; ;blk_mq_end_request ;bio_endio; ;blk_done_softirq; "
		      ";blk_complete_reqs; _end_writeback; ;end_page_writeback; ;iomap_dio_" },
	{ WOKEN_TIMER, ";hrtimer_wakeup; ;process_timeout; ;timerfd_tmrproc; ;posix_timer_fn; "
		       ";it_real_fn; ;alarmtimer_fired; ;io_timeout_fn; _timer_wakeup;" },
	{ WOKEN_CHILD, ";do_notify_parent ;do_notify_pidfd; ;complete_vfork_done;" },
	{ WOKEN_FUTEX, "futex" },
	/* A timer's function that ends in the waking leaves no frame of its own. */
	{ WOKEN_TIMER, "_wake_up;__hrtimer_run_queues; _process;__hrtimer_run_queues; "
		       "_wake_up;call_timer_fn; _process;call_timer_fn;" },
};

#define CACHE_READERS \
	";filemap_fault; ;filemap_read; ;filemap_get_pages; ;generic_file_buffered_read;"
#define WAIT_HELPERS                                                                              \
	";schedule ;__schedule ;io_schedule ;wait_woken; ;do_wait_intr ;wait_for_completion "     \
	";__wait_for_common; ;wait_for_common ;bit_wait ;__wait_on_bit ;out_of_line_wait_on_bit " \
	";folio_wait_bit ;wait_on_page_bit ;poll_schedule_timeout; ;futex_do_wait; "              \
	";futex_wait_queue"
#define SOFTIRQ_ENTRIES ";handle_softirqs; ;__do_softirq;"
#define HARDIRQ_ENTRIES                                                                     \
	"sysvec_ common_interrupt; irq_exit handle_irq_event ;hrtimer_interrupt; ;do_IRQ; " \
	";gic_handle_irq; ;el1_interrupt; ;el0_interrupt; ;__irq_svc; ;__irq_usr;"
#define PACKET_SENDERS "dev_queue_xmit; _finish_output ;netif_rx sendmsg; ;tcp_"

const char *cause_name(enum cause_kind kind)
{
	static const char *const names[CAUSE_KINDS] = {
		"running", "cpu_wait", "throttled", "interrupt",  "lock",   "pipe",  "network",
		"child",   "timer",    "disk",	    "page_fault", "memory", "other", "unknown",
	};

	return names[kind];
}

/* Drops what compilers add to a name, such as ".isra.0". */
static void frames_init(struct frames *frames, struct span text)
{
	char *out = frames->text;
	bool is_in_suffix = false;

	*out++ = ';';
	for (size_t i = 0; i < MIN(text.size, LIMIT_NAME_LENGTH); i++) {
		is_in_suffix = text.data[i] != ';' && (is_in_suffix || text.data[i] == '.');
		if (!is_in_suffix)
			*out++ = (char)text.data[i];
	}
	memcpy(out, ";", sizeof(";"));
}

/* The innermost place where one of the patterns matches, or NULL. */
static const char *find_any(const char *text, const char *patterns)
{
	const char *first = NULL;

	for (const char *pattern = patterns; *pattern; pattern += strspn(pattern, " ")) {
		size_t size = strcspn(pattern, " ");
		const char *found = memmem(text, strlen(text), pattern, size);

		if (found && (!first || found < first))
			first = found;
		pattern += size;
	}
	return first;
}

static const struct name *telling_function(struct name_pool *names, const char *text)
{
	for (const char *frame = text; frame[1];) {
		const char *end = strchr(frame + 1, ';');

		if (find_any(frame, WAIT_HELPERS) != frame)
			return name_of(names, span_of(frame + 1, (size_t)(end - frame - 1)));
		frame = end;
	}
	return NULL;
}

struct blocked_stack blocked_stack_read(struct name_pool *names, struct span text)
{
	struct blocked_stack stack = { BLOCKED_OTHER, FILE_UNUSED };
	struct frames frames;
	size_t i = 0;

	frames_init(&frames, text);
	stack.function = telling_function(names, frames.text);
	while (i < ARRAY_SIZE(blocked_rules) && !find_any(frames.text, blocked_rules[i].patterns))
		i++;
	if (i < ARRAY_SIZE(blocked_rules))
		stack.blocked_in = blocked_rules[i].blocked_in;
	if (stack.blocked_in == BLOCKED_FILE_LOCK)
		stack.file_use = FILE_LOCKED;
	if (stack.blocked_in != BLOCKED_DISK && stack.blocked_in != BLOCKED_PAGE_FAULT)
		return stack;
	for (i = 0; i < ARRAY_SIZE(file_rules) && !find_any(frames.text, file_rules[i].patterns);)
		i++;
	if (i < ARRAY_SIZE(file_rules))
		stack.file_use = file_rules[i].use;
	stack.is_cache_miss = stack.file_use == FILE_CACHED && find_any(frames.text, CACHE_READERS);
	return stack;
}

struct waking_stack waking_stack_read(struct span text)
{
	struct waking_stack stack = { WOKEN_OTHER };
	struct frames frames;

	frames_init(&frames, text);

	const char *entry = find_any(frames.text, SOFTIRQ_ENTRIES " " HARDIRQ_ENTRIES);
	bool is_in_call =
		entry && !find_any(frames.text, HARDIRQ_ENTRIES) && find_any(entry, PACKET_SENDERS);
	/* The frames beyond an interrupt's entry are a bystander's. */
	if (entry)
		frames.text[entry - frames.text + 1] = '\0';
	stack.is_local_packet = find_any(frames.text, ";process_backlog;");
	stack.is_in_sender = stack.is_local_packet && is_in_call;
	stack.is_exiting = find_any(frames.text, ";do_exit;");
	for (size_t i = 0; i < ARRAY_SIZE(waking_rules) && stack.woken_by == WOKEN_OTHER; i++)
		if (find_any(frames.text, waking_rules[i].patterns))
			stack.woken_by = waking_rules[i].woken_by;
	return stack;
}

enum cause_kind cause_of_wait(enum blocked_in blocked_in, enum woken_by woken_by)
{
	static const enum cause_kind by_waking[] = {
		[WOKEN_UNSEEN] = CAUSE_UNKNOWN, [WOKEN_TIMER] = CAUSE_TIMER,
		[WOKEN_DISK] = CAUSE_DISK,	[WOKEN_SOCKET] = CAUSE_NETWORK,
		[WOKEN_PIPE] = CAUSE_PIPE,	[WOKEN_CHILD] = CAUSE_CHILD,
		[WOKEN_FUTEX] = CAUSE_LOCK,	[WOKEN_OTHER] = CAUSE_OTHER,
	};
	static const enum cause_kind by_stack[] = {
		[BLOCKED_KERNEL_LOCK] = CAUSE_LOCK,
		[BLOCKED_FILE_LOCK] = CAUSE_LOCK,
		[BLOCKED_FUTEX] = CAUSE_LOCK,
		[BLOCKED_MEMORY] = CAUSE_MEMORY,
		[BLOCKED_PAGE_FAULT] = CAUSE_PAGE_FAULT,
		[BLOCKED_DISK] = CAUSE_DISK,
		[BLOCKED_PIPE] = CAUSE_PIPE,
		[BLOCKED_SOCKET] = CAUSE_NETWORK,
		[BLOCKED_CHILD] = CAUSE_CHILD,
		[BLOCKED_SLEEP] = CAUSE_TIMER,
	};

	switch (blocked_in) {
	case BLOCKED_UNSEEN:
		return woken_by == WOKEN_OTHER ? CAUSE_UNKNOWN : by_waking[woken_by];
	case BLOCKED_POLL:
	case BLOCKED_OTHER:
		return woken_by == WOKEN_UNSEEN ? CAUSE_OTHER : by_waking[woken_by];
	/* The kernel holds back those who dirty or take too much memory with timed sleeps. */
	case BLOCKED_MEMORY:
	case BLOCKED_PAGE_FAULT:
	case BLOCKED_DISK:
		return by_stack[blocked_in];
	default:
		return woken_by == WOKEN_TIMER ? CAUSE_TIMER : by_stack[blocked_in];
	}
}
