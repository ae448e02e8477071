/* Takes each question through the routes, cheapest first. Any call may block on a disk. */
#pragma once

#include "inode/notify.h"
#include "inode/overlays.h"
#include "inode/scan.h"

struct resolver {
	struct inode_sink relay; /* the routes report here */
	struct inode_sink *sink;
	const struct inode_settings *settings;
	struct mounts mounts;
	struct notify notify;
	struct history history;
	struct scan scan;
	struct overlays overlays;
	struct map tenants; /* of struct tenant, by device */
	bool has_loaded;
};

void resolver_init(struct resolver *resolver, const struct inode_settings *settings,
		   struct inode_sink *sink);
void resolver_clear(struct resolver *resolver);
/* Call at the start, and whenever the mount table has changed. */
void resolver_load_mounts(struct resolver *resolver);
/* What the cheap routes leave open goes to resolver->scan. */
void resolver_answer(struct resolver *resolver, const struct inode_question *questions,
		     size_t count);
/* Call before every pause. No later question is about events before `since_ns`. */
void resolver_rest(struct resolver *resolver, uint64_t since_ns);
