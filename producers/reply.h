/* The frames that the service sends. Each answers a request, and is queued on the link. */
#pragma once

#include "producers/link.h"
#include "protos/wire.h"

#define REPLY_NUMBER_ROOM (WIRE_MAX_TAG + WIRE_MAX_VARINT)
#define REPLY_FIELDS_ROOM 1024 /* the most that `fields` may be */

/* `kind` is the field of IPCFrame that holds `body`. */
void reply_frame(struct ipc_link *link, uint64_t request, uint32_t kind, struct span body);
/* To a method call. */
void reply_success(struct ipc_link *link, uint64_t request, struct span fields);
void reply_failure(struct ipc_link *link, uint64_t request);
/* One more reply to GetAsyncCommand. The command's message is `fields` then `tail`. */
void reply_command(struct ipc_link *link, uint64_t request, uint32_t command, struct span fields,
		   struct span tail);

/* Begins a field whose bytes follow from elsewhere. */
static inline uint8_t *reply_put_length(uint8_t *out, uint32_t number, size_t length)
{
	return wire_put_varint(wire_put_tag(out, number, WIRE_BYTES), length);
}
