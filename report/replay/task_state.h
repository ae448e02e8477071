/* What the prev_state of a switch means, which depends on the kernel. */
#pragma once

#include "report/read/facts.h"
#include "report/replay/task_table.h"

struct state_codes {
	uint16_t preempted;
	bool is_old; /* before Linux 4.14 */
};

struct state_codes state_codes_of(const struct facts *facts);
enum thread_state state_of_code(struct state_codes codes, uint16_t prev_state);
/* The function in which a signal or a debugger has stopped it, or NULL. */
static inline const char *stopped_in(uint16_t prev_state)
{
	if (prev_state & 0x4)
		return "do_signal_stop";
	return prev_state & 0x8 ? "ptrace_stop" : NULL;
}

/* As ps spells it: "R", "R+", "S", "D" and so on. */
void state_spell(struct state_codes codes, uint16_t prev_state, char letters[16]);
