/* A client of the producer socket, for short exchanges. It blocks, for a few seconds at most. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* A socket whose sends and receives give up after a while, or -errno. */
int caller_connect(const char *socket_name);
void caller_limit_waits(int fd);
/* `frame` is put in `room`. ECONNRESET: the service has hung up. */
int caller_receive(int fd, uint8_t *room, size_t room_size, struct span *frame);
/* `reply` is the BindServiceReply, in `room`. ENOENT: there is no such service. */
int caller_bind(int fd, const char *service, uint8_t *room, size_t room_size, struct span *reply);

/* Returns once the service, tracetap or traced, has heard them. */
int caller_fire_triggers(const char *socket_name, char *const *names, size_t count,
			 struct error *err);
