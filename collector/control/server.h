/* A recording's control socket, and its claim to a name. No client can hold up the loop. */
#pragma once

#include "base/loop.h"
#include "collector/control/socket.h"

struct control_server;
struct control_call;

/* Gets the request, and the fd that came with it to take or leave. Must lead to one reply. */
typedef void (*control_handler)(void *context, struct control_call *call,
				const ControlRequest *request, int *fd);

struct control_server *control_server_new(struct loop *loop, control_handler handler, void *context,
					  struct error *err);
/* Holds `name` among the running recordings' names of this `kind`. EEXIST: another has it. */
int control_server_claim(struct control_server *server, const char *kind, const char *name,
			 struct error *err);
/* Removes the socket and gives up the names. Calls that are under way can still be answered. */
void control_server_withdraw(struct control_server *server);
void control_server_free(struct control_server *server); /* NULL is fine */

/* Ends the call. */
void control_reply(struct control_call *call, const ControlReply *reply);
/* Has `gone` called, with the room, if the client leaves before the reply. */
void control_call_on_hangup(struct control_call *call, void (*gone)(void *room));
/* Room for the handler's own state, which lives as long as the call. */
#define CONTROL_CALL_ROOM (8 * sizeof(void *))
void *control_call_room(struct control_call *call);
