/* Which machine of a merged trace is read. The ids of two have nothing to do with each other. */
#pragma once

#include "report/read/names.h"

struct machine_choice {
	struct name_pool *names;
	const char *wanted; /* a name or an id; NULL for the first */
	struct map by_id;   /* of their names */
	uint32_t chosen;
	bool has_chosen;
	uint64_t foreign_packets; /* 0 if the user chose */
};

/* To find a machine by its name, it reads `fd` through and rewinds it. */
void machine_choice_init(struct machine_choice *choice, const char *wanted, int fd,
			 struct name_pool *names);
void machine_choice_clear(struct machine_choice *choice);
/* Whether to read a packet whose payload is the field `number`. */
bool machine_choice_admits(struct machine_choice *choice, uint32_t machine, uint32_t number,
			   struct span payload);
/* Refuses a machine that was not there, or says which others there are. */
void machine_choice_finish(const struct machine_choice *choice);
