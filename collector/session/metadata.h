/* What surrounds the data in every file, so that each one opens alone. */
#pragma once

#include "collector/output/output.h"
#include "collector/session/clock_log.h"
#include "collector/session/fired_trigger.h"
#include "collector/session/sources.h"

struct listed_trigger {
	struct fired_trigger fired;
	bool awaits_file; /* it asked for one, which has it even if the ring has moved on since */
};

struct metadata {
	const struct session_env *env;
	struct sources *sources;
	TraceConfig__BuiltinDataSource switches;
	struct clock_log clocks;
	uint64_t started_ns, all_started_ns, disabled_ns;
	ARRAY(struct listed_trigger) triggers;
};

/* One file's own part of that. */
struct file_state {
	struct extent extent;
	bool has_start; /* it goes back to the start of the recording */
	bool is_main;	/* the one file that bears the config's UUID */
	uint64_t clocks_written;
};

void metadata_init(struct metadata *metadata, const struct session_env *env,
		   struct sources *sources);
void metadata_release(struct metadata *metadata);
void metadata_add_trigger(struct metadata *metadata, const struct fired_trigger *fired);

/* These append to `slices`. */
int metadata_head(struct metadata *metadata, struct file_state *file, slice_list *slices,
		  struct error *err);
int metadata_new_clocks(struct metadata *metadata, struct file_state *file, slice_list *slices,
			struct error *err);
int metadata_names(struct metadata *metadata, const struct extent *extent, slice_list *slices,
		   struct error *err);
int metadata_tail(struct metadata *metadata, struct file_state *file, slice_list *slices,
		  struct error *err);
/* The clocks, the system and the names, for events that are in no buffer. False: out of memory. */
bool metadata_of_now(struct metadata *metadata, slice_list *slices);
int metadata_stats(struct metadata *metadata, slice_list *slices, struct error *err);
/* A head, all that the buffers hold, and a tail. Fills in file->extent. */
int metadata_buffers(struct metadata *metadata, struct file_state *file, slice_list *slices,
		     struct error *err);

/* What all of the recording's outputs have in common. */
struct output_options metadata_output_options(const struct metadata *metadata);
