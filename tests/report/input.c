#include <libdeflate.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "report/report.h"
#include "tests/report/fixture.h"
#include "tests/report/simulation.h"

enum packing {
	ZLIB,
	GZIP,
	ZSTD,
	PACKINGS
};

static struct span simulated(uint64_t events, bool is_compact)
{
	struct simulation sim = { fopen("t.pftrace", "we"), 1, events, 4, 16, 50, is_compact };
	size_t size;

	sim_run(&sim);
	free(sim.threads);
	ck_assert_int_eq(fclose(sim.out), 0);

	const char *bytes = test_read_file("t.pftrace", &size);
	return span_of(bytes, size);
}

static struct span packed(struct span plain, enum packing packing)
{
	struct libdeflate_compressor *deflate = libdeflate_alloc_compressor(1);
	size_t room = MIN(plain.size, 8 * MIB) + KIB;
	uint8_t *out = test_keep(malloc(room));
	size_t size = packing == ZSTD ? ZSTD_compress(out, room, plain.data, plain.size, 1)
				      : (packing == GZIP ? libdeflate_gzip_compress
							 : libdeflate_zlib_compress)(
						deflate, plain.data, plain.size, out, room);

	libdeflate_free_compressor(deflate);
	ck_assert(size > 0 && size <= room);
	return span_of(out, size);
}

static struct span packet_of(uint32_t number, struct span payload)
{
	uint8_t *bytes = test_keep(malloc(payload.size + 32));
	uint8_t *body = wire_begin(bytes, FIELD_Trace_packet, 4);
	uint8_t *end = wire_put_bytes(body, number, payload.data, payload.size);

	wire_end(body, end, 4);
	return span_of(bytes, (size_t)(end - bytes));
}

static struct span packed_packet(struct span packets, enum packing packing)
{
	return packet_of(packing == ZSTD ? FIELD_TracePacket_zstd_compressed_packets
					 : FIELD_TracePacket_compressed_packets,
			 packed(packets, packing));
}

static void append(const char *path, struct span bytes, int times)
{
	AUTO_FILE FILE *out = fopen(path, "ae");

	while (times--)
		fwrite(bytes.data, 1, bytes.size, out);
}

/* The command's stdout but for the first line, which has the file's size. */
static const char *body_of(const char *command)
{
	struct outcome outcome = shell("%s", command);

	ck_assert_str_eq(outcome.err, "");
	return strchr(outcome.out, '\n');
}

static void assert_refused(const char *command, const char *cause)
{
	struct outcome outcome = shell("%s", command);

	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(outcome.out, "");
	assert_contains(outcome.err, cause);
}

TEST_LOOP(compressed_packets_read_like_plain_ones, PACKINGS)
{
	append("packed", packed_packet(simulated(5000, true), _i), 1);
	ck_assert_str_eq(body_of("tracetap report packed"), body_of("tracetap report t.pftrace"));
}

TEST_LOOP(whole_file_may_be_compressed, 2)
{
	enum packing packing = _i ? ZSTD : GZIP;
	struct span plain = simulated(20000, false);

	/* In two parts, as `cat a.gz b.gz` makes it. */
	append("packed", packed(span_of(plain.data, 1001), packing), 1);
	append("packed", packed(span_of(plain.data + 1001, plain.size - 1001), packing), 1);
	ck_assert_str_eq(body_of("tracetap report packed"), body_of("tracetap report t.pftrace"));
	shell_ok("head -c -9000 packed >t.pftrace");

	json_t *report = report_json("");
	assert_json(report, "trust", "{'truncated': true, 'complete': false}");
	ck_assert_int_gt(number_at(report, "trace/events"), 10000);
}

/* Large enough to spill from memory into the temporary file. */
TEST(pipe_reads_like_a_file)
{
	ck_assert_uint_gt(simulated(150000, false).size, 5 * MIB);

	const char *expected = body_of("tracetap report t.pftrace");
	ck_assert_str_eq(body_of("cat t.pftrace | tracetap report -"), expected);
	ck_assert_str_eq(body_of("TMPDIR=/nowhere tracetap report <t.pftrace"), expected);
	assert_refused("cat t.pftrace | TMPDIR=/nowhere tracetap report", "set TMPDIR");
}

/* How many events there are in `bytes`, or -1 if it is refused. */
static long count_events(struct span bytes, bool *is_truncated)
{
	struct error err;
	long count = 0;

	test_write_bytes("part", bytes.data, bytes.size);

	AUTO_FILE FILE *file = fopen("part", "re");
	struct reader *reader = reader_open(fileno(file), &(struct reader_options){ 0 }, &err);
	if (!reader)
		return -1;

	struct replay *replay = replay_new(reader, false);
	for (const struct step *step; (step = replay_next(replay));)
		count += step->event->type != NULL;
	*is_truncated = reader->totals.is_truncated;
	replay_free(replay);
	reader_free(reader);
	return count;
}

