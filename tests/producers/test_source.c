/* tracetap.test, and the accounts of buffers that it fills. */
#include "tests/producers/client.h"

#include "base/clock.h"
#include "base/units.h"

#define MESSAGES(buffer, fields)                                                     \
	" data_sources { config { name: 'tracetap.test' target_buffer: " #buffer " " \
	"for_testing { " fields " } } }"
#define AT_START "send_batch_on_register: true "

static uint32_t next_value(uint32_t value)
{
	return (uint64_t)value * 16807 % 2147483647;
}

struct run {
	unsigned first, count; /* places in the number sequence, from 0 */
	size_t bytes;
};

/* The messages of one size must be an unbroken stretch of the sequence from this seed. */
static struct run run_in(const char *path, uint32_t seed, size_t message_size)
{
	struct trace_file *trace = trace_load(path);
	uint32_t value = next_value(seed);
	struct run run = { 0 };

	TRACE_FOR_EACH(packet, trace) {
		const TestEvent *event = packet->for_testing;

		if (!event || strlen(event->str) + 1 != message_size)
			continue;
		for (; !run.count && value != event->seq_value && run.first < 100000; run.first++)
			value = next_value(value);
		if (value != event->seq_value)
			ck_abort_msg("message %u is out of sequence", run.first + run.count);
		value = next_value(value);
		run.count++;
		run.bytes += message_size;
	}
	return run;
}

static const char *record(const char *config)
{
	struct recorder recorder = recorder_start(TRACETAP, config);

	return recorder_stop(&recorder);
}

/* The C++ standard gives this 10,000th value for minstd_rand0. */
TEST(numbers_are_those_of_minstd_rand0)
{
	assert_contains(record(MESSAGES(0, AT_START "message_count: 10000 message_size: 8")),
			"10,000 events, 0 lost");

	const char *values = values_in(TRACE);
	ck_assert(span_starts_with(span_of_text(values), "16807 282475249 "));
	ck_assert_str_eq(values + strlen(values) - 12, " 1043618065 ");
	trace_assert_imports_cleanly(TRACE);
}

TEST_LOOP(seed_and_size_are_honoured, 3)
{
	size_t size = (size_t[]){ 5, 4096, 3 * MIB }[_i];

	record(test_format(MESSAGES(0, AT_START "message_count: 3 seed: 42 message_size: %zu"),
			   size));

	struct run run = run_in(TRACE, 42, size);
	ck_assert(run.first == 0 && run.count == 3);
}

TEST(without_send_batch_on_register_each_flush_sends_a_batch)
{
	assert_contains(record(MESSAGES(0, "message_count: 2")), " 0 events");

	struct recorder recorder = recorder_start(TRACETAP, MESSAGES(0, "message_count: 2"));
	shell_ok("tracetap flush && tracetap flush");
	recorder_stop(&recorder);
	ck_assert_str_eq(values_in(TRACE), "16807 282475249 1622650073 984943658 ");
}

static unsigned snapshot_count(void)
{
	shell_ok("tracetap snapshot -o snapshot");
	return run_in("snapshot", 1, 8).count;
}

TEST(rate_is_never_exceeded)
{
	uint64_t began = clock_boot_ns();
	struct recorder recorder = recorder_start(
		TRACETAP,
		MESSAGES(0, AT_START
			 "message_count: 1000 max_messages_per_second: 10 message_size: 8"));

	while (snapshot_count() < 20)
		usleep(200000);
	assert_contains(recorder_stop(&recorder), "messages still to send");
	ck_assert_uint_le(run_in(TRACE, 1, 8).count,
			  10 * (1 + (clock_boot_ns() - began) / NS_PER_S));
}

TEST(oversized_message_is_refused)
{
	test_write_file("config.pbtxt",
			"buffers { size_kb: 64 }" MESSAGES(0, "message_size: 999999999"));

	struct outcome outcome = shell("tracetap -c config.pbtxt -o " TRACE);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "message_size may be at most 32");
}

TEST(each_buffer_keeps_its_own_accounts)
{
	const char *summary =
		record("buffers { size_kb: 256 } buffers { size_kb: 256 fill_policy: DISCARD } "
		       "buffers { size_kb: 256 }" MESSAGES(0, AT_START
							   "message_count: 5000 message_size: 500")
			       MESSAGES(1, AT_START "message_count: 5000 message_size: 501 seed: 2")
				       MESSAGES(2, AT_START
						"message_count: 100 message_size: 502 seed: 3"));
	struct run ring = run_in(TRACE, 1, 500);
	struct run discard = run_in(TRACE, 2, 501);
	TraceStats__BufferStats **stats = stats_in(TRACE)->buffer_stats;

	ck_assert_uint_eq(ring.first + ring.count, 5000);
	ck_assert(ring.bytes > 200 * KIB && ring.bytes <= 256 * KIB);
	assert_contains(summary, test_format("with %s events, were overwritten",
					     units_count(ring.first).text));
	ck_assert_uint_eq(stats[0]->chunks_written, 5000);
	ck_assert_uint_eq(stats[0]->bytes_written,
			  stats[0]->bytes_overwritten + stats[0]->bytes_read);

	ck_assert_uint_eq(discard.first, 0);
	ck_assert(discard.bytes > 240 * KIB && discard.bytes <= 256 * KIB);
	assert_contains(summary, test_format("with %s events were lost: buffer 1 filled up",
					     units_count(5000 - discard.count).text));
	ck_assert_uint_eq(stats[1]->chunks_discarded, 5000 - discard.count);

	ck_assert_uint_eq(run_in(TRACE, 3, 502).count, 100);
	ck_assert(stats[2]->bytes_overwritten == 0 && stats[2]->chunks_discarded == 0);
}

TEST(message_larger_than_its_ring_is_counted_as_lost)
{
	assert_contains(record("buffers { size_kb: 64 }" MESSAGES(
				0, AT_START "message_count: 2 message_size: 100000")
				       MESSAGES(0, AT_START "message_count: 1 message_size: 8")),
			" 2 lost");
	ck_assert_str_eq(values_in(TRACE), "16807 ");
}

TEST(stream_holds_more_than_its_buffer)
{
	struct recorder recorder =
		recorder_start(TRACETAP, "buffers { size_kb: 256 } write_into_file: true" MESSAGES(
						 0, "message_count: 200 message_size: 1000"));

	for (int i = 0; i < 5; i++)
		shell_ok("tracetap flush");
	assert_contains(recorder_stop(&recorder), " 0 lost");

	struct run run = run_in(TRACE, 1, 1000);
	ck_assert(run.first == 0 && run.count == 1000);
}
