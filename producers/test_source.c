#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "producers/source.h"
#include "protos/wire.h"

#define LARGEST_MESSAGE (32 * MIB)
#define BYTES_PER_TURN (256 * KIB)
#define PACKET_OVERHEAD 32

/* std::minstd_rand0, which Perfetto's own test producer uses. */
#define RANDOM_MULTIPLIER 16807
#define RANDOM_MODULUS 2147483647

struct generator {
	struct test_source *owner;
	const TestConfig *config;
	struct sequence sequence;
	struct timer timer;
	uint32_t random;
	uint64_t unsent;
	uint64_t allowed; /* of those, how many may go before the next whole second */
	uint64_t began_ns;
};

struct test_source {
	struct source source;
	uint64_t flush_ticket; /* of a flush that waits for messages that are due */
	size_t count;
	struct generator generators[];
};

static struct test_source *test_of(struct source *source)
{
	return CONTAINER_OF(source, struct test_source, source);
}

static void write_message(struct generator *generator)
{
	size_t size = generator->config->message_size;
	uint8_t *out = sequence_reserve(&generator->sequence, size + PACKET_OVERHEAD);

	generator->random = (uint64_t)generator->random * RANDOM_MULTIPLIER % RANDOM_MODULUS;
	if (!out) {
		sequence_count_lost(&generator->sequence, 1);
		return;
	}

	size_t length_size = wire_varint_size(size + PACKET_OVERHEAD);
	uint8_t *event = wire_begin(out, FIELD_TracePacket_for_testing, length_size);
	out = wire_put_number(event, FIELD_TestEvent_seq_value, generator->random);
	if (size) {
		out = wire_put_varint(wire_put_tag(out, FIELD_TestEvent_str, WIRE_BYTES), size);
		memset(out, '.', size - 1);
		out[size - 1] = '\0';
		out += size;
	}
	wire_end(event, out, length_size);
	sequence_commit(&generator->sequence, out, 1);
}

static bool has_messages_due(const struct test_source *test)
{
	for (size_t i = 0; i < test->count; i++)
		if (test->generators[i].allowed)
			return true;
	return false;
}

static void allow_next_second(struct generator *generator)
{
	uint64_t rate = generator->config->max_messages_per_second;

	generator->allowed = rate ? MIN(rate, generator->unsent) : generator->unsent;
}

static uint64_t ms_to_next_second(const struct generator *generator)
{
	uint64_t elapsed_ms = (clock_ns(CLOCK_MONOTONIC) - generator->began_ns) / NS_PER_MS;

	return 1000 - elapsed_ms % 1000;
}

static void generate(void *context)
{
	struct generator *generator = context;
	struct test_source *test = generator->owner;

	if (!generator->allowed)
		allow_next_second(generator);
	for (size_t bytes = 0; generator->allowed && bytes < BYTES_PER_TURN;
	     bytes += generator->config->message_size + PACKET_OVERHEAD) {
		write_message(generator);
		generator->allowed--;
		generator->unsent--;
	}
	if (generator->unsent)
		timer_after(&generator->timer, test->source.env->loop,
			    generator->allowed ? 0 : ms_to_next_second(generator));
	if (test->flush_ticket && !has_messages_due(test)) {
		source_finished(&test->source, test->flush_ticket);
		test->flush_ticket = 0;
	}
}

static void begin_batch(struct generator *generator)
{
	generator->unsent += generator->config->message_count;
	if (timer_is_pending(&generator->timer))
		return;
	generator->began_ns = clock_ns(CLOCK_MONOTONIC);
	allow_next_second(generator);
	timer_after(&generator->timer, generator->owner->source.env->loop, 0);
}

static struct source *test_create(const struct source_env *env, struct error *err)
{
	AUTO_FREE struct test_source *test =
		calloc(1, sizeof(*test) + env->entry_count * sizeof(test->generators[0]));

	if (!test) {
		error_no_memory(err);
		return NULL;
	}
	test->source.env = env;
	for (size_t i = 0; i < env->entry_count; i++) {
		const DataSourceConfig *block = env->entries[i].config;
		const TestConfig *config = block->for_testing ?: block->for_testing_2018;
		struct generator *generator = &test->generators[test->count];

		if (!config)
			continue;
		if (config->message_size > LARGEST_MESSAGE) {
			error_say(err, EINVAL, "for_testing.message_size may be at most %s",
				  units_size(LARGEST_MESSAGE).text);
			return NULL;
		}
		*generator = (struct generator){
			.owner = test,
			.config = config,
			.timer = { .fire = generate, .context = generator },
			.random = config->seed % RANDOM_MODULUS ?: 1,
		};
		sequence_init(&generator->sequence, env->writer, env->entries[i].buffer);
		test->count++;
	}
	if (!test->count) {
		error_say(err, ENODEV, "it has no messages to send; add a for_testing block");
		return NULL;
	}
	return &TAKE(test)->source;
}

static void test_explain(struct source *source, FILE *out)
{
	const struct test_source *test = test_of(source);

	for (size_t i = 0; i < test->count; i++) {
		const TestConfig *config = test->generators[i].config;

		fprintf(out, "  %s messages of %s %s\n", units_count(config->message_count).text,
			units_size(config->message_size).text,
			config->send_batch_on_register ? "at the start" : "at each explicit flush");
	}
}

static int test_start(struct source *source, struct source_step step, struct error *err)
{
	struct test_source *test = test_of(source);

	(void)step, (void)err;
	for (size_t i = 0; i < test->count; i++)
		if (test->generators[i].config->send_batch_on_register)
			begin_batch(&test->generators[i]);
	return SOURCE_DONE;
}

static enum source_progress test_flush(struct source *source, struct flush_flags flags,
				       struct source_step step)
{
	struct test_source *test = test_of(source);

	for (size_t i = 0; i < test->count && flags.reason == FLUSH_EXPLICIT; i++)
		if (!test->generators[i].config->send_batch_on_register)
			begin_batch(&test->generators[i]);
	test->flush_ticket = has_messages_due(test) ? step.ticket : 0;
	return test->flush_ticket ? SOURCE_PENDING : SOURCE_DONE;
}

static enum source_progress test_stop(struct source *source, struct source_step step)
{
	struct test_source *test = test_of(source);
	uint64_t unsent = 0;

	(void)step;
	for (size_t i = 0; i < test->count; i++) {
		timer_cancel(&test->generators[i].timer);
		unsent += test->generators[i].unsent;
	}
	if (unsent)
		notes_add(source->env->notes, NOTE_REMARK,
			  "tracetap.test: the recording ended with %s messages still to send",
			  units_count(unsent).text);
	return SOURCE_DONE;
}

static void test_destroy(struct source *source)
{
	struct test_source *test = test_of(source);

	for (size_t i = 0; i < test->count; i++)
		timer_cancel(&test->generators[i].timer);
	free(test);
}

const struct source_type test_source_type = {
	.name = "tracetap.test",
	.create = test_create,
	.explain = test_explain,
	.start = test_start,
	.flush = test_flush,
	.stop = test_stop,
	.destroy = test_destroy,
};
