/* The recordings that the relay serves, and the turns that their programs take. */
#pragma once

#include "producers/relay/state.h"

void relay_init(struct relay *relay, struct loop *loop);
/* These take the fd. */
void relay_accept(struct relay *relay, int accepted);
struct relay_member *relay_add_member(struct relay *relay, int fd, bool takes_channels);
/* Ends every connection. A member that has not left is told nothing, and so counts a gap. */
void relay_release(struct relay *relay);
