/* One connection to the producer socket, and the pace at which it is read. */
#pragma once

#include "producers/relay/state.h"

/* Takes the fd and the account's connection. NULL: out of memory. */
struct relay_program *program_new(struct relay *relay, struct account *account, int fd,
				  struct ucred peer);
/* Does one small step. After LINK_CLOSED it has gone, or its role has changed: free it. */
enum link_progress program_work(struct relay_program *program);
/* Its members get what is left in its shared memory. */
void program_free(struct relay_program *program);
