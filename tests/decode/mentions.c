#include <sched.h>

#include "tests/decode/fixture.h"

#define ID ID_FIRST_FREE

TEST(each_batch_lists_its_threads_once)
{
	enum {
		RANGE = 9000
	};
	struct fixture f;
	uint64_t state = 3;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	for (unsigned events = 5000; events; events /= 3) {
		bool expected[RANGE] = { false };

		for (unsigned i = 0; i < events; i++) {
			struct task task = { "t", (int32_t)(test_random(&state) % RANGE) * 256 };
			int32_t waker = (int32_t)(test_random(&state) % 3) * 256;

			pages_add_waking(&f.pages, 1, waker, &task, 0);
			pages_add_marker(&f.pages, 1, 7 * 256, "a");
			expected[task.pid / 256] = expected[waker / 256] = expected[7] = true;
		}
		fixture_decode(&f);
		struct seen seen = decoder_seen(f.decoder);
		expected[0] = false;
		for (size_t i = 0; i < seen.tid_count; i++)
			expected[seen.tids[i] / 256] ^= true;
		ck_assert_ptr_null(memchr(expected, true, sizeof(expected)));
		decoder_forget_seen(f.decoder);
	}
	fixture_finish(&f);
}

static void observe(struct fixture *f, const char *group, const char *name, unsigned id,
		    const char *fields)
{
	struct format_text format = format_text(id, fields, NULL);
	struct event_spec spec = { group, name, span_of_text(format.text), EVENT_OBSERVED };

	assert_ok(decoder_add_event(fixture_decoder(f), &spec, &f->err), f->err);
}

static void add_task_event(struct fixture *f, unsigned id, int32_t pid, uint32_t other,
			   const char *text)
{
	struct record record;

	record_begin(&record, id, 7);
	record_add(&record, (uint32_t[]){ (uint32_t)pid, other, 20 | 32 << 16 }, 12);
	record_add_text(&record, text, 32);
	pages_add(&f->pages, 100, &record);
}

TEST(observed_events_report_changes_and_are_not_written)
{
	struct fixture f;
	const char *text = "";

	fixture_init(&f, KERNEL_64);
	f.options.report_task_changes = true;
	observe(&f, "task", "task_newtask", ID,
		"pid_t pid:-4;unsigned long clone_flags:4;int pad:4;char comm[16]:16;");
	observe(&f, "task", "task_rename", ID + 1, "char pad[12]:12;char newcomm[16]:16;");
	observe(&f, "sched", "sched_process_exec", ID + 2,
		"pid_t pid:-4;pid_t old_pid:-4;__data_loc char[] filename:4;");
	observe(&f, "sched", "sched_process_free", ID + 3,
		"pid_t pid:-4;int prio:-4;__data_loc char[] comm:4;");
	decoder_set_clock(f.decoder, FTRACE_CLOCK__FTRACE_CLOCK_LOCAL, 50, 60);
	add_task_event(&f, ID, 8, CLONE_VM, "sh");
	add_task_event(&f, ID, 9, CLONE_THREAD, "sh");
	add_task_event(&f, ID + 1, 0, 0, "a-name-that-is-too-long");
	add_task_event(&f, ID + 2, 8, 9, "/usr/local/bin/program");
	add_task_event(&f, ID + 3, 8, 120, "program");
	ck_assert_str_eq(fixture_events(&f), "");

	struct seen seen = decoder_seen(f.decoder);
	for (size_t i = 0; i < seen.change_count; i++) {
		const struct task_change *change = &seen.changes[i];

		ck_assert_uint_eq(change->time_ns, 110);
		text = test_format("%s%c %d %d %s\n", text, "PTRXF"[change->kind], change -> tid,
				   change -> actor, change -> path ?: change -> comm);
	}
	ck_assert_str_eq(text, "P 8 7 sh\nT 9 7 sh\nR 7 7 a-name-that-is-\n"
			       "X 8 9 /usr/local/bin/program\nF 8 7 program\n");
	fixture_finish(&f);
}

static const struct {
	const char *fields;
	uint64_t device; /* if the inode is reported */
	bool is_reported;
} inode_formats[] = {
	{ "u64 ino:8;dev_t dev:4;", 0x801, true },
	{ "unsigned long i_ino:8;unsigned int s_dev:4;", 0x801, true },
	{ "ino_t parent:8;dev_t other:4;", 0x801, true },
	{ "u64 ino:8;int len:4;", 0, true },
	{ "ino_t cgroup_ino:8;dev_t dev:4;" },
	{ "struct inode * inode:8;dev_t dev:4;" },
};

TEST_LOOP(inodes_are_recognised_by_name_before_their_device, ARRAY_SIZE(inode_formats))
{
	struct fixture f;
	struct record record;

	fixture_init(&f, KERNEL_64);
	f.options.report_inodes = true;
	fixture_add(&f, "fs/event", ID, inode_formats[_i].fields, NULL);
	record_begin(&record, ID, 7);
	record_add_number(&record, 5000000000, 8);
	record_add_number(&record, 8 << 20 | 1, 4);
	for (int batch = 0; batch < 2; batch++) {
		pages_add(&f.pages, 1, &record);
		pages_add(&f.pages, 2, &record);
		fixture_decode(&f);
		struct seen seen = decoder_seen(f.decoder);
		ck_assert_uint_eq(seen.inode_count, inode_formats[_i].is_reported);
		if (seen.inode_count) {
			ck_assert_uint_eq(seen.inodes[0].inode, 5000000000);
			ck_assert_uint_eq(seen.inodes[0].device, inode_formats[_i].device);
			ck_assert_int_eq(seen.inodes[0].tid, 7);
		}
		decoder_forget_seen(f.decoder);
	}
	fixture_finish(&f);
}
