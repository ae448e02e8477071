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
/* As ps spells it: "R", "R+", "S", "D" and so on. */
void state_spell(struct state_codes codes, uint16_t prev_state, char letters[16]);
