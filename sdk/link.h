/* Frames on the producer socket. Nothing here blocks, and all of it needs the library's lock. */
#pragma once

#include "base/span.h"
#include "protos/shared_memory.h"

#define LINK_MAX_BODY (IPC_FRAME_LIMIT - IPC_FRAME_HEADER_SIZE)

/* Takes the fd, even when there is no memory and it fails. */
bool tracetap_link_open(int fd);
/* Forgets the fd without closing it. */
void tracetap_link_disown(void);
void tracetap_link_close(void);

/* Returns room for an IPCFrame of LINK_MAX_BODY bytes. It is queued by tracetap_link_end(). */
uint8_t *tracetap_link_begin(void);
void tracetap_link_end(const uint8_t *end);
/* Sends what the socket takes. */
void tracetap_link_send(void);
size_t tracetap_link_backlog(void);

/* Reads what has arrived. False once the connection is over. */
bool tracetap_link_receive(void);
/* The frame is borrowed until the next tracetap_link_receive(). */
bool tracetap_link_take_frame(struct span *frame);
/* The descriptor that came last, or -1. It stays open until tracetap_link_drop_fd(). */
int tracetap_link_received_fd(void);
void tracetap_link_drop_fd(void);
