/* Whole packets that would spoil a trace for others, and their harmless likenesses. */
#include "producers/validate.h"

#include "tests/producers/client.h"

#include "base/clock.h"
#include "protos/wire.h"

#define ROOM 256

enum {
	REALTIME = 1,
	MONOTONIC = 3,
	BOOTTIME = 6,
	OWN_CLOCK = 64,
	GLOBAL_CLOCK = 1000
};

static struct span number(uint32_t field, uint64_t value)
{
	uint8_t *start = test_keep(malloc(ROOM));

	return span_of(start, wire_put_number(start, field, value) - start);
}

static struct span joined(const struct span *parts)
{
	uint8_t *start = test_keep(malloc(ROOM));
	uint8_t *end = start;

	for (; parts->data; parts++)
		end = mempcpy(end, parts->data, parts->size);
	return span_of(start, end - start);
}

static struct span nested(uint32_t field, struct span body)
{
	uint8_t *start = test_keep(malloc(ROOM));

	return span_of(start, wire_put_bytes(start, field, body.data, body.size) - start);
}

#define FIELDS(...) joined(FRAGMENTS(__VA_ARGS__))
#define MESSAGE(field, ...) nested(field, FIELDS(__VA_ARGS__))
#define TEXT(field, text) nested(field, span_of_text(text))
#define READING(id, time) MESSAGE(1, number(1, id), number(2, time))

static enum packet_verdict verdict_on(struct span packet, enum privilege privilege)
{
	return validate_packet(&(struct validator){ 0 }, packet, privilege);
}

/* A stack sample whose one frame is in a mapping with these bounds. */
static struct span sample_in_mapping(uint64_t start, uint64_t end)
{
	return FIELDS(number(13, 1),
		      MESSAGE(12, MESSAGE(19, number(1, 1), number(4, start), number(5, end)),
			      MESSAGE(6, number(1, 1), number(3, 1)),
			      MESSAGE(7, number(1, 1), number(2, 1))),
		      MESSAGE(66, number(2, 7), number(3, 7), number(4, 1)));
}

static const struct span *spoilers(void)
{
	const struct span packets[] = {
		MESSAGE(62, number(1, 1U << 31)),
		MESSAGE(62, number(2, 1U << 31)),
		MESSAGE(62, number(1, 1), number(2, 1), number(8, 1U << 31)),
		MESSAGE(62, TEXT(1, "")),
		MESSAGE(66, number(1, 4096)),
		MESSAGE(135, MESSAGE(3, number(2, 4096))),
		FIELDS(number(13, 1), MESSAGE(12, MESSAGE(49, number(1, 1), number(2, 4096))),
		       MESSAGE(135, number(4, 1))),
		sample_in_mapping(2, 1),
		MESSAGE(72, TEXT(2, "not gzip")),
		MESSAGE(111, TEXT(1, "no database")),
		MESSAGE(117, number(1, 4096), number(3, 7), number(4, 3)),
		MESSAGE(118, number(1, 4096)),
		/* These leave the file readable, and wrong. */
		MESSAGE(2, MESSAGE(1, number(1, getpid()), TEXT(3, "impostor"))),
		MESSAGE(82, MESSAGE(4, MESSAGE(1, TEXT(1, "kept"), TEXT(2, "renamed")))),
		MESSAGE(6, READING(MONOTONIC, 1), READING(BOOTTIME, INT64_MAX / 2)),
		MESSAGE(6, READING(MONOTONIC, 1), READING(GLOBAL_CLOCK, 1)),
		MESSAGE(6, READING(MONOTONIC, UINT64_MAX), READING(OWN_CLOCK, 1)),
		MESSAGE(6, MESSAGE(1, number(1, REALTIME), number(4, 1000)), READING(OWN_CLOCK, 1)),
		MESSAGE(6, number(2, MONOTONIC)),
		MESSAGE(60, number(1, 0), MESSAGE(3, number(1, 7))),
		MESSAGE(89, number(1, 1)),
		MESSAGE(126, MESSAGE(1, TEXT(1, "tracetap.events_lost"), number(2, 0))),
		{ NULL, 0 },
	};

	return memcpy(test_keep(malloc(sizeof(packets))), packets, sizeof(packets));
}

static struct span instant_at(uint64_t monotonic_ns)
{
	return FIELDS(number(8, monotonic_ns), number(58, MONOTONIC),
		      MESSAGE(11, number(9, 3), number(11, 0), TEXT(23, "kept")));
}

