#include "kernel/decode/decoder_state.h"
#include "kernel/decode/record_head.h"

#define PID_OFFSET 4
#define WORDS_OFFSET 8
#define ENTER_WORDS 7
#define EXIT_WORDS 2
#define RECORD_SIZE(words) (WORDS_OFFSET + 8 * (words))
/* The id is field 1 of both messages, and the arguments or the result field 2. */
#define WORD_TAG(index) WIRE_TAG((index) ? 2 : 1, WIRE_VARINT)

/* As a varint, which takes two bytes for both. */
ALWAYS_INLINE uint32_t payload_tag(unsigned field)
{
	return spread28(WIRE_TAG(field, WIRE_BYTES)) | 0x80;
}

static bool has_layout(const struct event_plan *plan, unsigned field, size_t words)
{
	if (plan->shape != SHAPE_NUMBERS || plan->payload_tag != payload_tag(field) ||
	    plan->pid_offset != PID_OFFSET || plan->mentions.count || plan->steps.count != words)
		return false;
	for (size_t i = 0; i < words; i++) {
		const struct copy_step *step = &plan->steps.items[i];

		if (step->size != 8 || step->offset != RECORD_SIZE(i) || step->tag != WORD_TAG(i))
			return false;
	}
	return true;
}

bool syscall_patterns_add(struct syscall_patterns *patterns, const struct event_plan *plan,
			  size_t id)
{
	if (has_layout(plan, FIELD_FtraceEvent_sys_enter, ENTER_WORDS))
		patterns->enter_head = record_head(id, RECORD_SIZE(ENTER_WORDS));
	else if (has_layout(plan, FIELD_FtraceEvent_sys_exit, EXIT_WORDS))
		patterns->exit_head = record_head(id, RECORD_SIZE(EXIT_WORDS));
	else
		return false;
	patterns->room = MAX(patterns->room, plan->room);
	return true;
}

struct syscall_run {
	const uint8_t *at, *end;
	uint8_t *out;
	uint64_t time;
};

ALWAYS_INLINE uint8_t *put_word(uint8_t *out, uint8_t tag, uint64_t value)
{
	if (value < 0x80) {
		uint16_t field = (uint16_t)(value << 8 | tag);

		return mempcpy(out, &field, sizeof(field));
	}
	*out = tag;
	return put_varint(out + 1, value);
}

ALWAYS_INLINE bool take(struct decoder *decoder, unsigned field, size_t words,
			struct syscall_run *run)
{
	const uint8_t *record = run->at + RECORD_HEADER_SIZE;
	uint16_t tag = (uint16_t)payload_tag(field);
	uint8_t *event = run->out + 2;

	if (UNLIKELY(record + RECORD_SIZE(words) > run->end))
		return false;
	run->time += record_delta(run->at);
	run->at = record + RECORD_SIZE(words);
	bundle_prefetch(event);

	uint8_t *out = event_header_put(&decoder->header, &decoder->mentions, event, run->time,
					(int32_t)load32(record + PID_OFFSET));
	uint8_t *payload = (uint8_t *)mempcpy(out, &tag, sizeof(tag)) + 1;
	out = payload;
#pragma GCC unroll 7
	for (size_t i = 0; i < words; i++)
		out = put_word(out, WORD_TAG(i), load64(record + RECORD_SIZE(i)));

	/* Seven words and a header stay below 128 bytes. */
	payload[-1] = (uint8_t)(out - payload);
	event[-2] = WIRE_TAG(FIELD_FtraceEventBundle_event, WIRE_BYTES);
	event[-1] = (uint8_t)(out - event);
	run->out = out;
	return true;
}

const uint8_t *syscall_run_decode(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
				  uint64_t *time)
{
	const struct syscall_patterns *patterns = &decoder->syscall_patterns;
	const uint64_t enter_head = patterns->enter_head ?: UINT64_MAX;
	const uint64_t exit_head = patterns->exit_head ?: UINT64_MAX;
	struct bundle *bundle = &decoder->bundle;
	struct syscall_run run = { at, end, bundle->out, *time };
	uint32_t count = 0;

	if (bundle->room < patterns->room)
		return at;
	for (const uint8_t *last = run.out + (bundle->room - patterns->room); run.out <= last;
	     count++) {
		uint64_t head = record_head_at(run.at);

		if (head == enter_head
			    ? !take(decoder, FIELD_FtraceEvent_sys_enter, ENTER_WORDS, &run)
			    : head != exit_head ||
				      !take(decoder, FIELD_FtraceEvent_sys_exit, EXIT_WORDS, &run))
			break;
	}
	bundle->room -= (size_t)(run.out - bundle->out);
	bundle->out = run.out;
	bundle->events += count;
	bundle->cpu->records += count;
	if (count)
		bundle->last_event_ns = *time = run.time;
	return run.at;
}
