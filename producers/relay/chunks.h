/* Copies a program's chunks out of its shared memory, each to the member that it is for. */
#pragma once

#include "producers/relay/state.h"

void chunks_add_writer(struct relay_program *program, uint64_t writer_id, uint64_t buffer_id);
void chunks_end_writer(struct relay_program *program, uint64_t writer_id);

/* Begins on a CommitDataRequest, which is borrowed until `is_committing` is false again. */
void chunks_commit(struct relay_program *program, struct span request);
void chunks_commit_some(struct relay_program *program);
/* Sends what is still in the shared memory for this member, and leaves it there. */
void chunks_scrape(struct relay_channel *channel, bool is_last_chance);
