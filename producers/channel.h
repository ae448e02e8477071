/*
 * What the relay and its members say to each other. The relay is the process that holds the
 * producer socket, and the members are the recordings that share it. They trust each other.
 *
 * A member has one socket for notices, and a channel for each program. On a channel, a frame is a
 * byte for its kind and then its body. Ids there are the member's own: the relay keeps them apart.
 */
#pragma once

#include "producers/link.h"
#include "protos/shared_memory.h"

/* Services on the producer socket, for the relay's own user. The number is this file's version. */
#define RELAY_SERVICE_JOIN "TracetapRelay1.Join"
#define RELAY_SERVICE_HOLD "TracetapRelay1.Hold" /* as a member that gets no channels */
/* The answer is frames of TracingServiceState, and then an empty one. */
#define RELAY_SERVICE_LIST "TracetapRelay1.List"
#define RELAY_FIRST_PROGRAM_ID 2 /* in that list; 1 is left for the built-in sources */

/* It runs as `RELAY_PROGRAM SOCKET SERVICE`, with its first member and its socket open. */
#define RELAY_PROGRAM "tracetap-relay"
#define RELAY_MEMBER_FD 3
#define RELAY_LISTENER_FD 4

enum notice_kind {
	NOTICE_PROGRAM,	  /* with the channel's fd */
	NOTICE_CAUGHT_UP, /* the programs that were there before the member have all been sent */
	NOTICE_SHORTFALL,
	NOTICE_MISSED, /* a program came and went while the member took no notices */
	NOTICE_LAST,   /* answers a member that leaves: the relay is ending */
};

/* Small enough for a stream socket to take whole or not at all. */
struct relay_notice {
	uint32_t kind, uid;
	int32_t pid;
	char text[180];
};

enum channel_message {
	/* To the relay. These are the fields of GetAsyncCommandResponse, and carry its messages. */
	CHANNEL_START = 1,
	CHANNEL_STOP = 2,
	CHANNEL_FLUSH = 5,
	CHANNEL_SET_UP = 6,
	CHANNEL_CLEAR = 7,
	/* To the relay. */
	CHANNEL_MEMORY_SIZES, /* a pair: the config's size and page size */
	CHANNEL_SCRAPE,
	CHANNEL_SYNCED,
	CHANNEL_FINISH, /* asks for a last scrape, and then the end */

	/* To the member, with the bytes of the program's call. */
	CHANNEL_HELLO, /* its name */
	CHANNEL_REGISTER,
	CHANNEL_UNREGISTER,
	CHANNEL_TRIGGERS,
	CHANNEL_PATCH,
	/* To the member, with a pair. */
	CHANNEL_ADD_WRITER, /* writer, buffer */
	CHANNEL_END_WRITER,
	CHANNEL_STARTED, /* instance */
	CHANNEL_STOPPED,
	CHANNEL_FLUSHED,
	CHANNEL_LOST, /* events, enum producer_loss */
	/* To the member. */
	CHANNEL_CHUNK,	   /* a struct channel_chunk, then the payload */
	CHANNEL_SHORTFALL, /* text */
	CHANNEL_TAKES_COMMANDS,
	CHANNEL_INTRODUCED, /* it has heard all that the program said before the channel opened */
	CHANNEL_BAD_CHUNK,
	CHANNEL_SCRAPED,
	CHANNEL_SYNC,
	CHANNEL_END, /* without this, the end of the stream is a loss */
};

struct channel_pair {
	uint64_t first, second;
};

struct channel_chunk {
	struct shm_chunk_header header;
	uint8_t buffer_id; /* unless it is scraped */
	bool is_complete, is_scraped, is_last_chance;
};

#define CHANNEL_MOST_HEAD 1024

/* The body is `head` then `tail`. */
static inline void channel_queue(struct ipc_link *link, enum channel_message kind, struct span head,
				 struct span tail)
{
	uint8_t start[1 + CHANNEL_MOST_HEAD];

	start[0] = kind;
	if (head.size)
		memcpy(start + 1, head.data, head.size);
	link_queue(link, span_of(start, 1 + head.size), tail);
}

static inline void channel_queue_bytes(struct ipc_link *link, enum channel_message kind,
				       struct span body)
{
	channel_queue(link, kind, (struct span){ 0 }, body);
}

static inline void channel_queue_pair(struct ipc_link *link, enum channel_message kind,
				      uint64_t first, uint64_t second)
{
	struct channel_pair pair = { first, second };

	channel_queue_bytes(link, kind, span_of(&pair, sizeof(pair)));
}

static inline void channel_queue_bare(struct ipc_link *link, enum channel_message kind)
{
	channel_queue_bytes(link, kind, (struct span){ 0 });
}

/* Moves the front of a frame into `value`. False, with `value` unchanged, if it is too short. */
static inline bool channel_take(struct span *frame, void *value, size_t size)
{
	if (frame->size < size)
		return false;
	memcpy(value, frame->data, size);
	*frame = span_of(frame->data + size, frame->size - size);
	return true;
}

static inline struct channel_pair channel_pair_of(struct span body)
{
	struct channel_pair pair = { 0 };

	channel_take(&body, &pair, sizeof(pair));
	return pair;
}
