/* When a stream's file is full: max_file_size_bytes for a single one, --rotate-size for a piece. */
#pragma once

#include "collector/output/output.h"

#define LEAST_TAIL_ROOM (2 * KIB)

/* What a file has been given so far. */
struct file_contents {
	uint64_t name_bytes;	 /* before compression */
	uint64_t repeated_bytes; /* of those, the ones that one whole file would not have held */
	uint64_t describe_at;	 /* the size at which it next gets the names of its data so far */
	bool has_data, lacks_names;
};

struct size_limit {
	uint64_t bytes; /* 0: there is none */
	bool rotates, compresses;
	uint64_t tail_room;
	uint64_t names_charged; /* how much of the writer's name_bytes is in files */
	double surplus;		/* how much more of the closed pieces is new than repeated */
};

enum size_verdict {
	SIZE_FITS,
	SIZE_AWAITS_OUTPUT, /* what is in flight may yet shrink by compression */
	SIZE_AWAITS_NAMES,  /* those of the piece's data so far */
	SIZE_IS_REACHED,
};

struct size_limit size_limit_of(uint64_t bytes, bool rotates, bool compresses);

/* Whether a file may take `size` more bytes of data, while `names_held` wait for its tail. */
enum size_verdict size_limit_judge(const struct size_limit *limit,
				   const struct file_contents *contents,
				   struct output_status status, uint64_t size, uint64_t names_held);
/* Whether `size` more bytes come near the end of a file that must never exceed its limit. */
bool size_limit_is_near(const struct size_limit *limit, struct output_status status, uint64_t size);

/* `all_name_bytes` is what the writer has made so far, or 0 if none of these names can be new. */
void size_limit_charge_names(struct size_limit *limit, struct file_contents *contents,
			     uint64_t size, uint64_t all_name_bytes);
/* The file is new, or has just got the names of all its data. */
void size_limit_note_described(const struct size_limit *limit, struct file_contents *contents,
			       uint64_t file_bytes);
/* The file has got its tail. */
void size_limit_note_closed(struct size_limit *limit, const struct file_contents *contents,
			    struct output_status status, uint64_t tail_size);
