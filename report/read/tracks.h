/* The tracks that applications put their events on, and whose they are. */
#pragma once

#include "report/read/names.h"

struct track {
	struct track *parent;
	const struct name *name;
	int32_t pid, tid;	       /* as the application sees them; 0 if it is no such track */
	int32_t trusted_pid;	       /* the writer, as the recorder saw it */
	const struct name *owner_name; /* of that thread, or else of that process */
	/* The track of its process, if an earlier process with that pid has one too. */
	struct track *namesake_process;
	bool is_described;
	bool is_separate;     /* it does not nest with other tracks of its thread */
	bool has_foreign_tid; /* one of a sandbox, which the kernel knows by another */
	/* For counters. */
	bool is_incremental;
	uint8_t builtin; /* ENUM_CounterDescriptor_COUNTER_* */
	int64_t multiplier;
	const struct name *unit;
	/* Found by a replay, and good for that one alone. */
	unsigned replay_number;
	struct thread *thread;
	struct process *process;
};

struct track_table {
	struct name_pool *names;
	struct map by_key;
	struct map outer_tids;	 /* of int32_t, by the outer pid and the tid inside its namespace */
	struct map latest_by_id; /* of struct track *, by pid and tid, and also by those and the
				    writer */
};

void tracks_init(struct track_table *tracks, struct name_pool *names);
void tracks_clear(struct track_table *tracks);
/* These add the track if it is new, and give NULL if there are too many. */
struct track *tracks_of_uuid(struct track_table *tracks, uint64_t uuid);
struct track *tracks_of_task(struct track_table *tracks, int32_t pid, int32_t tid);
/* Each takes the message of its name. */
struct track *tracks_describe(struct track_table *tracks, struct span descriptor,
			      int32_t trusted_pid);
struct track *tracks_describe_thread(struct track_table *tracks, struct span descriptor);
void tracks_describe_process(struct track_table *tracks, struct span descriptor);

void tracks_add_namespaced(struct track_table *tracks, int32_t pid, int32_t tid, int32_t inner_tid);
/* The ids by which the kernel knows a track's process and thread. 0: there is none. */
void tracks_outer_ids(const struct track_table *tracks, const struct track *track, int32_t *pid,
		      int32_t *tid);