TEST(spoilers_are_dropped_and_counted_and_the_rest_is_read_as_written)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad");
	struct client *good = client_join("good");
	uint64_t boot_ns = clock_boot_ns();
	int count = 0;

	client_write(good, 0, FRAGMENTS(instant_at(clock_ns(CLOCK_MONOTONIC))));
	for (const struct span *packet = spoilers(); packet->data; packet++, count++)
		client_write(bad, 0, FRAGMENTS(FIELDS(number(8, boot_ns), *packet)));
	client_close(bad);

	const char *summary = client_finish(good, &recorder);
	assert_contains(summary, test_format(" %d lost", count));
	assert_contains(summary, "'bad' were lost: its packets bear on the whole trace");
	assert_lacks(summary, "'good'");
	ck_assert_uint_eq(stats_in(TRACE)->invalid_packets, count);
	assert_rows(test_format("select s.name, abs(ts - %llu) < 6e10, t.type glob 'global*' from "
				"slice s join track t on track_id = t.id",
				(unsigned long long)boot_ns),
		    "kept,1,1");
}

TEST(what_programs_really_write_passes)
{
	const struct span packets[] = {
		MESSAGE(62, number(1, 5), number(2, 5), number(8, 5)),
		MESSAGE(66, number(1, 4095)),
		MESSAGE(135, MESSAGE(3, number(2, 4095))),
		sample_in_mapping(1, 1),
		MESSAGE(6, READING(MONOTONIC, 1),
			MESSAGE(1, number(1, OWN_CLOCK), number(3, 1), number(4, 1000))),
		MESSAGE(6, READING(BOOTTIME, 1), READING(GLOBAL_CLOCK, 1)),
		MESSAGE(60, number(1, 0), TEXT(2, "root")),
		MESSAGE(126, MESSAGE(1, TEXT(1, "build"), number(2, 7))),
		MESSAGE(9, MESSAGE(1, number(1, 7))),
		MESSAGE(200, number(1, 1)),
		TEXT(1500, "\xff"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(packets); i++)
		ck_assert_msg(verdict_on(packets[i], PRIVILEGE_ANY) == VERDICT_FINE, "%zu", i);
}

TEST(no_privilege_allows_a_value_that_aborts_the_importer)
{
	ck_assert(verdict_on(MESSAGE(117, number(1, 3)), PRIVILEGE_SYSTEM) == VERDICT_FINE);
	ck_assert(verdict_on(MESSAGE(117, number(1, -1)), PRIVILEGE_KERNEL) == VERDICT_MALFORMED);
	ck_assert(verdict_on(MESSAGE(118, number(1, 4096)), PRIVILEGE_KERNEL) == VERDICT_MALFORMED);
	ck_assert(verdict_on(MESSAGE(66, number(1, 4096), number(1, 0)), PRIVILEGE_KERNEL) ==
		  VERDICT_MALFORMED);
}

TEST(machine_clock_may_not_run_backwards_on_a_sequence)
{
	static const uint64_t times[] = { 5, 5, 4, 6 };
	struct validator validator = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		ck_assert_int_eq(validate_packet(&validator,
						 MESSAGE(6, READING(MONOTONIC, times[i]),
							 READING(OWN_CLOCK, 0)),
						 PRIVILEGE_ANY),
				 times[i] == 4 ? VERDICT_MALFORMED : VERDICT_FINE);
}

static const struct {
	const char *source, *filter, *values;
} choices[] = {
	{ "track_event", "", "1 4 " },
	{ "track_event", "producer_name_filter: 'app'", "1 2 4 " },
	{ "org.chromium.trace_metadata2", "", "1 2 4 " },
	{ "example.machine", "producer_name_regex_filter: 'a.*'", "1 2 3 4 " },
	{ "android.heapprofd", "", "1 2 3 4 " },
};

/* No value has a "!": a packet that nothing relies on is dropped without harm to its sequence. */
TEST_LOOP(config_decides_who_may_write_for_the_whole_trace, ARRAY_SIZE(choices))
{
	struct recorder recorder = recorder_start(
		TRACETAP, test_format("data_sources { config { name: '%s' } %s }" OFFER(""),
				      choices[_i].source, choices[_i].filter));
	struct client *client = client_connect("app");

	client_register(client, (DataSourceDescriptor){ .name = (char *)choices[_i].source });
	while (!client_command(client)->start_data_source)
		continue;
	client_write(client, 0,
		     FRAGMENTS(value_packet(1, 0), FIELDS(value_packet(2, 0), TEXT(72, "")),
			       FIELDS(value_packet(3, 0), TEXT(2, "")), value_packet(4, 0)));
	client_finish(client, &recorder);
	ck_assert_str_eq(values_in(TRACE), choices[_i].values);
}
