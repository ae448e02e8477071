/* The relay's members, its programs, and the channel between each two. */
#pragma once

#include <sys/socket.h>

#include "base/array.h"
#include "base/list.h"
#include "producers/channel.h"
#include "producers/memory.h"

#define RELAY_BEHIND (256 * KIB) /* so much unsent means that a member is not keeping up */
#define RELAY_MOST_SYNCS 64	 /* of one program, unanswered */

struct relay_member {
	struct relay *relay;
	unsigned index; /* its bit in the sets of members */
	int fd;
	struct watch watch;
	bool takes_channels, is_caught_up;
	bool awaits_room; /* for notices, so some programs may have no channel to it */
	bool has_missed;  /* one of those has gone since */
	bool is_slow;	  /* programs that start do not wait for it until it speaks again */
	/* Of its own, so that what it leaves unread is charged to no program. */
	struct user_limits limits;
	struct account *account;
	LIST_OF(relay_channel) channels;
	LIST_LINKS(relay_member) in_relay;
};

struct relay_channel {
	struct relay_member *member;
	struct relay_program *program; /* NULL once all that is left is to send the rest */
	struct ipc_link link;

	/* What is added to the member's ids, to keep them apart from the other members'. */
	uint64_t instance_base;
	uint16_t buffer_base;
	uint64_t flush_sent, flush_asked; /* the latest, by the program's id and the member's */
	ARRAY(uint64_t) instances;	  /* set up and not yet stopped, by the program's ids */

	bool is_served; /* the program has been asked to record for it */
	bool is_stuck;	/* it has been behind for long */
	bool wants_finish;
	uint64_t finish_at; /* how much the program had sent by then */
	unsigned scrapes_asked, syncs_owed;
	bool has_dropped;
	uint64_t events_dropped; /* and not yet reported */
	LIST_LINKS(relay_channel) in_member, in_program;
};

struct relay_writer {
	uint16_t buffer_id; /* the program's; 0 if unknown */
	uint16_t fragments_scraped;
	uint32_t chunk_scraped;
};

struct relay_source {
	uint64_t id;
	struct user_bytes descriptor;
};

/* What a connection has turned out to be. */
enum relay_role {
	ROLE_PROGRAM,
	ROLE_RECORDING,
	ROLE_HOLDER,
	ROLE_LISTER,
};

struct relay_program {
	struct relay *relay;
	struct ipc_link link;
	struct ucred peer;
	enum relay_role role;

	bool is_initialized, allows_scraping, has_memory_announced, has_too_many_sources;
	struct user_bytes name, version;
	struct memory_sizes hint;
	struct shm shm;
	uint64_t command_request;	    /* the id that commands answer, or 0 */
	ARRAY(struct relay_source) sources; /* for members that come later */
	struct user_bytes writers;	    /* of struct relay_writer, by id */

	LIST_OF(relay_channel) channels;
	uint64_t members_told;
	uint32_t channels_opened, served_count;
	uint64_t last_flush_id;

	bool is_committing;
	struct span commit, moves_left;
	uint64_t commit_request; /* to answer when it is done, or 0 */
	uint64_t syncs[RELAY_MOST_SYNCS];
	size_t sync_count;
	struct timer sync_deadline, stuck_deadline;

	LIST_LINKS(relay_program) in_all, in_runnable;
	bool is_runnable;
};

struct relay {
	struct loop *loop;
	struct user_limits limits;
	LIST_OF(relay_member) members;
	uint64_t members_present;
	struct relay_member *starter;
	void (*emptied)(struct relay *relay); /* the last member is leaving; may be NULL */
	LIST_OF(relay_program) programs, runnable;
	struct timer turn;
};

/* The program, or one of its channels, has something to do. */
static inline void relay_schedule(struct relay_program *program)
{
	struct relay *relay = program->relay;

	if (!program->is_runnable)
		LIST_APPEND(&relay->runnable, program, in_runnable);
	program->is_runnable = true;
	if (!timer_is_pending(&relay->turn))
		timer_after(&relay->turn, relay->loop, 0);
}

#define FOR_EACH_CHANNEL(channel, program)                                      \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                        \
	for (struct relay_channel *channel = (program)->channels.first, *next_; \
	     (channel) && (next_ = (channel)->in_program.next, true); (channel) = next_)
