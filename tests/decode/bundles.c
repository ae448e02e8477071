#include <inttypes.h>

#include "tests/decode/fixture.h"

static void use_buffer(struct fixture *f, enum buffer_policy policy, size_t size)
{
	buffer_init(writer_buffer(f->writer, 0), writer_pool(f->writer), policy, size);
}

static struct task task_numbered(uint64_t number)
{
	struct task task = { .pid = (int32_t)number + 1, .prio = 120 };

	snprintf(task.comm, sizeof(task.comm), "task-%u", (unsigned)number);
	return task;
}

/* One event at each time from 1 to `count`: switches among many tasks, markers and generic ones. */
static void add_mixed_events(struct fixture *f, unsigned count, unsigned marker_share)
{
	uint64_t state = count;
	struct record record;

	fixture_add_busy_events(f);
	fixture_add(f, "new/count", ID_FIRST_FREE, "u32 n:4;", NULL);
	for (unsigned time = 1; time <= count; time++) {
		struct task task =
			task_numbered(test_random(&state) % (time % 9000 < 6000 ? 5 : 300));

		if (test_random(&state) % 100 >= marker_share) {
			pages_add_switch(&f->pages, time, &task, time, &task);
		} else if (time % 2) {
			pages_add_marker(&f->pages, time, 7, "I|7|tick");
		} else {
			record_begin(&record, ID_FIRST_FREE, 7);
			record_add_number(&record, time, 4);
			pages_add(&f->pages, time, &record);
		}
	}
}

/* Each bundle's events are the ones right after the time that it gives for the bundle before. */
static uint64_t assert_bundles_are_chained(struct fixture *f, size_t max_size)
{
	struct trace_file *trace = trace_parse(fixture_bytes(f));
	uint64_t end = trace->packets.items[0]->ftrace_events->previous_bundle_end_timestamp;

	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;
		const FtraceEventBundle__CompactSched *sched = bundle->compact_sched;
		uint64_t time = 0;

		ck_assert(bundle->has_previous_bundle_end_timestamp && !bundle->lost_events);
		ck_assert_uint_eq(bundle->previous_bundle_end_timestamp, end);
		ck_assert_uint_le(trace_packet__get_packed_size(packet), max_size);
		for (size_t i = 0; sched && i < sched->n_switch_timestamp; i++) {
			struct task task = task_numbered((uint64_t)sched->switch_next_pid[i] - 1);

			time += sched->switch_timestamp[i];
			if (time != (uint64_t)sched->switch_prev_state[i] ||
			    strcmp(sched->intern_table[sched->switch_next_comm_index[i]],
				   task.comm) != 0)
				ck_abort_msg("wrong switch at %" PRIu64, time);
		}
		end += bundle->n_event + (sched ? sched->n_switch_timestamp : 0);
	}
	return end;
}

TEST_LOOP(bundles_split_without_losing_anything, 3)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	add_mixed_events(&f, 30000, (unsigned[]){ 0, 30, 100 }[_i]);
	fixture_decode(&f);
	ck_assert_uint_eq(assert_bundles_are_chained(&f, BLOCK_SIZE), 30000);
	ck_assert_uint_eq(trace_count_events(trace_load(FIXTURE_TRACE)), 30000);
	ck_assert_uint_eq(writer_totals(f.writer)->events, 30000);
	fixture_finish(&f);
}

TEST_LOOP(a_small_ring_keeps_the_newest_events_readable, 3)
{
	struct fixture f;
	size_t size = 4 * KIB << 2 * _i;

	fixture_init(&f, (struct kernel){ 8, 65536 });
	use_buffer(&f, BUFFER_RING, size);
	add_mixed_events(&f, 20000, 50);
	assert_contains(fixture_events(&f), " 7 count n=199");
	ck_assert_uint_eq(assert_bundles_are_chained(&f, size / 8 + 512), 20000);
	ck_assert_uint_gt(fixture_bytes(&f).size, size / 2);
	ck_assert_uint_le(fixture_bytes(&f).size, size);
	fixture_finish(&f);
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

TEST(a_refused_bundle_is_counted_and_marks_the_next)
{
	struct fixture f;
	struct block_slice slice;

	fixture_init(&f, KERNEL_64);
	use_buffer(&f, BUFFER_BACKLOG, 4 * KIB);
	add_mixed_events(&f, 2000, 100);
	fixture_decode(&f);
	uint64_t written = f.cpu.events_written;
	uint64_t last_ns = f.cpu.last_event_ns;
	ck_assert(written > 100 && written < 400);
	ck_assert_uint_eq(written + f.cpu.events_refused, 2000);
	ck_assert_uint_eq(writer_totals(f.writer)->events_refused, f.cpu.events_refused);

	pages_add_marker(&f.pages, 3000, 7, test_format("%900s", ""));
	fixture_decode(&f);
	while ((slice = writer_take(f.writer, 0, false)).block)
		block_release(slice.block);
	pages_add_marker(&f.pages, 5000, 7, "again");
	ck_assert_str_eq(fixture_events(&f), "lost\n5000 7 print buf=again\n");
	const TracePacket *packet = trace_load(FIXTURE_TRACE)->packets.items[0];
	ck_assert_uint_eq(packet->ftrace_events->previous_bundle_end_timestamp, last_ns);
	fixture_finish(&f);
}

TEST_LOOP(a_page_after_lost_events_starts_a_marked_bundle, 2)
{
	struct fixture f;

	fixture_init(&f, _i ? KERNEL_64 : KERNEL_32);
	fixture_add_busy_events(&f);
	pages_add_marker(&f.pages, 1, 7, "a");
	pages_turn(&f.pages, 5);
	pages_mark_loss(&f.pages);
	pages_add_marker(&f.pages, 5, 7, "b");
	fixture_decode(&f);
	pages_add_marker(&f.pages, 6, 7, "c");
	ck_assert_str_eq(fixture_events(&f),
			 "1 7 print buf=a\nlost\n5 7 print buf=b\n6 7 print buf=c\n");
	ck_assert_uint_eq(f.cpu.pages_after_loss, 1);
	fixture_finish(&f);
}

TEST(another_clock_is_related_to_boot_time)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.cpu.cpu = 255;
	fixture_add_busy_events(&f);
	decoder_set_clock(f.decoder, FTRACE_CLOCK__FTRACE_CLOCK_GLOBAL, 1000, 5000);
	pages_add_marker(&f.pages, 1200, 7, "I|7|tick");
	fixture_events(&f);
	fixture_finish(&f);
	ck_assert_str_eq(trace_query(FIXTURE_TRACE, "select ts, cpu from ftrace_event"),
			 "5200,255\n");
}

TEST(a_page_tells_how_full_it_was)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	fixture_decode(&f);
	pages_add_marker(&f.pages, 7, 7, "abc");
	pages_add_marker(&f.pages, 9, 7, "abc");
	decoder_begin(f.decoder, &f.cpu);
	struct page_summary summary = decoder_page(f.decoder, f.pages.bytes);
	decoder_end(f.decoder);
	ck_assert_uint_eq(summary.used, 48);
	ck_assert_uint_eq(summary.last_event_ns, 9);
	fixture_finish(&f);
}
