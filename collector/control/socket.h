/* What both ends of a recording's control socket share. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "protos/control.pb-c.h"

#define CONTROL_SUFFIX ".sock"
#define CONTROL_LARGEST_MESSAGE 16384

/*
 * A name is in the directory, or, if it starts with this, in the abstract namespace. That is for
 * machines with no writable runtime directory. Anyone can bind a name there, so names cannot be
 * foreseen, and a socket counts only if the user of this process listens on it.
 */
#define CONTROL_ABSTRACT "@tracetap/"

int control_bind(int socket_fd, int dir_fd, const char *name);
/* These never block on a non-blocking socket. An fd of -1 is none. Failures are -errno. */
int control_send(int socket_fd, const ProtobufCMessage *message, int fd);
int control_receive(int socket_fd, const ProtobufCMessageDescriptor *type, void *message_pointer,
		    int *fd);

/* Calls `visit`, if any, for each socket in the directory, and removes those of killed recordings.
 */
void control_survey(int dir_fd, void (*visit)(void *context, const char *name), void *context);
/* The same for our own abstract sockets that match the pattern, unless a directory is named. */
void control_survey_abstract(const char *pattern, void (*visit)(void *context, const char *name),
			     void *context);
/* A non-blocking connection, or -errno. */
int control_connect(int dir_fd, const char *name);
