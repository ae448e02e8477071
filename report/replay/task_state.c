#include "report/replay/task_state.h"

#include <stdlib.h>

enum {
	UNINTERRUPTIBLE = 0x2,
	EXITED = 0x30,
	OLD_DEAD = 0x40,
	OLD_NO_LOAD = 0x400,
};

/* By bit. */
#define LETTERS "SDTtXZPI"
#define OLD_LETTERS "SDTtXZxKWPN"

struct state_codes state_codes_of(const struct facts *facts)
{
	char *rest;
	unsigned long major = strtoul(name_text(facts->release), &rest, 10);
	unsigned long minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;

	/* Perfetto takes a trace that does not say for one of Linux 4.4, and so must this. */
	if (major < 4 || (major == 4 && minor < 8))
		return (struct state_codes){ 0x800, true };
	return major == 4 && minor < 14 ? (struct state_codes){ 0x1000, true }
					: (struct state_codes){ 0x100, false };
}

static unsigned sleep_bits(struct state_codes codes, uint16_t prev_state)
{
	return prev_state & ((1U << strlen(codes.is_old ? OLD_LETTERS : LETTERS)) - 1);
}

static bool is_old_idle(unsigned bits)
{
	return bits == (UNINTERRUPTIBLE | OLD_NO_LOAD);
}

enum thread_state state_of_code(struct state_codes codes, uint16_t prev_state)
{
	unsigned bits = sleep_bits(codes, prev_state);

	if (!bits)
		return prev_state & codes.preempted ? THREAD_PREEMPTED : THREAD_YIELDED;
	if (bits & (codes.is_old ? EXITED | OLD_DEAD : EXITED))
		return THREAD_DEAD;
	return bits & UNINTERRUPTIBLE && !is_old_idle(bits) ? THREAD_UNINTERRUPTIBLE
							    : THREAD_ASLEEP;
}

void state_spell(struct state_codes codes, uint16_t prev_state, char letters[16])
{
	const char *all = codes.is_old ? OLD_LETTERS : LETTERS;
	unsigned bits = sleep_bits(codes, prev_state);

	if (is_old_idle(bits)) {
		*letters++ = 'I';
	} else if (bits) {
		for (; bits; bits >>= 1, all++)
			if (bits & 1)
				*letters++ = *all;
	} else {
		*letters++ = 'R';
		if (prev_state & codes.preempted)
			*letters++ = '+';
	}
	*letters = '\0';
}