TEST(every_cut_gives_the_whole_packets)
{
	struct span rest = simulated(300, true);
	const uint8_t *start = rest.data;
	struct wire_field packet;
	long whole = -1;
	bool is_truncated = false;

	for (size_t size = 0; wire_take_field(&rest, &packet); size++) {
		for (; start + size < rest.data; size += size % 64 < 8 ? 1 : 7) {
			ck_assert_int_eq(count_events(span_of(start, size), &is_truncated), whole);
			ck_assert(is_truncated || whole < 0);
		}
		size = (size_t)(rest.data - start);
		whole = count_events(span_of(start, size), &is_truncated);
		ck_assert(!is_truncated);
	}
	ck_assert_int_eq(whole, 300);
}

TEST(truncated_trace_succeeds_with_a_warning)
{
	simulated(5000, true);

	struct outcome outcome = shell("head -c 20000 t.pftrace | tracetap report");
	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "warning: the trace is truncated after byte");
	assert_contains(outcome.out, "problem: the trace is truncated");
	assert_contains(outcome.out, "Processes");
}

TEST(damage_costs_only_its_packet)
{
	struct span plain = simulated(500, true);

	shell_ok("rm t.pftrace");
	append("t.pftrace", packet_of(FIELD_TracePacket_compressed_packets, span_of_text("junk")),
	       1);
	append("t.pftrace", packed_packet(packed_packet(plain, ZSTD), ZSTD), 1);
	append("t.pftrace", span_of_text("\n\2\377\377"), 1);
	append("t.pftrace", plain, 1);
	append("t.pftrace", span_of_text("\n\377\377\377\377\7"), 1);
	assert_json(
		report_json(""), "",
		"{'trace': {'events': 500}, 'trust': {'damaged_packets': 3, 'truncated': true}}");
}

TEST(damaged_bundle_is_counted_once)
{
	write_trace(ON_CPU(0, SWITCH(1, 0, 0, 10) "compact_sched { switch_timestamp: 2 }"),
		    PACKET("ftrace_events { " SWITCH(3, 10, 0, 0) "}"));
	assert_json(report_json("--pid 10"), "",
		    "{'trace': {'events': 2}, 'trust': {'damaged_packets': 1}}");
}

TEST_LOOP(readers_agree_with_the_bytewise_ones, 4)
{
	uint64_t seed = (uint64_t)_i;

	for (int round = 0; round < 100000; round++) {
		uint8_t bytes[16];
		struct span quick = span_of(bytes, test_random(&seed) % sizeof(bytes));
		struct span plain = quick;
		struct wire_field a, b;

		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)(test_random(&seed) >>
					     (test_random(&seed) % 4 ? 56 : 60)) |
				   (i && _i % 2 && test_random(&seed) % 2 ? 0x80 : 0);

		bool is_taken = wire_take_field(&quick, &a);
		if (is_taken != wire_take_field_bytewise(&plain, &b) || quick.data != plain.data ||
		    quick.size != plain.size ||
		    (is_taken && (a.number != b.number || a.value != b.value ||
				  a.bytes.size != b.bytes.size || a.bytes.data != b.bytes.data)))
			ck_abort_msg("they differ in round %d", round);
	}
}

TEST(what_is_no_trace_is_refused)
{
	assert_refused("tracetap report /dev/null", "not a Perfetto trace: it is empty");
	assert_refused("tracetap dump /dev/zero", "/dev/zero: not a Perfetto trace");
	assert_refused("tracetap report /bin/sh", "not a Perfetto trace");
	assert_refused("yes '' | tracetap report", "stdin: not a Perfetto trace");
	assert_refused("(echo; seq 1000) | tracetap report", "not a Perfetto trace");
	assert_refused("seq 1000 | gzip | tracetap report", "not a Perfetto trace");
	assert_refused("echo '{\"traceEvents\": []}' | tracetap report", "it looks like JSON");
	assert_refused("tracetap report .", "Is a directory");
	assert_refused("tracetap report absent", "open absent: No such file");
}

static struct span zeros(size_t size)
{
	return span_of(test_keep(calloc(1, size)), size);
}

TEST_LOOP(packet_that_inflates_too_far_is_refused, PACKINGS)
{
	append("bomb", packed_packet(zeros(LIMIT_PACKET_BYTES + 1), _i), 1);
	assert_refused("tracetap report bomb", "inflates past the limit of 64.0 MiB");
}

TEST_LOOP(trace_that_inflates_too_far_is_refused, 2)
{
	struct span packet = packet_of(FIELD_TracePacket_synchronization_marker, zeros(MIB));

	append("bomb", _i ? packed(packet, ZSTD) : packed_packet(packet, ZSTD), 10000);
	assert_refused("tracetap report bomb", "inflates past the limit of 256 MiB plus 250 times");
}
