/* What both ends of a recording's control socket share. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "protos/control.pb-c.h"

#define CONTROL_SUFFIX ".sock"
#define CONTROL_LARGEST_MESSAGE 16384

/* By way of the directory's fd, which is short and already checked. */
struct sockaddr_un control_address(int dir_fd, const char *name);
/* These never block on a non-blocking socket. An fd of -1 is none. Failures are -errno. */
int control_send(int socket_fd, const ProtobufCMessage *message, int fd);
int control_receive(int socket_fd, const ProtobufCMessageDescriptor *type, void *message_pointer,
		    int *fd);

/* Calls `visit`, if any, for each recording's socket, and removes those of killed recordings. */
void control_survey(int dir_fd, void (*visit)(void *context, const char *name), void *context);
/* A non-blocking connection, or -errno. */
int control_connect(int dir_fd, const char *name);
