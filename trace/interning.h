/*
 * Names that packets refer to by number, such as call stacks. They stay out of the buffers: each
 * block lists the ones that it mentions, and a file gets each of those once, ahead of the block.
 * The owner of the sequence writes no InternedData and never clears its state.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"
#include "trace/block.h"

struct sequence;
struct intern_table;

/* It is valid until the sequence's next commit, whose packet is taken to mention it. */
struct interned {
	uint64_t iid; /* unique in its table and field */

	struct intern_table *table;
	uint32_t field;
	uint32_t references; /* from blocks, other entries and the packet under way */
	uint64_t listed_in;  /* the serial of the block that last listed it */
	uint64_t written_in; /* the serial of the file that last got it */
	bool is_pending;
	uint32_t use_count, body_size;
	struct interned **uses; /* followed by the body */
};

/*
 * `first_fields` are encoded fields of a TracePacket, such as its defaults, that open the sequence
 * in every file. The sequence must stay where it is until its last commit.
 */
struct intern_table *intern_table_new(struct sequence *sequence, struct span first_fields,
				      struct error *err);
/* `field` is of InternedData, and `key` any bytes. Both calls may come inside a reservation. */
struct interned *intern_find(struct intern_table *table, uint32_t field, struct span key);
/*
 * For a key that was not found. `body` is the message without its iid, and `uses` are the entries
 * that it refers to. NULL: the table is full, or memory is; write the event without the name.
 */
struct interned *intern_add(struct intern_table *table, uint32_t field, struct span key,
			    struct span body, struct interned *const *uses, size_t use_count);

/* Keeps the field's iids of one byte for entries that prove common. Comes before its first entry.
 */
void intern_reserve_short_iids(struct intern_table *table, uint32_t field);
bool intern_has_short_iid(const struct intern_table *table, uint32_t field);
/* Gives one, while any is left, to the entry that was just added. */
void intern_shorten_iid(struct interned *entry);

/* The rest is for the writer, which owns the tables. */

/* Makes room for intern_commit. False: out of memory. */
bool intern_prepare_commit(struct intern_table *table, struct block *block);
/* The packet under way went into `block`, or nowhere if that is NULL. */
void intern_commit(struct intern_table *table, struct block *block);
/* Writes what the block mentions and the file with this serial lacks, while capturing. Returns
 * about how many bytes of that no file had before. */
size_t intern_write_mentions(const struct block *block, uint64_t file);
void intern_release_mentions(struct block *block);
/* Frees the table and those made before it. NULL is fine. */
void intern_tables_free(struct intern_table *newest);
