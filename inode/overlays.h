/*
 * Events name the file system below an overlay, which a container sees in part or not at all. An
 * overlay whose layers share one file system keeps the inode numbers, so it can stand in for that.
 */
#pragma once

#include "inode/mounts.h"

/* Clear it whenever the mount table changes. */
struct overlays {
	struct map above; /* of uint64_t: an overlay's device or 0, by the device below */
};

#define OVERLAYS_INIT ((struct overlays){ MAP_OF(uint64_t) })

void overlays_clear(struct overlays *overlays);
/* A file that an event placed on `device` turned up in this overlay. */
void overlays_learn(struct overlays *overlays, uint64_t device, uint64_t overlay_device);
/* NULL if the device is mounted whole, or no overlay is known to be above it. */
const struct volume *overlays_find(struct overlays *overlays, const struct mounts *mounts,
				   uint64_t device);
