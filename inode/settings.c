#include "inode/settings.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "inode/path.h"

#define DEFAULT_DELAY_MS 10000
#define DEFAULT_INTERVAL_MS 1000
#define DEFAULT_BATCH_SIZE 15000

/* Zero stands for a value that is not set. */
static uint32_t least_set(uint32_t a, uint32_t b)
{
	return a && b ? MIN(a, b) : a | b;
}

static char *copy_path(const char *field, const char *path, struct error *err)
{
	if (!path || path[0] != '/') {
		error_say(err, EINVAL, "%s: '%s' is not an absolute path; start it with /", field,
			  path ?: "");
		return NULL;
	}
	char *copy = strdup(path);
	if (copy)
		path_tidy(copy);
	else
		error_no_memory(err);
	return copy;
}

static int add_root(struct inode_settings *settings, const char *mount_point, const char *path,
		    struct error *err)
{
	if (!ARRAY_PUSH(&settings->roots, (struct scan_root){ 0 }))
		return error_no_memory(err);
	struct scan_root *root = &settings->roots.items[settings->roots.count - 1];
	root->mount_point = copy_path("mount_point_mapping.mountpoint", mount_point, err);
	if (root->mount_point)
		root->path = copy_path("mount_point_mapping.scan_roots", path, err);
	return root->path ? 0 : -err->code;
}

static int merge(struct inode_settings *settings, const InodeFileConfig *config, struct error *err)
{
	settings->delay_ms = least_set(settings->delay_ms, config->scan_delay_ms);
	settings->interval_ms = least_set(settings->interval_ms, config->scan_interval_ms);
	settings->batch_size = least_set(settings->batch_size, config->scan_batch_size);
	settings->may_scan |= !config->do_not_scan;
	settings->covers_all |= config->n_scan_mount_points == 0;
	if (!ARRAY_RESERVE(&settings->mount_points, config->n_scan_mount_points))
		return error_no_memory(err);
	for (size_t i = 0; i < config->n_scan_mount_points; i++) {
		char *point = copy_path("scan_mount_points", config->scan_mount_points[i], err);

		if (!point)
			return -err->code;
		settings->mount_points.items[settings->mount_points.count++] = point;
	}
	for (size_t i = 0; i < config->n_mount_point_mapping; i++) {
		const InodeFileConfig__MountPointMappingEntry *entry =
			config->mount_point_mapping[i];

		if (!entry->n_scan_roots)
			return error_say(err, EINVAL,
					 "mount_point_mapping: '%s' has no scan_roots; name the "
					 "directories to scan",
					 entry->mountpoint ?: "");
		for (size_t j = 0; j < entry->n_scan_roots; j++)
			if (add_root(settings, entry->mountpoint, entry->scan_roots[j], err) < 0)
				return -err->code;
	}
	return 0;
}

static void check_mount_point(const struct mounts *mounts, const char *field, const char *point,
			      struct notes *notes)
{
	const struct mount *holder = mounts_holding(mounts, point);

	if (holder && strcmp(holder->point, point) != 0)
		notes_add(notes, NOTE_SHORTFALL,
			  "linux.inode_file_map: %s: nothing is mounted at '%s'; name the mount "
			  "point that holds it, '%s'",
			  field, point, holder->point);
}

static void check_against_mounts(const struct inode_settings *settings, struct notes *notes)
{
	AUTO(mounts_clear) struct mounts mounts = { 0 };

	if ((!settings->mount_points.count && !settings->roots.count) || mounts_load(&mounts) < 0)
		return;
	for (size_t i = 0; i < settings->mount_points.count; i++)
		check_mount_point(&mounts, "scan_mount_points", settings->mount_points.items[i],
				  notes);
	for (size_t i = 0; i < settings->roots.count; i++)
		check_mount_point(&mounts, "mount_point_mapping",
				  settings->roots.items[i].mount_point, notes);
}

static bool preserves_ftrace_buffer(const TraceConfig *config)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		const FtraceConfig *ftrace = config->data_sources[i]->config->ftrace_config;

		if (ftrace && ftrace->preserve_ftrace_buffer)
			return true;
	}
	return false;
}

int inode_settings_read(struct inode_settings *settings, const struct source_env *env,
			struct error *err)
{
	static const InodeFileConfig empty = INODE_FILE_CONFIG__INIT;

	for (size_t i = 0; i < env->entry_count; i++)
		if (merge(settings, env->entries[i].config->inode_file_config ?: &empty, err) < 0)
			return -err->code;
	settings->delay_ms = settings->delay_ms ?: DEFAULT_DELAY_MS;
	settings->interval_ms = settings->interval_ms ?: DEFAULT_INTERVAL_MS;
	settings->batch_size = settings->batch_size ?: DEFAULT_BATCH_SIZE;
	settings->has_older_events = preserves_ftrace_buffer(env->trace_config);
	check_against_mounts(settings, env->notes);
	return 0;
}

void inode_settings_clear(struct inode_settings *settings)
{
	for (size_t i = 0; i < settings->mount_points.count; i++)
		free(settings->mount_points.items[i]);
	for (size_t i = 0; i < settings->roots.count; i++) {
		free(settings->roots.items[i].mount_point);
		free(settings->roots.items[i].path);
	}
	free(settings->mount_points.items);
	free(settings->roots.items);
	*settings = (struct inode_settings){ 0 };
}

static void explain_path(FILE *out, const char *label, const char *path)
{
	fputs(label, out);
	text_print_escaped(out, span_of_text(path));
	fputc('\n', out);
}

void inode_settings_explain(const struct inode_settings *settings, FILE *out)
{
	if (settings->covers_all)
		fputs("  paths of the inodes that kernel events mention\n", out);
	for (size_t i = 0; !settings->covers_all && i < settings->mount_points.count; i++)
		explain_path(out, "  paths of inodes on ", settings->mount_points.items[i]);
	if (!settings->may_scan) {
		fputs("  no directory scan\n", out);
		return;
	}
	fprintf(out, "  if need be, a scan after %u ms, of %u entries every %u ms\n",
		settings->delay_ms, settings->batch_size, settings->interval_ms);
	for (size_t i = 0; i < settings->roots.count; i++)
		explain_path(out, "  scan root ", settings->roots.items[i].path);
}

static bool is_listed(const struct inode_settings *settings, const struct volume *volume)
{
	for (size_t i = 0; i < settings->mount_points.count; i++)
		if (volume_is_mounted_at(volume, settings->mount_points.items[i]))
			return true;
	return false;
}

bool inode_settings_cover(const struct inode_settings *settings, const struct volume *volume)
{
	return settings->covers_all || (volume && is_listed(settings, volume));
}

bool inode_settings_allow_walk(const struct inode_settings *settings, const struct volume *volume)
{
	if (!settings->may_scan)
		return false;
	for (size_t i = 0; i < settings->roots.count; i++)
		if (volume_is_mounted_at(volume, settings->roots.items[i].mount_point))
			return true;
	return volume->kind != VOLUME_FOREIGN || is_listed(settings, volume);
}
