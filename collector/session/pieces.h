/* A stream's files: one, or the pieces of a rotation. The stream decides when they get what. */
#pragma once

#include "collector/session/backlog.h"
#include "collector/session/metadata.h"
#include "collector/session/saved.h"
#include "collector/session/size_limit.h"

/* Beyond this, blocks wait in their buffer, where its ceiling applies. */
#define MOST_IN_FLIGHT (2 * BLOCK_SIZE)

struct pieces_options {
	struct target *target; /* moved into the first piece; NULL: files of `series` */
	struct series *series;
	uint64_t rotate_size, rotate_time_ms; /* either needs `series` */
	/* They take no more: a limit is reached, or writing has failed. */
	void (*ended)(void *context, const struct error *failure);
	/* One of the pieces_are and pieces_need answers may be about to change. */
	void (*changed)(void *context);
	void *context;
};

/* One file. It takes data, then waits for a flush to learn all its names, then is closed. */
struct piece {
	struct pieces *owner;
	struct output *output;
	struct file_state file;
	struct completion named; /* closes it */
	uint64_t events;
	struct file_contents contents;
	bool is_closed;
	struct piece *older;
};

struct pieces {
	struct metadata *metadata;
	const struct session_env *env;
	struct writer *writer;
	struct pieces_options options;
	struct size_limit limit;
	struct backlog backlog;
	struct timer upkeep_timer; /* the stream's work, which an output's progress calls for too */
	struct piece *newest;
	struct piece *current; /* the one that takes data; NULL after pieces_close_last */
	unsigned count;
	bool has_ended;
	struct saved saved;
};

void pieces_init(struct pieces *pieces, struct metadata *metadata,
		 const struct pieces_options *options, struct timer upkeep_timer);
void pieces_clear(struct pieces *pieces); /* abandons what is unwritten */
void pieces_end(struct pieces *pieces, const struct error *failure); /* NULL: it is at a limit */

/* Makes a new piece the current one. */
int pieces_open(struct pieces *pieces, struct error *err);
/* Gives it a buffer's oldest block. */
void pieces_take_data(struct pieces *pieces, unsigned buffer);
/* Gives a single file the names that the writer keeps. */
void pieces_take_names(struct pieces *pieces, bool even_open_block);
/* Gives a rotated piece the names that its data so far mentions. */
void pieces_describe(struct pieces *pieces);
/* If the config asks for it, what the current piece has been given goes on to the disk. */
void pieces_make_durable(struct pieces *pieces);
/* May have to be called again at the next upkeep. */
void pieces_close_last(struct pieces *pieces);
/* Tells of their failures, and lets go of those that are complete. */
void pieces_check_outputs(struct pieces *pieces);

bool pieces_are_open(const struct pieces *pieces);
bool pieces_need_sources(const struct pieces *pieces);
uint64_t pieces_bytes(const struct pieces *pieces);

int pieces_check_copyable(const struct pieces *pieces, struct error *err);
/* After stream_sync, sets up a snapshot: the file so far as its prefix, and a tail. */
int pieces_copy(struct pieces *pieces, struct output_options *options, slice_list *tail,
		struct error *err);
