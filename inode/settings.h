/* The InodeFileConfig blocks of a recording, merged. They own their text. */
#pragma once

#include "inode/mounts.h"
#include "trace/source.h"

struct scan_root {
	char *mount_point, *path;
};

struct inode_settings {
	uint32_t delay_ms, interval_ms, batch_size;
	bool may_scan;
	bool has_older_events;	    /* than the recording */
	bool covers_all;	    /* or only the devices of `mount_points` */
	ARRAY(char *) mount_points; /* scan_mount_points */
	ARRAY(struct scan_root) roots;
};

/* Notes what does not fit this machine's mounts. Clear the settings after a failure too. */
int inode_settings_read(struct inode_settings *settings, const struct source_env *env,
			struct error *err);
void inode_settings_clear(struct inode_settings *settings);
void inode_settings_explain(const struct inode_settings *settings, FILE *out);

/* `volume` is NULL for a device that is not mounted. */
bool inode_settings_cover(const struct inode_settings *settings, const struct volume *volume);
bool inode_settings_allow_walk(const struct inode_settings *settings, const struct volume *volume);
