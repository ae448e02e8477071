/* The ProducerPort service: what a program's frames ask for. */
#pragma once

#include "producers/relay/state.h"

void port_read_frame(struct relay_program *program, struct span frame);
/* Queues the answer of RELAY_SERVICE_LIST. */
void port_list_programs(const struct relay *relay, struct ipc_link *link);
