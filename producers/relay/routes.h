/* Opening and closing channels, and passing a member's commands on to the program. */
#pragma once

#include "producers/relay/state.h"

/* Each member has 256 of a program's buffer ids. */
#define BUFFER_BASE(id) ((id) & ~(uint64_t)UINT8_MAX)
#define BUFFER_OF_GONE_MEMBER UINT16_MAX

/* Takes nothing. False: the member is not taking notices now, or has gone. */
bool member_notify(struct relay_member *member, struct relay_notice notice, int fd);

/* Gives the member a channel to the program, unless it has had one or `awaits_room`. */
void route_open(struct relay_member *member, struct relay_program *program);
/* Stops what the program records for it. The channel goes once it has sent what it holds. */
void route_end(struct relay_channel *channel);
/* The same, at once, for a member that is not listening. */
void route_drop(struct relay_channel *channel);

/* By one of the program's ids. NULL if that member has gone. */
struct relay_channel *route_of_buffer(const struct relay_program *program, uint64_t buffer_id);
struct relay_channel *route_of_instance(const struct relay_program *program, uint64_t instance_id);
void routes_broadcast(struct relay_program *program, enum channel_message kind, struct span body);
/* Tells the members that the program records for. The text follows its name. */
void routes_note(struct relay_program *program, const char *text);

/* Does what the member asks, up to one read's worth. It may end the channel. */
void route_receive(struct relay_channel *channel);
