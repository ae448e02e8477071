/* The service's end of Perfetto's IPC: calls come out of frames, and replies go onto the link. */
#pragma once

#include "producers/link.h"
#include "protos/wire.h"

#define IPC_NUMBER_ROOM (WIRE_MAX_TAG + WIRE_MAX_VARINT)
#define IPC_MOST_HEAD 2048 /* of a reply */

struct ipc_call {
	uint64_t request;
	struct span args;
	bool wants_reply; /* a method that answers for itself clears this */
};

struct ipc_method {
	const char *name;
	/* False refuses the call. Otherwise it gets an empty reply, if it still wants one. */
	bool (*run)(void *owner, struct ipc_call *call);
};

struct ipc_service {
	const char *name;
	const struct ipc_method *methods; /* a method's id is its place here, from 1 */
	size_t method_count;
	/* These may be NULL. False refuses the call, or the name of another service. */
	bool (*allows)(void *owner, const struct ipc_method *method);
	bool (*bind_other)(void *owner, struct span name);
};

/* Acts on one frame, and ignores one that makes no sense. */
void ipc_serve(const struct ipc_service *service, void *owner, struct ipc_link *link,
	       struct span frame);

/* The reply's message is `head` then `tail`. */
void ipc_reply(struct ipc_link *link, uint64_t request, bool has_more, struct span head,
	       struct span tail);
void ipc_reply_empty(struct ipc_link *link, uint64_t request);
void ipc_refuse(struct ipc_link *link, uint64_t request);

/* Gives a call its one reply now, unless it wants none. */
static inline bool ipc_answer(struct ipc_link *link, struct ipc_call *call, struct span head,
			      struct span tail)
{
	if (call->wants_reply)
		ipc_reply(link, call->request, false, head, tail);
	call->wants_reply = false;
	return true;
}

/* Puts off the reply. Returns the request to answer, or 0 if it wants none. */
static inline uint64_t ipc_defer(struct ipc_call *call)
{
	uint64_t request = call->wants_reply ? call->request : 0;

	call->wants_reply = false;
	return request;
}

/* Begins a field whose bytes follow from elsewhere. */
static inline uint8_t *ipc_put_length(uint8_t *out, uint32_t number, size_t length)
{
	return wire_put_varint(wire_put_tag(out, number, WIRE_BYTES), length);
}
